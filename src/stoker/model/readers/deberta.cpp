// DeBERTa-v2 and v3, which share a `model_type`.

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>
#include <sstream>

#include "stoker/model/readers/checkpoint.h"

namespace stoker {
namespace {

/// A setting that is a list, or one string such as "p2c|c2p".
std::set<std::string> read_choices(const JsonValue& setting, const std::set<std::string>& known) {
  std::set<std::string> choices;
  if (setting.is_string()) {
    std::string text = setting.as_string();
    for (char& c : text) c = c == '|' ? ' ' : std::tolower(static_cast<unsigned char>(c));
    std::istringstream words(text);
    for (std::string word; words >> word;) choices.insert(word);
  } else {
    for (const JsonValue& element : setting.elements()) choices.insert(element.as_string());
  }
  if (!std::ranges::includes(known, choices)) setting.refuse();
  return choices;
}

/// Zero for a setting that is absent or turned off, which DeBERTa writes as -1.
int optional_size(const JsonValue& setting) {
  return setting && setting.as_number() > 0 ? setting.as_size() : 0;
}

/// Each distance up to `exact` has its own bucket; those from there to `longest` share as many
/// again, on a log scale. In single precision, as the reference rounds it.
int log_bucket(int distance, int exact, int longest) {
  if (std::abs(distance) <= exact) return distance;
  const float place = std::log(static_cast<float>(std::abs(distance)) / static_cast<float>(exact)) /
                      std::log(static_cast<float>(static_cast<double>(longest) / exact));
  const int bucket = exact + static_cast<int>(std::ceil(place * static_cast<float>(exact - 1)));
  return distance < 0 ? -bucket : bucket;
}

Tensor normalize_rows(const Tensor& table, const Norm& norm, Transformer& transformer) {
  const std::vector<float> scale = norm.weight.values();
  const std::vector<float> shift = norm.bias.values();
  std::vector<float> values = table.values();
  for (auto row = values.begin(); row != values.end(); row += table.columns) {
    const double mean = std::accumulate(row, row + table.columns, 0.0) / table.columns;
    double squares = 0;
    for (int i = 0; i < table.columns; ++i) squares += (row[i] - mean) * (row[i] - mean);
    const double factor = 1 / std::sqrt(squares / table.columns + norm.epsilon);
    for (int i = 0; i < table.columns; ++i) row[i] = (row[i] - mean) * factor * scale[i] + shift[i];
  }
  return transformer.keep(std::move(values), table.rows);
}

RelativeEmbeddings read_relative_embeddings(const Checkpoint& checkpoint,
                                            Transformer& transformer) {
  const JsonValue& config = checkpoint.config;
  const int stated = optional_size(config["max_relative_positions"]);
  const int longest = (stated > 0 ? stated : transformer.max_tokens()) - 1;
  const int buckets = optional_size(config["position_buckets"]);
  const int span = buckets > 0 ? buckets : longest + 1;
  const int reach = transformer.max_tokens() - 1;
  const int exact = buckets > 0 ? buckets / 2 : reach;
  if (exact < reach && (exact == 0 || exact >= longest)) {
    config["position_buckets"].fail("must be from 2 to twice max_relative_positions");
  }

  RelativeEmbeddings relative;
  relative.table =
      checkpoint.weights.matrix("encoder.rel_embeddings.weight", 2 * span, checkpoint.width());
  if (read_choices(config["norm_rel_ebd"], {"layer_norm", "none"}).contains("layer_norm")) {
    relative.table =
        normalize_rows(relative.table, checkpoint.norm("encoder.LayerNorm"), transformer);
  }
  for (int distance = -reach; distance <= reach; ++distance) {
    relative.buckets.push_back(
        std::clamp(span + log_bucket(distance, exact, longest), 0, 2 * span - 1));
  }
  return relative;
}

Convolution read_convolution(const Checkpoint& checkpoint, Transformer& transformer) {
  const JsonValue& config = checkpoint.config;
  refuse_other_size(config["conv_kernel_size"], 3);
  refuse_other_size(config["conv_groups"], 1);
  const int width = checkpoint.width();
  const std::vector<float> stored =
      checkpoint.weights.tensor("encoder.conv.conv.weight", {width, width, 3}, width).values();
  std::vector<float> by_neighbour;
  by_neighbour.reserve(stored.size());
  for (size_t row = 0; row < stored.size(); row += size_t{3} * width) {
    for (size_t neighbour = 0; neighbour < 3; ++neighbour) {
      for (int i = 0; i < width; ++i)
        by_neighbour.push_back(stored[row + size_t{3} * i + neighbour]);
    }
  }
  return {{transformer.keep(std::move(by_neighbour), width),
           checkpoint.weights.vector("encoder.conv.conv.bias", width)},
          config["conv_act"] ? read_activation(config["conv_act"]) : Activation::kTanh,
          checkpoint.norm("encoder.conv.LayerNorm")};
}

Embeddings read_deberta_embeddings(const Checkpoint& checkpoint) {
  const JsonValue& config = checkpoint.config;
  Embeddings embeddings;
  embeddings.words = checkpoint.embedding_table("word", config["vocab_size"].as_size());
  embeddings.max_tokens = config["max_position_embeddings"].as_size();
  if (config["position_biased_input"].bool_or(true)) {
    embeddings.positions = checkpoint.embedding_table("position", embeddings.max_tokens);
  }
  if (const int types = optional_size(config["type_vocab_size"]); types > 0) {
    embeddings.types = checkpoint.embedding_table("token_type", types);
  }
  embeddings.norm = checkpoint.norm("embeddings.LayerNorm");
  return embeddings;
}

}  // namespace

Transformer read_deberta(const Checkpoint& checkpoint) {
  const JsonValue& config = checkpoint.config;
  const int width = checkpoint.width();
  refuse_other_size(config["embedding_size"], width);
  Transformer transformer = checkpoint.read_layers({config["intermediate_size"].as_size()});
  transformer.embeddings = read_deberta_embeddings(checkpoint);
  if (optional_size(config["conv_kernel_size"]) > 0) {
    transformer.convolution = read_convolution(checkpoint, transformer);
  }

  // The terms count in the scale of the scores even if relative attention is off.
  const std::set<std::string> terms = read_choices(config["pos_att_type"], {"c2p", "p2c"});
  const int scaled_by = (1 + static_cast<int>(terms.size())) * transformer.attention().head_dim;
  for (TransformerLayer& layer : transformer.layers) {
    layer.attention.scale = 1 / std::sqrt(static_cast<float>(scaled_by));
  }
  if (!config["relative_attention"].bool_or(false) || terms.empty()) return transformer;

  RelativeEmbeddings relative = read_relative_embeddings(checkpoint, transformer);
  const bool shared = config["share_att_key"].bool_or(false);
  for (int index = 0; index < checkpoint.layers(); ++index) {
    Attention& attention = transformer.layers[index].attention;
    const auto own = [&](std::string_view name) {
      return checkpoint.weights.linear(checkpoint.in_layer(index, name), attention.query_size(),
                                       width);
    };
    if (terms.contains("c2p")) {
      relative.key = shared ? attention.key : own("attention.self.pos_key_proj");
    }
    if (terms.contains("p2c")) {
      relative.query = shared ? attention.query : own("attention.self.pos_query_proj");
    }
    attention.positions = relative;
  }
  return transformer;
}

}  // namespace stoker
