#include "stoker/runtime/limits.h"

#include <algorithm>

#include "stoker/base/sizes.h"

namespace stoker {
namespace {

/// What an open file holds outside the pipeline's queues, in decoded pages and write buffers.
constexpr int64_t kBytesPerOpenStream = 16 * kMiB;

/// About 40,000 embeddings of 384 floats.
constexpr int64_t kLeastReuseBytes = 64 * kMiB;

/// Room for the results of the running and the ready batches, and as much again twice over for rows
/// on their way in and out. No more, because a sink slower than the model fills whatever room it
/// has.
int64_t memory_for_results(const PipelineLimits& limits, const BackendInfo& backend) {
  constexpr int kShortRowTokens = 16;
  const FloatLayout floats = backend.floats.value_or(FloatLayout());
  const int64_t rows = floats.per_token
                           ? backend.batch_tokens
                           : std::min(backend.batch_size, backend.batch_tokens / kShortRowTokens);
  const int64_t batch_bytes = rows * floats.width * int64_t{sizeof(float)};
  return 3 * batch_bytes * (int64_t{backend.lanes} + limits.prefetch);
}

/// A read is decoded by one worker, so it must be short for all of them to have a share.
constexpr int kImagesPerRead = 16;

/// Room for the pixels of the running and the ready batches, and as much again.
int64_t memory_for_pixels(const PipelineLimits& limits, const BackendInfo& backend,
                          ImageCost image) {
  const int64_t in_batch = std::clamp(backend.batch_tokens / image.tokens, 1, backend.batch_size);
  return 2 * in_batch * image.bytes * (int64_t{backend.lanes} + limits.prefetch);
}

}  // namespace

PipelineLimits derive_limits(const RuntimeOptions& options, std::span<const ModelLoad> models) {
  PipelineLimits limits;
  limits.threads = thread_count(options);
  limits.workers = options.workers.value_or(limits.threads);
  int records = 2048;
  for (const auto& [backend, image] : models) {
    // Batches of a like length are chosen from what is ready, so there must be much to choose from.
    const int ready =
        backend.pads ? std::max(64, 8 * backend.lanes) : std::max(8, 4 * backend.lanes);
    limits.prefetch = options.prefetch.value_or(std::max(limits.prefetch, ready));
    if (image) records = kImagesPerRead;
  }
  limits.max_records_per_batch = options.max_records_per_batch.value_or(records);

  int64_t results = 0;
  int64_t pixels = 0;
  for (const auto& [backend, image] : models) {
    results += memory_for_results(limits, backend);
    if (image) pixels += memory_for_pixels(limits, backend, *image);
  }
  limits.memory_limit = options.memory_limit.value_or(
      std::max({32 * kMiB, limits.threads * kBytesPerOpenStream, results}) + pixels);
  limits.reuse_bytes =
      options.memory_limit.value_or(std::max(kLeastReuseBytes, limits.memory_limit));
  limits.open_streams = std::max({4, limits.threads, limits.workers});
  if (options.memory_limit) {
    limits.open_streams = static_cast<int>(
        std::clamp<int64_t>(limits.memory_limit / kBytesPerOpenStream, 1, limits.open_streams));
  }
  return limits;
}

}  // namespace stoker
