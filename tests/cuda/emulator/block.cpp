#include "cuda/emulator/block.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include <boost/context/fiber.hpp>

namespace stoker::test::emulator {
namespace {

constexpr int kLanes = 32;
constexpr int kMaxThreads = 256;
constexpr size_t kStackBytes = 128 << 10;

enum class State { kReady, kAtInstruction, kAtBarrier, kExited };

struct PendingCopy {
  void* to;
  const void* from;
  int bytes;
};

struct Thread {
  boost::context::fiber fiber;
  boost::context::fiber scheduler;
  State state = State::kReady;
  WarpInstruction instruction = nullptr;
  void* operands = nullptr;
  std::vector<PendingCopy> copies;
  int barriers = 0;
  int copy_waits = 0;
};

struct Block {
  const Launch* launch = nullptr;
  std::string fault;
  std::vector<std::byte> shared;
  std::array<Thread, kMaxThreads> threads;
};

// Never destroyed: that would unwind the fibers with an exception, which AddressSanitizer cannot
// follow on their stacks.
Block& block = *new Block;

Thread& this_thread() { return block.threads[thread_index.x]; }

void pause(State state) {
  Thread& thread = this_thread();
  thread.state = state;
  thread.scheduler = std::move(thread.scheduler).resume();
}

boost::context::fiber serve_launches(boost::context::fiber&& scheduler) {
  this_thread().scheduler = std::move(scheduler);
  for (;;) {
    block.launch->kernel.run_thread(block.launch->arguments);
    pause(State::kExited);
  }
}

void resume(int index) {
  thread_index.x = index;
  Thread& thread = this_thread();
  if (!thread.fiber) {
    thread.fiber = {std::allocator_arg, boost::context::fixedsize_stack(kStackBytes),
                    serve_launches};
  }
  thread.fiber = std::move(thread.fiber).resume();
}

/// Odd blocks run their warps and lanes from last to first, so that no order can be relied on.
int in_turn(int turn, int count) { return block_index.x % 2 == 0 ? turn : count - 1 - turn; }

/// Until each lane is at a barrier or has exited.
void run_warp(int warp) {
  const int first = warp * kLanes;
  Thread* const lanes = &block.threads[first];
  for (;;) {
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = in_turn(turn, kLanes);
      if (lanes[lane].state == State::kReady) resume(first + lane);
    }
    std::array<void*, kLanes> operands{};
    int waiting = 0;
    bool same = true;
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lanes[lane].state != State::kAtInstruction) continue;
      ++waiting;
      same = same && lanes[lane].instruction == lanes[0].instruction;
      operands[lane] = lanes[lane].operands;
      lanes[lane].state = State::kReady;
    }
    if (waiting == 0) return;
    if (waiting == kLanes && same) {
      lanes[0].instruction(operands);
    } else {
      fault("only part of a warp came to an instruction that needs all of it");
    }
  }
}

void run_block() {
  const std::span threads(block.threads.data(), block.launch->threads);
  block.shared = std::vector<std::byte>();
  for (Thread& thread : threads) {
    thread.state = State::kReady;
    thread.copies.clear();
    thread.barriers = thread.copy_waits = 0;
  }
  for (const int warps = block.launch->threads / kLanes;;) {
    for (int turn = 0; turn < warps; ++turn) run_warp(in_turn(turn, warps));
    const size_t waiting = std::ranges::count(threads, State::kAtBarrier, &Thread::state);
    if (waiting == 0) return;
    if (waiting < threads.size()) fault("only part of a block came to a barrier");
    for (Thread& thread : threads) {
      if (thread.state == State::kAtBarrier) thread.state = State::kReady;
    }
  }
}

}  // namespace

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> by_name;
  return by_name;
}

std::string run(const Launch& launch) {
  if (launch.threads % kLanes != 0 || launch.threads > kMaxThreads) return "unsupported block size";
  block.launch = &launch;
  block.fault.clear();
  for (int index = 0; index < launch.blocks && block.fault.empty(); ++index) {
    block_index.x = index;
    run_block();
  }
  return block.fault;
}

const Launch& current_launch() { return *block.launch; }

void fault(const char* reason) {
  if (block.fault.empty()) block.fault = reason;
}

void execute_in_warp(WarpInstruction instruction, void* operands) {
  this_thread().instruction = instruction;
  this_thread().operands = operands;
  pause(State::kAtInstruction);
}

void block_barrier() {
  if (this_thread().barriers++ != block.launch->sabotage.skipped_barrier) pause(State::kAtBarrier);
}

void* shared_bytes(size_t size) {
  if (block.shared.empty()) block.shared.assign(size, std::byte{0xFF});
  return block.shared.data();
}

bool check_shared_pack(const void* at) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(block.shared.data());
  if (offset < block.shared.size() && offset % 16 == 0) return true;
  fault("an address in shared memory is misaligned or out of range");
  return false;
}

void start_copy(void* to, const void* from, int bytes) {
  if (reinterpret_cast<uintptr_t>(from) % 16 != 0) fault("cp.async from a misaligned address");
  if (!check_shared_pack(to)) return;
  std::memset(to, 0xFF, 16);
  this_thread().copies.push_back({to, from, bytes});
}

void finish_copies() {
  Thread& thread = this_thread();
  if (thread.copy_waits++ == block.launch->sabotage.skipped_copy_wait) return;
  for (const PendingCopy& copy : thread.copies) {
    std::memset(copy.to, 0, 16);
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
  thread.copies.clear();
}

}  // namespace stoker::test::emulator
