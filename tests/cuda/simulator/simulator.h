#pragma once

// A machine with GPUs, behind doubles of the driver, cuBLASLt and NVML. The doubles return the
// errors that NVIDIA documents, and note as misuse what the real libraries would let pass but must
// not happen.

#include <any>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "cuda/emulator/emulator.h"
#include "cuda/simulator/timeline.h"

namespace stoker::test {

struct SimulatedGpu {
  int architecture = 90;
  int64_t memory_bytes = int64_t{1} << 30;
  int64_t taken_bytes = 0;  ///< By other processes.
  int l2_cache_bytes = 50 << 20;
  int multiprocessors = 1;
  bool is_mig = false;

  int64_t allocated_bytes = 0;
  int context_users = 0;
  int cublas_handles_made = 0;
  int fault = 0;  ///< Once a kernel has faulted, every call in the context returns this.
  GpuHistory history = {};

  int64_t free_bytes() const { return memory_bytes - taken_bytes - allocated_bytes; }
};

/// A call of cuBLASLt's.
struct SimulatedGemm {
  int type;
  uint64_t rows;  ///< As stoker counts them.
  uint32_t epilogue;
  float beta = 0;
  size_t algorithm = 0;  ///< Its place among the heuristic's results.
};

/// Tests set its members before the product's calls, and read them afterwards.
class Simulator {
 public:
  /// The doubles serve the one that was made last.
  Simulator();
  ~Simulator();

  /// With none, one of two GPUs is made and kept: this is how a whole program is tested. Their
  /// fp16 GEMMs are wrong if SIMULATED_FP16_IS_FAULTY is set.
  static Simulator& current();

  /// As dlsym.
  static void* find_function(const char* name);

  std::vector<SimulatedGpu> gpus = {{}};  ///< In NVML's order.
  int driver_version = 13'000;

  /// Called with each function's name. Any status but 0 is returned in place of the call.
  std::function<int(const std::string& function)> intercept = [](const std::string&) { return 0; };

  emulator::Sabotage sabotage;

  /// Whether a launch of a kernel does nothing at all.
  std::function<bool(const std::string& kernel, unsigned blocks)> is_idle =
      [](const std::string&, unsigned) { return false; };

  /// The relative time of each algorithm that cuBLASLt's heuristic gives. One of 0 fails to launch.
  std::vector<double> algorithm_times = {1, 1.2};

  /// What a GEMM's sums are multiplied by, which is 1 unless it is faulty; and whether the
  /// heuristic has any algorithm for it.
  std::function<float(const SimulatedGemm&)> gemm_factor = [](const SimulatedGemm&) { return 1; };
  std::function<bool(const SimulatedGemm&)> has_gemm = [](const SimulatedGemm&) { return true; };

  std::map<std::string, int> calls;  ///< Of functions, launches of kernels, and kinds of module.
  std::vector<std::string> misuse;
  double now = 0;

  /// What was made and not destroyed.
  size_t live_objects() const { return objects_.size() + allocations.size(); }

  /// The clock then advances only while this many threads are waiting for the GPUs, and wakes the
  /// one whose work ends first. So the host takes no virtual time, however slow the real one is.
  void expect_waiters(size_t count);

  // The rest is for the doubles.

  struct Allocation {
    size_t bytes;
    int gpu;  ///< kPinned for host memory.
  };
  static constexpr int kPinned = -1;

  /// One call of the product's, which has the simulator to itself.
  class Call {
   public:
    enum class Needs { kNothing, kInit, kContext };

    explicit Call(const char* function, Needs needs = Needs::kContext);

    /// Notes the misuse, and returns `status`.
    int refuse(int status, const std::string& reason) const;

    /// The calling thread's context's.
    int gpu_index() const { return contexts.back(); }
    SimulatedGpu& gpu() const { return world.gpus[gpu_index()]; }

    /// Null unless `handle` is of a live T of the current context.
    template <class T>
    T* find(const void* handle) const {
      const auto found = world.objects_.find(handle);
      if (found == world.objects_.end() || found->second.gpu != gpu_index()) return nullptr;
      return std::any_cast<T>(&found->second.value);
    }

    template <class Handle>
    int create(Handle* handle, std::any value) const {
      *handle =
          reinterpret_cast<Handle>(world.last_handle_ += 16);  // NOLINT(performance-no-int-to-ptr)
      world.objects_.emplace(*handle, Object{std::move(value), gpu_index()});
      return 0;
    }

    template <class T>
    int destroy(const void* handle) const {
      if (find<T>(handle) == nullptr) return refuse(1, "a bad handle");
      world.objects_.erase(handle);
      return 0;
    }

    /// Whether the bytes lie in one allocation of that GPU, or kPinned.
    bool holds(const void* start, size_t bytes, int owner) const;

    void sleep_until(double time);

    /// Within it ThreadSanitizer sees nothing of this thread. It would otherwise take the
    /// simulator's lock for the product's own ordering of its lanes, and miss their races.
    struct Unobserved {
      Unobserved();
      Unobserved(const Unobserved&) = delete;
      ~Unobserved();
    } unobserved;

    Simulator& world;
    std::unique_lock<std::mutex> lock;
    const char* function;
    int error = 0;  ///< If not 0, the double must return this at once.
  };

  static inline thread_local std::vector<int> contexts;  ///< The thread's stack, of GPUs.
  bool initialized = false;
  std::vector<int> visible;  ///< The GPU of each CUDA ordinal.
  int nvml_users = 0;
  std::map<const std::byte*, Allocation, std::greater<>> allocations;

  /// "GPU-" or "MIG-", and then the UUID.
  std::string uuid_text(int gpu) const;

 private:
  struct Object {
    std::any value;
    int gpu;
  };

  std::mutex mutex_;
  std::map<const void*, Object> objects_;
  uintptr_t last_handle_ = 0;
  std::condition_variable changed_;
  std::multiset<double> waiters_;
  size_t expected_waiters_ = 0;
};

/// Adds a double to those that `find_function` knows.
bool add_double(const char* name, void* function);

}  // namespace stoker::test

/// Begins the definition of a double, which a shared library of the simulator also exports.
#define STOKER_DOUBLE(Result, name, ...)                                                     \
  extern "C" [[gnu::visibility("default")]] Result name(__VA_ARGS__);                        \
  [[maybe_unused]] const bool has_##name = add_double(#name, reinterpret_cast<void*>(name)); \
  Result name(__VA_ARGS__)
