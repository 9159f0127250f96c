#pragma once

// What an emulated thread can ask of the block that it runs in.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "cuda/emulator/emulator.h"

namespace stoker::test::emulator {

inline constexpr int kMaxThreads = 384;

struct Index {
  unsigned x = 0;
};

inline Index thread_index;
inline Index block_index;
inline Index grid_size;

const Launch& current_launch();

/// Records the launch's first fault. The threads run on.
void fault(const char* reason);

/// Counts one of this thread's waits of a kind, and says whether it is the sabotaged one.
bool skips(int Sabotage::* kind);

/// An instruction that a warp executes as one, given what each of its lanes brought.
using WarpInstruction = void (*)(const std::array<void*, 32>& operands);

/// Returns when every lane has come to the same instruction, and it has been executed.
void execute_in_warp(WarpInstruction instruction, void* operands);

void block_barrier();

/// Lets the other warps run until `is_over`. If none can, that is a fault, which ends every wait.
void wait_until(const std::function<bool()>& is_over);

/// Faults if the launch asked for less.
void* shared_bytes(size_t size);

/// The address in shared memory, which starts at 0.
uint32_t shared_offset(const void* at);

/// Faults, and gives null, unless these bytes are in shared memory.
std::byte* shared_range(uint32_t offset, size_t bytes);

/// Fills 16 bytes of shared memory with NaN until `finish_copies`.
void start_copy(void* to, const void* from, int bytes);
void finish_copies();

/// Faults, and gives false, unless these 16 bytes are aligned and in shared memory.
bool check_shared_pack(const void* at);

}  // namespace stoker::test::emulator
