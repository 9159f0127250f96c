#include "cuda/emulator/block.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include <boost/context/fiber.hpp>

#include "cuda/emulator/copy_engine.h"
#include "cuda/emulator/wgmma.h"

namespace stoker::test::emulator {
namespace {

constexpr int kLanes = 32;
constexpr size_t kStackBytes = 128 << 10;

enum class State { kReady, kAtInstruction, kAtBarrier, kWaiting, kExited };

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
  const std::function<bool()>* is_over = nullptr;
  std::vector<PendingCopy> copies;
  int sabotaged_waits = 0;  ///< So far, of the kind of which one is skipped.
};

struct alignas(1024) SharedPage {
  std::byte bytes[1024];
};

struct Block {
  const Launch* launch = nullptr;
  std::string fault;
  std::unique_ptr<SharedPage[]> shared;
  size_t shared_size = 0;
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

/// Until no lane can go on. Gives whether any did.
bool run_warp(int warp) {
  const int first = warp * kLanes;
  const std::span lanes(&block.threads[first], kLanes);
  for (Thread& lane : lanes) {
    if (lane.state == State::kWaiting && (!block.fault.empty() || (*lane.is_over)())) {
      lane.state = State::kReady;
    }
  }
  for (bool has_run = false;;) {
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = in_turn(turn, kLanes);
      if (lanes[lane].state != State::kReady) continue;
      resume(first + lane);
      has_run = true;
    }
    if (std::ranges::count(lanes, State::kWaiting, &Thread::state) > 0) return has_run;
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
    if (waiting == 0) return has_run;
    if (waiting == kLanes && same) {
      lanes[0].instruction(operands);
    } else {
      fault("only part of a warp came to an instruction that needs all of it");
    }
  }
}

void run_block() {
  const std::span threads(block.threads.data(), block.launch->threads);
  block.shared_size = 0;
  for (Thread& thread : threads) {
    thread.state = State::kReady;
    thread.copies.clear();
    thread.sabotaged_waits = 0;
  }
  for (const int warps = block.launch->threads / kLanes;;) {
    bool has_run = false;
    for (int turn = 0; turn < warps; ++turn) has_run |= run_warp(in_turn(turn, warps));
    if (std::ranges::count(threads, State::kWaiting, &Thread::state) > 0) {
      if (!has_run) fault("a deadlock: threads wait for a phase that cannot end");
      continue;
    }
    const size_t waiting = std::ranges::count(threads, State::kAtBarrier, &Thread::state);
    if (waiting == 0) break;
    if (waiting < threads.size()) fault("only part of a block came to a barrier");
    for (Thread& thread : threads) {
      if (thread.state == State::kAtBarrier) thread.state = State::kReady;
    }
  }
  forget_mbarriers();
  forget_wgmmas();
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
  grid_size.x = launch.blocks;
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

bool skips(int Sabotage::* kind) {
  const int skipped = block.launch->sabotage.*kind;
  return skipped >= 0 && this_thread().sabotaged_waits++ == skipped;
}

void execute_in_warp(WarpInstruction instruction, void* operands) {
  this_thread().instruction = instruction;
  this_thread().operands = operands;
  pause(State::kAtInstruction);
}

void block_barrier() {
  if (!skips(&Sabotage::skipped_barrier)) pause(State::kAtBarrier);
}

void wait_until(const std::function<bool()>& is_over) {
  if (is_over()) return;
  this_thread().is_over = &is_over;
  pause(State::kWaiting);
}

void* shared_bytes(size_t size) {
  if (size > block.launch->shared_bytes) fault("more shared memory than the launch asked for");
  if (block.shared_size == 0) {
    block.shared_size = size;
    block.shared =
        std::make_unique_for_overwrite<SharedPage[]>((size - 1) / sizeof(SharedPage) + 1);
    std::memset(block.shared.get(), 0xFF, size);
  }
  return block.shared.get();
}

uint32_t shared_offset(const void* at) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(block.shared.get());
  return std::min<uintptr_t>(offset, UINT32_MAX);
}

std::byte* shared_range(uint32_t offset, size_t bytes) {
  if (offset + bytes <= block.shared_size) {
    return reinterpret_cast<std::byte*>(block.shared.get()) + offset;
  }
  fault("an address in shared memory is out of range");
  return nullptr;
}

bool check_shared_pack(const void* at) {
  const uint32_t offset = shared_offset(at);
  if (shared_range(offset, 16) == nullptr) return false;
  if (offset % 16 != 0) fault("an address in shared memory is misaligned");
  return offset % 16 == 0;
}

void start_copy(void* to, const void* from, int bytes) {
  if (reinterpret_cast<uintptr_t>(from) % 16 != 0) fault("cp.async from a misaligned address");
  if (!check_shared_pack(to)) return;
  std::memset(to, 0xFF, 16);
  this_thread().copies.push_back({to, from, bytes});
}

void finish_copies() {
  Thread& thread = this_thread();
  if (skips(&Sabotage::skipped_copy_wait)) return;
  for (const PendingCopy& copy : thread.copies) {
    std::memset(copy.to, 0, 16);
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
  thread.copies.clear();
}

}  // namespace stoker::test::emulator
