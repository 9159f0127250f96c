#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "stoker/backend/forward/segment.h"
#include "stoker/backend/token_batch.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// The sizes that `forward` needs.
struct BatchShape {
  int tokens = 0;
  int sequences = 0;
  int pooled_tokens = 0;
  int cached_tokens = 0;  ///< As in BatchLayout.
};

/// The tokens that a forward pass computes for a batch, each of which is a row of its matrices.
///
/// If the transformer `shares_prefixes`, the sequences form a prefix tree with a segment for what
/// each one adds. Otherwise a segment is a whole sequence, and the rows are the batch's tokens.
struct BatchLayout {
  /// Without `uses_cache`, the batch's prefix is computed with its first sequence.
  BatchLayout(const Transformer& transformer, const TokenBatch& batch, bool uses_cache = false);

  /// For the pass that fills a prefix cache. It has no sequence, and so no result.
  explicit BatchLayout(std::span<const int32_t> prefix);

  BatchShape shape() const;

  /// The row of the token at `position` in a segment's sequence, up to the segment's end.
  int row_at(int segment, int position) const;

  std::vector<int32_t> ids;
  std::vector<int32_t> positions;  ///< As TokenBatch::write_positions gives them.
  std::vector<Segment> segments;

  /// The rows whose last states are results, if the last layer `computes_pooled_token_only`. Each
  /// sequence has one, except in a language model.
  std::vector<int32_t> pooled_tokens;

  /// How many tokens of the prefix have their keys and values read from the cache. Those follow
  /// the computed rows, as a first segment with no `rows` of its own.
  int cached_tokens = 0;

  /// For a language model: sequence s scores targets[target_offsets[s]] up to the next offset.
  std::vector<ScoredToken> targets;
  std::vector<int32_t> target_offsets;

  int sequences = 0;

 private:
  void add_tree(const TokenBatch& batch, bool uses_cache);

  /// The one of `segment` and its ancestors that holds `position`.
  int holder_of(int segment, int position) const;
};

}  // namespace stoker
