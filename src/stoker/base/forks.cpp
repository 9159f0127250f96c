#include "stoker/base/forks.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "stoker/base/clock.h"

namespace stoker {
namespace {

constexpr double kForkPatienceSeconds = 5;

// These are polled, because a mutex could itself be inherited locked.
std::atomic<int> forking_threads = 0;
std::atomic<int> fork_unsafe_threads = 0;

thread_local ForkScope::Kind fork_kind = ForkScope::Kind::kSafe;

/// False if the patience ran out.
bool wait_for_none(const std::atomic<int>& threads) {
  for (const Stopwatch waited; threads > 0;) {
    if (waited.seconds() > kForkPatienceSeconds) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

/// Gives the kind before.
ForkScope::Kind change_fork_kind(ForkScope::Kind kind) {
  if (kind == fork_kind) return kind;
  if (kind == ForkScope::Kind::kSafe) {
    --fork_unsafe_threads;
  } else {
    // Each side counts itself before it looks at the other, so at least one sees the other.
    ++fork_unsafe_threads;
    for (bool is_patient = true; is_patient && forking_threads > 0; ++fork_unsafe_threads) {
      --fork_unsafe_threads;
      is_patient = wait_for_none(forking_threads);
    }
  }
  return std::exchange(fork_kind, kind);
}

}  // namespace

ForkScope::ForkScope(Kind kind) : outer_(change_fork_kind(kind)) {}

ForkScope::~ForkScope() { change_fork_kind(outer_); }

void before_fork() {
  ++forking_threads;
  wait_for_none(fork_unsafe_threads);
}

void after_fork_in_parent() { --forking_threads; }

void after_fork_in_child() {
  forking_threads = 0;
  fork_unsafe_threads = fork_kind == ForkScope::Kind::kUnsafe ? 1 : 0;
}

}  // namespace stoker
