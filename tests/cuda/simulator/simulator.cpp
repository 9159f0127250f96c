#include "cuda/simulator/simulator.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "stoker/backend/cuda/cublas.h"

// ThreadSanitizer's, and null without it.
extern "C" {
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}

namespace stoker::test {
namespace {

constexpr int kErrorNotInitialized = 3;
constexpr int kErrorInvalidContext = 201;

Simulator* newest_simulator = nullptr;

std::map<std::string, void*>& doubles() {
  static std::map<std::string, void*> by_name;
  return by_name;
}

}  // namespace

bool add_double(const char* name, void* function) {
  return doubles().emplace(name, function).second;
}

Simulator::Simulator() { newest_simulator = this; }

Simulator::~Simulator() { newest_simulator = nullptr; }

Simulator& Simulator::current() {
  if (newest_simulator != nullptr) return *newest_simulator;
  (new Simulator)->gpus = {{}, {}};
  if (std::getenv("SIMULATED_FP16_IS_FAULTY") != nullptr) {
    newest_simulator->gemm_factor = [](const SimulatedGemm& gemm) {
      return gemm.type == cuda::Cublas::kTypeFp16 ? -8 : 1;
    };
    newest_simulator->is_idle = [](const std::string& kernel, unsigned) {
      return kernel.starts_with("gemm_") && kernel.ends_with("fp16");
    };
  }
  return *newest_simulator;
}

void* Simulator::find_function(const char* name) {
  const auto found = doubles().find(name);
  return found == doubles().end() ? nullptr : found->second;
}

std::string Simulator::uuid_text(int gpu) const {
  return (gpus[gpu].is_mig ? "MIG-a" : "GPU-a") + std::to_string(gpu) +
         "010203-0405-0607-0809-0a0b0c0d0e0f";
}

void Simulator::expect_waiters(size_t count) {
  const std::lock_guard lock(mutex_);
  expected_waiters_ = count;
  changed_.notify_all();
}

Simulator::Call::Unobserved::Unobserved() {
  if (AnnotateIgnoreSyncBegin == nullptr) return;
  AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);  // And reads.
}

Simulator::Call::Unobserved::~Unobserved() {
  if (AnnotateIgnoreSyncBegin == nullptr) return;
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
}

Simulator::Call::Call(const char* name, Needs needs)
    : world(current()), lock(world.mutex_), function(name) {
  ++world.calls[function];
  if (needs != Needs::kNothing && !world.initialized) {
    error = refuse(kErrorNotInitialized, "no cuInit");
  } else if (needs == Needs::kContext && contexts.empty()) {
    error = refuse(kErrorInvalidContext, "no current context");
  } else {
    error = world.intercept(function);
  }
}

int Simulator::Call::refuse(int status, const std::string& reason) const {
  world.misuse.push_back(function + (": " + reason));
  return status;
}

bool Simulator::Call::holds(const void* start, size_t bytes, int owner) const {
  const auto* first = static_cast<const std::byte*>(start);
  const auto found = world.allocations.lower_bound(first);
  return found != world.allocations.end() && found->second.gpu == owner &&
         first - found->first + bytes <= found->second.bytes;
}

void Simulator::Call::sleep_until(double time) {
  const auto own = world.waiters_.insert(time);
  world.changed_.notify_all();
  const bool in_turn = world.changed_.wait_for(lock, std::chrono::seconds(30), [&] {
    return world.waiters_.size() >= world.expected_waiters_ && own == world.waiters_.begin();
  });
  if (!in_turn) refuse(0, "an expected thread never came to wait");
  world.waiters_.erase(own);
  world.now = std::max(world.now, time);
  world.changed_.notify_all();
}

}  // namespace stoker::test
