#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "stoker/backend/cuda/kernels/arguments.h"
#include "stoker/backend/forward/forward.h"
#include "stoker/backend/token_batch.h"

namespace stoker::cuda {

/// The largest batch that some buffers hold.
struct Capacity {
  int tokens = 0;  ///< Those that are computed.
  int sequences = 0;
  int targets = 0;  ///< A language model's scored tokens.
  int cached_tokens = 0;

  bool operator==(const Capacity&) const = default;
};

/// How many sequences from `first` on fit the capacity as a batch of their own, maybe none.
/// `uses_cache` is as in BatchLayout.
int sequences_that_fit(const Transformer& transformer, const TokenBatch& batch, int first,
                       Capacity capacity, bool uses_cache);

/// The work of one attention, split between the kernels for short and for long sequences.
struct AttentionTiles {
  std::span<const AttentionTile> short_tiles;
  std::span<const AttentionTile> long_tiles;
  const Segment* segments = nullptr;  ///< Set if any has a parent: the batch is a prefix tree.
};

/// A BatchLayout as the kernels read it. Every pointer and span is of device memory.
struct DeviceBatch {
  BatchShape shape;
  int unpooled_tokens = 0;
  const int32_t* ids = nullptr;
  const int32_t* positions = nullptr;
  const int32_t* types = nullptr;    ///< Null if the batch has none, or shares tokens.
  const int32_t* offsets = nullptr;  ///< The TokenBatch's.
  const int32_t* pooled_tokens = nullptr;
  std::span<const ScoredToken> targets;
  const int32_t* target_offsets = nullptr;
  AttentionTiles every_token;
  AttentionTiles pooled_token;
  const uint8_t* pixels = nullptr;

  size_t bytes = 0;  ///< From the start of the buffer to the end of the last array.
};

/// The most that `lay_out` writes for a batch within the capacity, whose sequences each have
/// `image_bytes` of pixels.
size_t device_batch_bytes(Capacity capacity, size_t image_bytes = 0);

/// Writes the batch's arrays end to end to `staging`, so that one copy of it to `device` makes the
/// result valid.
DeviceBatch lay_out(const TokenBatch& batch, const BatchLayout& layout, std::byte* staging,
                    const std::byte* device);

}  // namespace stoker::cuda
