#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/device_transformer.h"
#include "stoker/backend/cuda/profiler.h"
#include "stoker/backend/cuda/workload.h"
#include "stoker/backend/forward/prefix_cache.h"
#include "stoker/base/notify.h"

namespace stoker::cuda {

/// What all the models on one GPU share. Their forward passes run in turn on its one compute
/// stream, so one block of scratch memory and one cuBLASLt workspace serve them all.
struct Gpu {
  /// `info` is one of the machine's.
  Gpu(std::shared_ptr<const Machine> host, std::shared_ptr<const Cublas> library,
      const GpuInfo& info);

  /// Makes the scratch memory this large; if that is a change, it waits for the stream first.
  /// Throws OutOfMemory.
  void resize_scratch(size_t bytes);

  std::shared_ptr<const Machine> machine;
  std::shared_ptr<const Cublas> cublas;
  Context context;

  /// Guards the rest, its replicas and their budgets. It is held while a pass is queued, not while
  /// it runs.
  std::mutex mutex;
  std::unique_ptr<Stream> compute;
  Memory workspace;
  Memory scratch;
  size_t scratch_size = 0;
};

/// The keys and values of a job's prefix, as PassOptions::cache holds them.
struct DevicePrefix {
  Memory keys_values;
  int tokens = 0;
};

/// One model on one GPU: what is loaded once, whatever the lanes and the batch sizes.
struct Replica {
  /// Inside a Context::Scope. Throws OutOfMemory.
  Replica(std::shared_ptr<Gpu> device, Workload model, const Notify& notify);

  /// The weights in fp32, for rows that overflow fp16. They are loaded when they are first needed.
  DeviceTransformer& in_fp32(const Notify& notify);

  std::shared_ptr<Gpu> gpu;
  Workload workload;

  /// Its own, so that its choice of algorithms, and so its results, depend on no other model.
  GemmRunner gemms;
  std::unique_ptr<DeviceTransformer> weights;
  std::unique_ptr<DeviceTransformer> fp32_weights;
  std::atomic<bool> fp32_is_checked = false;
  PrefixCache<DevicePrefix> prefixes;  ///< For `weights`. Its lock comes before the GPU's mutex.
  std::unique_ptr<Profiler> profiler;  ///< Null unless one is asked for.

  // These two are settled at load, and need no guard.
  Optimizations optimizations;
  bool fell_back;  ///< Whether a check made it give up some speed.
};

/// Sets the limit on the GPU's memory, and loads every model within it. Throws OutOfMemory.
std::vector<std::shared_ptr<Replica>> load_replicas(const std::shared_ptr<Gpu>& gpu,
                                                    std::span<const Workload> workloads,
                                                    const RuntimeOptions& runtime,
                                                    const Notify& notify);

}  // namespace stoker::cuda
