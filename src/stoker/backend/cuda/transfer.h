#pragma once

#include <span>
#include <vector>

#include "stoker/backend/cuda/arena.h"
#include "stoker/backend/cuda/device_batch.h"
#include "stoker/backend/cuda/kernels.h"
#include "stoker/base/sizes.h"

namespace stoker::cuda {

/// Moves whole matrices to and from the GPU, which converts them: for loading and checking, not for
/// batches. What it uploads goes into the arena, and is there for the stream's later work.
class Transfer {
 public:
  static constexpr size_t kStagingBytes = 8 * kMiB;

  Transfer(const Stream& stream, DeviceArena& arena);
  Transfer(const Transfer&) = delete;
  ~Transfer() { stream_.drain(); }

  /// One matrix of the rows of all `parts`, which are equally wide.
  template <class T>
  Rows<T> upload(std::span<const Tensor> parts) {
    int count = 0;
    for (const Tensor& part : parts) count += part.rows;
    const Rows<T> matrix = arena_.rows<T>(count, parts.front().columns);
    const Kernels<T> kernels(stream_);
    int done = 0;
    for (const Tensor& part : parts) {
      for (int first = 0; first < part.rows;) {
        const Rows<const float> staged = stage(part, first);
        kernels.narrow({staged, matrix.slice(done, staged.count)});
        first += staged.count;
        done += staged.count;
      }
    }
    return matrix;
  }

  template <class T>
  Rows<T> upload(const Tensor& tensor) {
    return upload<T>(std::span(&tensor, 1));
  }

  /// Laid out as for a model that pools so. If that `shares_prefixes`, the prefix is cached.
  DeviceBatch upload(const TokenBatch& batch, const std::vector<Pooling>& pooling = {},
                     bool causal = false);

  /// The rows end to end, once the stream's work so far is done. They must fit kStagingBytes.
  template <class T>
  std::vector<float> download(Rows<T> matrix) {
    stream_.finish();
    const Rows<float> dense{reinterpret_cast<float*>(device_.get()), matrix.count, matrix.width,
                            matrix.width};
    Kernels<T>(stream_).widen({matrix, dense});
    const size_t count = static_cast<size_t>(matrix.count) * matrix.width;
    stream_.download(device_.get(), pinned_.get(), count * sizeof(float));
    stream_.finish();
    const auto* values = reinterpret_cast<const float*>(pinned_.get());
    return {values, values + count};
  }

 private:
  /// Where the next `bytes` go in both staging buffers. Waits for the stream if they are full.
  size_t claim(size_t bytes);

  /// Sends as many rows as fit, from `first` on, to the device's staging buffer.
  Rows<const float> stage(const Tensor& tensor, int first);

  const Stream& stream_;
  DeviceArena& arena_;
  Memory pinned_;
  Memory device_;
  size_t used_ = 0;
};

/// A view of floats on the host, as weights.
inline Tensor as_tensor(std::span<const float> values, int rows) {
  return {std::as_bytes(values).data(), ElementType::kFp32, rows,
          static_cast<int>(values.size()) / rows};
}

}  // namespace stoker::cuda
