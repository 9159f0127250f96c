#include "stoker/pipeline/limits.h"

#include <algorithm>

#include "stoker/base/sizes.h"

namespace stoker {
namespace {

/// What an open file holds outside the pipeline's queues, in decoded pages and write buffers.
constexpr int64_t kBytesPerOpenStream = 16 * kMiB;

/// Room for the results of the running and the ready batches, and as much again twice over for rows
/// on their way in and out. No more, because a sink slower than the model fills whatever room it
/// has.
int64_t default_memory_limit(const PipelineLimits& limits, const BackendInfo& backend) {
  constexpr int kShortRowTokens = 16;
  const FloatLayout floats = backend.floats.value_or(FloatLayout());
  const int64_t rows = floats.per_token
                           ? backend.batch_tokens
                           : std::min(backend.batch_size, backend.batch_tokens / kShortRowTokens);
  const int64_t batch_bytes = rows * floats.width * int64_t{sizeof(float)};
  return std::max({32 * kMiB, limits.threads * kBytesPerOpenStream,
                   3 * batch_bytes * (int64_t{backend.lanes} + limits.prefetch)});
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

PipelineLimits derive_limits(const RuntimeOptions& settings, const BackendInfo& backend,
                             const std::optional<ImageCost>& image) {
  PipelineLimits limits;
  limits.threads = thread_count(settings);
  limits.workers = settings.workers.value_or(limits.threads);
  // Batches of a like length are chosen from what is ready, so there must be much to choose from.
  const int ready = backend.pads ? std::max(64, 8 * backend.lanes) : std::max(8, 4 * backend.lanes);
  limits.prefetch = settings.prefetch.value_or(ready);
  limits.max_records_per_batch =
      settings.max_records_per_batch.value_or(image ? kImagesPerRead : 2048);
  limits.prepared_row_bytes = image ? image->bytes : 0;
  limits.memory_limit =
      settings.memory_limit.value_or(default_memory_limit(limits, backend) +
                                     (image ? memory_for_pixels(limits, backend, *image) : 0));
  limits.open_streams = std::max({4, limits.threads, limits.workers});
  if (settings.memory_limit) {
    limits.open_streams = static_cast<int>(
        std::clamp<int64_t>(limits.memory_limit / kBytesPerOpenStream, 1, limits.open_streams));
  }
  return limits;
}

}  // namespace stoker
