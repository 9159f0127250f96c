#pragma once

// Owners for what the driver hands out. All must be made and used inside a Context::Scope, and must
// not outlive their Context; they may be destroyed outside a scope.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "stoker/backend/cuda/machine.h"

namespace stoker::cuda {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// Device or pinned memory, aligned to 256 bytes and not cleared. No queued work may still use it
/// when it is freed.
using Memory = Owned<std::byte*>;

/// An entry of kernels/module.cu.
struct Kernel {
  KernelHandle handle = nullptr;
  std::string name;
  int shared_bytes = 0;
};

/// A GPU's primary context, which other libraries in the process share, with our kernels loaded.
class Context {
 public:
  /// Makes the context the calling thread's, and then puts back the one that the thread had.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
  };

  Context(const Machine& machine, const GpuInfo& gpu);

  const Driver& driver() const { return driver_; }
  const GpuInfo& gpu() const { return gpu_; }

  /// The driver then keeps the primary context, and its own memory, when this is destroyed.
  void keep_until_exit() const;

  /// What no process has taken.
  int64_t free_bytes() const;

  /// From now on, `allocate` fails rather than hold more than this in all.
  void limit_memory(int64_t bytes) { memory_limit_ = bytes; }

  /// These throw OutOfMemory.
  Memory allocate(size_t bytes) const;
  Memory allocate_pinned(size_t bytes) const;

  Kernel kernel(const std::string& name, int shared_bytes = 0) const;

  /// Calls `create(&handle, arguments...)`, and later `destroy(handle)`.
  template <class Handle, class... Parameters>
  Owned<Handle> own(const Function<int(Handle*, Parameters...)>& create,
                    const Function<int(Handle)>& destroy,
                    std::type_identity_t<Parameters>... arguments) const {
    Handle handle = nullptr;
    create(&handle, arguments...);
    return {handle, [this, &destroy](Handle old) { clean_up([&] { destroy.attempt(old); }); }};
  }

 private:
  /// Runs `work` in this context and never throws: after a fault, every call fails.
  void clean_up(const std::function<void()>& work) const;

  const Driver& driver_;
  const GpuInfo& gpu_;
  Owned<ContextHandle> handle_;
  Owned<ModuleHandle> module_;
  int64_t memory_limit_ = INT64_MAX;
  mutable std::atomic<int64_t> allocated_ = 0;
};

/// A point in a stream's work.
class Event {
 public:
  enum class Use { kOrdering, kTiming };

  explicit Event(const Context& context, Use use = Use::kOrdering);

  EventHandle handle() const { return handle_.get(); }

  /// Both must be for timing, and must have happened.
  double seconds_since(const Event& start) const;

 private:
  const Driver& driver_;
  Owned<EventHandle> handle_;
};

/// A queue of work that runs in order, and apart from the process's other streams. One thread at a
/// time may use it.
class Stream {
 public:
  explicit Stream(const Context& context);

  const Context& context() const { return context_; }
  StreamHandle handle() const { return handle_.get(); }

  void upload(const void* pinned, void* to, size_t bytes) const;
  void download(const void* from, void* pinned, size_t bytes) const;
  void launch(const Kernel& kernel, int blocks, int threads, void* arguments) const;

  void record(const Event& event) const;

  /// Holds later work back until the event, as it was last recorded, has happened.
  void wait_for(const Event& event) const;

  /// Sleeps until all work so far is done. Throws DeviceError if any of it failed.
  void finish() const;

  /// The same on the way out of an error, before the memory that the work uses is freed.
  void drain() const noexcept;

  /// Whether one of our kernels may be launched while the one before it runs, and wait for that on
  /// the GPU. Only sm_90's kernels can.
  bool dependent_launch = false;

  /// If set, it is called after each kernel is queued, cuBLASLt's too.
  std::function<void(const std::string& kernel)> on_launch;

 private:
  const Context& context_;
  Owned<StreamHandle> handle_;
  Event finished_;
};

}  // namespace stoker::cuda
