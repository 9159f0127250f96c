#include "stoker/tuning/profiling/multiply_adds.h"

#include <algorithm>
#include <variant>

#include "stoker/backend/forward/batch_layout.h"
#include "stoker/backend/forward/fusion.h"

namespace stoker::tuning {
namespace {

double weights_of(const Linear& linear) {
  return static_cast<double>(linear.inputs()) * linear.outputs();
}

/// The pairs of a query and a key, for the queries at a segment's end.
double attended_pairs(const Segment& segment, double queries, AttentionMask mask) {
  const int length = segment.position + segment.rows;
  const double keys = std::min(length, (mask.causal ? 1 : 2) * mask.window + 1);
  // Under a causal mask, the first of them have fewer keys than the last.
  const double fewer = mask.causal ? std::max(0.0, keys - (length - queries)) : 0;
  return queries * keys - fewer * (fewer - 1) / 2;
}

}  // namespace

double count_multiply_adds(const Transformer& transformer, const TokenBatch& batch) {
  const BatchLayout layout(transformer, batch, /*uses_cache=*/true);
  const BatchShape shape = layout.shape();
  double count = shape.tokens * weights_of(transformer.embeddings.patches);
  for (size_t layer = 0; layer < transformer.layers.size(); ++layer) {
    const Attention& attention = transformer.layers[layer].attention;
    const Mlp& mlp = transformer.layers[layer].mlp;
    const bool pooled_only = computes_pooled_token_only(transformer, layer);
    count += shape.tokens * (weights_of(attention.key) + weights_of(attention.value));
    count += (pooled_only ? shape.pooled_tokens : shape.tokens) *
             (weights_of(attention.query) + weights_of(attention.output) +
              (mlp.gate ? 2 : 1) * weights_of(mlp.up) + weights_of(mlp.down));
    // A pair of tokens takes its score, the score's terms by distance, and a weighted value.
    const auto* relative = std::get_if<RelativeEmbeddings>(&attention.positions);
    const int dot_products =
        2 + (relative && relative->key ? 1 : 0) + (relative && relative->query ? 1 : 0);
    for (const Segment& segment : layout.segments) {
      count +=
          attended_pairs(segment, pooled_only ? segment.pooled : segment.rows, attention.mask) *
          attention.query_size() * dot_products;
    }
  }
  for (const HeadStep& step : transformer.head) {
    count += batch.result_rows(transformer.per_token()) * weights_of(step.linear);
  }
  return count + shape.pooled_tokens * weights_of(transformer.lm_head);
}

}  // namespace stoker::tuning
