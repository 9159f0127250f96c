#pragma once

#include <cstddef>
#include <memory>

#include "stoker/backend/cuda/device_batch.h"
#include "stoker/backend/cuda/gemm.h"
#include "stoker/base/notify.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// How to compute one forward pass.
struct PassOptions {
  Optimizations optimizations;

  /// The largest batch, and device memory of at least `scratch_bytes` for it. A pass expects
  /// nothing of that memory, so all passes on one stream can share it.
  Capacity capacity;
  std::byte* scratch = nullptr;

  /// If above 0, the pass autotunes its GEMMs until this time is used, and gives no results.
  double autotuning_seconds = 0;

  /// Device memory of `cache_bytes` for a prefix of `capacity.cached_tokens`, or null. A batch of
  /// no sequences is that prefix, and fills it.
  std::byte* cache = nullptr;
};

/// A model's weights on one GPU, in one precision, and its forward pass. One thread at a time may
/// use it, inside a Context::Scope.
class DeviceTransformer {
 public:
  virtual ~DeviceTransformer() = default;

  /// Queues a forward pass that writes [sequences, output width] to `results`, on the device.
  virtual void enqueue(const DeviceBatch& batch, PassOptions options, float* results) = 0;

  /// Those of `wanted` that suit the model and the precision. `enqueue` ignores any others.
  virtual Optimizations applicable(Optimizations wanted) const = 0;

  /// Whether every fast kernel that could serve the model passed the self-check.
  virtual bool passed_self_check() const = 0;
};

/// The device memory that `load_transformer` needs, scratch aside.
size_t bytes_to_load(const Transformer& transformer, Precision precision);

/// The device memory that a forward pass works in.
size_t scratch_bytes(const Transformer& transformer, Precision precision, Capacity capacity);

/// The device memory that the keys and values of a prefix take.
size_t cache_bytes(const Transformer& transformer, Precision precision, int tokens);

/// For fp32, fp16 or bf16. The arguments must outlive it. Throws OutOfMemory.
std::unique_ptr<DeviceTransformer> load_transformer(const Transformer& transformer,
                                                    Precision precision, const Stream& stream,
                                                    GemmRunner& gemms, const Notify& notify);

}  // namespace stoker::cuda
