#include "stoker/backend/forward/batch_layout.h"

#include <algorithm>
#include <numeric>

#include "stoker/backend/forward/fusion.h"
#include "stoker/backend/shared_tokens.h"

namespace stoker {

BatchLayout::BatchLayout(const Transformer& transformer, const TokenBatch& batch, bool uses_cache)
    : sequences(batch.sequences()) {
  if (shares_prefixes(transformer)) {
    add_tree(batch, uses_cache && batch.prefix);
    return;
  }
  ids = batch.ids;
  positions.resize(ids.size());
  batch.write_positions(transformer.embeddings.padding_id, positions.data());
  for (int s = 0; s < sequences; ++s) {
    segments.push_back(
        {.first_row = batch.offsets[s], .rows = batch.length(s), .first_pooled = s, .pooled = 1});
    pooled_tokens.push_back(pooled_token(transformer.pooling, batch, s));
  }
}

BatchLayout::BatchLayout(std::span<const int32_t> prefix)
    : ids(prefix.begin(), prefix.end()),
      positions(prefix.size()),
      segments{{.rows = static_cast<int>(prefix.size())}} {
  std::iota(positions.begin(), positions.end(), 0);
}

void BatchLayout::add_tree(const TokenBatch& batch, bool uses_cache) {
  if (uses_cache) segments.emplace_back();
  if (!batch.scored.empty()) target_offsets.push_back(0);
  SharedTokenFinder finder(batch);
  for (int s = 0; s < sequences; ++s) {
    SharedTokens tokens = finder.next();
    if (!uses_cache) tokens.with_prefix = 0;
    cached_tokens = std::max(cached_tokens, tokens.with_prefix);
    const std::span<const int32_t> sequence = finder.ids();

    // The last segment is on the path of the sequence before, even if that added none.
    int last = static_cast<int>(segments.size()) - 1;
    if (const int shared = tokens.shared(); tokens.own() > 0) {
      const int from = shared == tokens.with_prefix ? 0 : last;
      segments.push_back({.first_row = static_cast<int>(ids.size()),
                          .rows = tokens.own(),
                          .position = shared,
                          .parent = shared == 0 ? -1 : holder_of(from, shared - 1),
                          .first_pooled = static_cast<int>(pooled_tokens.size()),
                          .pooled = tokens.end - std::max(shared, tokens.first_pooled)});
      ++last;
      for (int position = shared; position < tokens.end; ++position) {
        if (position >= tokens.first_pooled) pooled_tokens.push_back(static_cast<int>(ids.size()));
        ids.push_back(sequence[position]);
        positions.push_back(position);
      }
    }

    if (batch.scored.empty()) continue;
    for (int position = tokens.first_pooled; position < tokens.end; ++position) {
      const Segment& holder = segments[holder_of(last, position)];
      const int to_end = holder.position + holder.rows - position;
      targets.push_back({sequence[position + 1], holder.first_pooled + holder.pooled - to_end});
    }
    target_offsets.push_back(static_cast<int>(targets.size()));
  }
  if (uses_cache) segments.front().first_row = static_cast<int>(ids.size());
}

BatchShape BatchLayout::shape() const {
  return {static_cast<int>(ids.size()), sequences, static_cast<int>(pooled_tokens.size()),
          cached_tokens};
}

int BatchLayout::holder_of(int segment, int position) const {
  while (position < segments[segment].position) segment = segments[segment].parent;
  return segment;
}

int BatchLayout::row_at(int segment, int position) const {
  const Segment& holder = segments[holder_of(segment, position)];
  return holder.first_row + position - holder.position;
}

}  // namespace stoker
