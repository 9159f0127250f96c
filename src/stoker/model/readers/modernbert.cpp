#include "stoker/model/readers/checkpoint.h"
#include "stoker/model/readers/rope.h"

namespace stoker {
namespace {

/// `kind` names the settings since transformers 5, and `older_key` the one before.
double read_unscaled_theta(const JsonValue& config, std::string_view kind,
                           std::string_view older_key, double otherwise) {
  const JsonValue parameters = config["rope_parameters"][kind];
  parameters["rope_type"].refuse_unless("default");
  parameters["type"].refuse_unless("default");
  return read_rope_theta(parameters, config[older_key], otherwise);
}

bool is_local_layer(const JsonValue& config, int index) {
  const JsonValue types = config["layer_types"];
  if (!types) return index % config["global_attn_every_n_layers"].size_or(3) != 0;
  return is_listed_as_sliding(types, index);
}

int half_of_local_attention(const JsonValue& config) {
  return config["local_attention"].size_or(128) / 2;
}

}  // namespace

bool overrules_local_attention(const JsonValue& config) {
  return config["sliding_window"] &&
         config["sliding_window"].as_integer() != half_of_local_attention(config);
}

Transformer read_modernbert(const Checkpoint& checkpoint) {
  const JsonValue& config = checkpoint.config;
  if (config["rope_scaling"].is_set()) config["rope_scaling"].refuse("try --engine torch");
  const Bias attention_bias = checkpoint.bias("attention_bias", Bias::kAbsent);
  const Bias norm_bias = checkpoint.bias("norm_bias", Bias::kAbsent);
  Transformer transformer = checkpoint.read_layers({
      .intermediate_size = config["intermediate_size"].as_size(),
      .gated = true,
      .norm_placement = NormPlacement::kPre,
      .has_first_attention_norm = false,
      .projection_bias = attention_bias,
      .attention_out_bias = attention_bias,
      .mlp_bias = checkpoint.bias("mlp_bias", Bias::kAbsent),
      .norm_bias = norm_bias,
  });
  transformer.embeddings.words = checkpoint.embedding_table("tok", config["vocab_size"].as_size());
  transformer.embeddings.norm = checkpoint.norm("embeddings.norm", norm_bias);
  transformer.embeddings.max_tokens = config["max_position_embeddings"].as_size();
  if (transformer.attention().head_dim % 2 != 0) {
    config["num_attention_heads"].fail("must leave heads of an even width");
  }

  const Rope global = make_rope(
      read_unscaled_theta(config, "full_attention", "global_rope_theta", 160'000), transformer);
  const Rope local = make_rope(
      read_unscaled_theta(config, "sliding_attention", "local_rope_theta", 10'000), transformer);
  const int window = config["sliding_window"]
                         ? static_cast<int>(config["sliding_window"].as_integer(0, kNoWindow))
                         : half_of_local_attention(config);
  for (int index = 0; index < checkpoint.layers(); ++index) {
    const bool is_local = is_local_layer(config, index);
    Attention& attention = transformer.layers[index].attention;
    attention.positions = is_local ? local : global;
    attention.mask.window = is_local ? window : kNoWindow;
  }
  return transformer;
}

}  // namespace stoker
