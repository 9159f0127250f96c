// BERT, DistilBERT, RoBERTa and MPNet.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "stoker/model/readers/checkpoint.h"

namespace stoker {
namespace {

/// MPNet uses this many whatever `relative_attention_num_buckets` says.
constexpr int kDistanceBuckets = 32;

std::optional<int> read_padding_id(PositionRule rule, const JsonValue& config) {
  if (rule == PositionRule::kFromZero) return std::nullopt;
  const JsonValue id = config["pad_token_id"];
  if (rule == PositionRule::kAfterOne || !id) return 1;
  return static_cast<int>(id.as_integer(0, config["vocab_size"].as_size() - 1));
}

Embeddings read_bert_embeddings(const Checkpoint& checkpoint) {
  const JsonValue& config = checkpoint.config;
  Embeddings embeddings;
  embeddings.words = checkpoint.embedding_table("word", config["vocab_size"].as_size());
  embeddings.positions =
      checkpoint.embedding_table("position", config["max_position_embeddings"].as_size());
  if (const std::string_view key = checkpoint.architecture.keys.token_types; !key.empty()) {
    embeddings.types = checkpoint.embedding_table("token_type", config[key].size_or(2));
  }
  embeddings.norm = checkpoint.norm("embeddings.LayerNorm");
  embeddings.padding_id = read_padding_id(checkpoint.architecture.positions, config);
  return embeddings;
}

/// MPNet's bucket for `offset`, the query's index less the key's. Each direction has 16: one for
/// each distance d below 8, then 8 + floor(2 · log2(d / 8)), which is found here without rounding.
int distance_bucket(int offset) {
  const uint64_t distance = std::abs(offset);
  const uint64_t bucket = distance < 8 ? distance : 7 + std::bit_width(distance * distance / 64);
  return (offset < 0 ? kDistanceBuckets / 2 : 0) + std::min(static_cast<int>(bucket), 15);
}

RelativeBias read_relative_bias(std::string_view name, const JsonValue& config,
                                const Weights& weights, Transformer& transformer) {
  const JsonValue saved = config["relative_attention_num_buckets"];
  const int stored_buckets = saved.size_or(kDistanceBuckets);
  if (stored_buckets < kDistanceBuckets) saved.refuse("MPNet needs 32");
  const int heads = transformer.attention().heads;
  const Tensor by_bucket = weights.matrix(std::string(name), stored_buckets, heads);

  const int reach = transformer.max_tokens() - 1;
  const size_t columns = 2 * static_cast<size_t>(reach) + 1;
  std::vector<float> table(heads * columns);
  std::vector<float> by_head(heads);
  for (int offset = -reach; offset <= reach; ++offset) {
    by_bucket.read_row(distance_bucket(offset), by_head.data());
    for (int head = 0; head < heads; ++head)
      table[head * columns + (reach + offset)] = by_head[head];
  }
  return {transformer.keep(std::move(table), heads)};
}

}  // namespace

Transformer read_bert(const Checkpoint& checkpoint) {
  const auto& [architecture, config, weights] = checkpoint;
  config["position_embedding_type"].refuse_unless("absolute");
  const Embeddings embeddings = read_bert_embeddings(checkpoint);
  Transformer transformer =
      checkpoint.read_layers({config[architecture.keys.intermediate_size].as_size()});
  transformer.embeddings = embeddings;
  if (transformer.max_tokens() < 1)
    config["max_position_embeddings"].fail("leaves no room for text");
  if (!architecture.relative_bias.empty()) {
    const RelativeBias bias =
        read_relative_bias(architecture.relative_bias, config, weights, transformer);
    for (TransformerLayer& layer : transformer.layers) layer.attention.positions = bias;
  }
  return transformer;
}

}  // namespace stoker
