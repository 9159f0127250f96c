#pragma once

// sm_90's mbarriers and its copy engine (TMA), as the PTX manual defines them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace stoker::test::emulator {

/// What a simulated CUtensorMap holds. Values have 16 bits, and the innermost dimension is first.
struct TiledTensor {
  static constexpr int kMaxRank = 5;

  const std::byte* data = nullptr;
  size_t rank = 0;
  std::array<int64_t, kMaxRank> sizes = {};
  std::array<int64_t, kMaxRank> stride_bytes = {};
  std::array<int32_t, kMaxRank> box = {};
};

/// Where a byte of shared memory lands with a swizzle of 32, 64 or 128 bytes: the bits of its
/// address from 7 up flip those from 4 up.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzle_bytes) {
  return address ^ (address >> 7 & (swizzle_bytes / 16 - 1)) << 4;
}

void init_mbarrier(const uint64_t* barrier, int arrivals);

/// Unless it announces a copy, the other warps run before this thread goes on, so that they spoil
/// whatever it gave back too early.
void arrive_at_mbarrier(const uint64_t* barrier, int expected_bytes);

void wait_at_mbarrier(const uint64_t* barrier, int parity);

/// Copies with the 128-byte swizzle. `to` holds NaN until a thread waits for the barrier.
void start_box(void* to, const TiledTensor& tensor, const uint64_t* barrier,
               std::span<const int> corner);

/// At the end of a block.
void forget_mbarriers();

}  // namespace stoker::test::emulator
