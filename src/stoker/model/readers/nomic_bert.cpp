#include "stoker/model/readers/nomic_bert.h"

#include <algorithm>
#include <string>

#include <fmt/core.h>

#include "stoker/model/readers/rope.h"

namespace stoker {
namespace {

/// transformers' own names, which it saves only with `save_original_format=False`.
constexpr LayerNames kRenamedNomicLayer = {
    .stem = "layers.",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .attention_out = "self_attn.o_proj",
    .attention_norm = "post_attention_layernorm",
    .up = "mlp.up_proj",
    .down = "mlp.down_proj",
    .mlp_norm = "post_mlp_layernorm",
};

/// Whichever of two names for a setting config.json has. Their values must agree.
std::string_view stated_name(const JsonValue& config, std::string_view nomics,
                             std::string_view berts) {
  if (!config[nomics]) return berts;
  if (config[berts] && config[berts].as_number() != config[nomics].as_number()) {
    config[berts].fail("differs from " + std::string(nomics));
  }
  return nomics;
}

JsonValue nomic_rope_parameters(const JsonValue& config) {
  return config[config["rope_scaling"].is_set() ? "rope_scaling" : "rope_parameters"];
}

JsonValue nomic_rope_type(const JsonValue& config) {
  const JsonValue parameters = nomic_rope_parameters(config);
  return parameters[parameters["rope_type"] ? "rope_type" : "type"];
}

double read_nomic_theta(const JsonValue& config) {
  const double theta = read_rope_theta(nomic_rope_parameters(config), config["rope_theta"], 0);
  const double base = read_rope_theta({}, config["rotary_emb_base"], theta > 0 ? theta : 1000);
  if (theta > 0 && theta != base) config["rotary_emb_base"].fail("differs from rope_theta");
  return base;
}

Activation read_nomic_activation(const JsonValue& config) {
  const JsonValue gated = config["activation_function"];
  if (!gated) return read_activation(config["hidden_act"], "silu");
  const Activation own = gated.as_string() == "geglu" ? Activation::kGelu : Activation::kSilu;
  if (config["hidden_act"] && read_activation(config["hidden_act"]) != own) {
    config["hidden_act"].fail("differs from activation_function");
  }
  return own;
}

/// Of two limits, of which either may be absent.
JsonValue lower_limit(const JsonValue& one, const JsonValue& other) {
  return !one || (other && other.as_number() < one.as_number()) ? other : one;
}

/// The length past which dynamic NTK scaling begins; absent if it never does. The angles then
/// depend on the longest text of a batch, so no row is let past it.
JsonValue unscaled_length(const JsonValue& config) {
  JsonValue length;
  const auto lower_to = [&](const JsonValue& setting) {
    if (!setting) setting.fail("is missing, and says where dynamic scaling begins");
    length = lower_limit(length, setting);
  };
  if (config["rotary_scaling_factor"].is_set()) lower_to(config["max_trained_positions"]);
  if (nomic_rope_type(config).string_or("") == "dynamic")
    lower_to(config["max_position_embeddings"]);
  return length;
}

JsonValue nomic_positions(const JsonValue& config) {
  return config[config["max_position_embeddings"] || !config["n_positions"]
                    ? "max_position_embeddings"
                    : "n_positions"];
}

}  // namespace

bool names_nomic_code(const JsonValue& auto_map) {
  return std::ranges::all_of(auto_map.members(), [](const auto& entry) {
    return entry.second.as_string().find("_hf_nomic_bert.NomicBert") != std::string::npos;
  });
}

void refuse_nomic_variants(const JsonValue& config) {
  constexpr std::string_view kAdvice = "try --engine torch --trust-remote-code";
  for (const char* key :
       {"moe_every_n_layers", "prenorm", "parallel_block", "use_rms_norm", "norm_mlp", "causal",
        "rotary_emb_interleaved", "rotary_emb_scale_base", "rotary_head_dim"}) {
    if (config[key].is_set()) config[key].refuse(kAdvice);
  }
  for (const JsonValue& part : {config["rotary_emb_fraction"], config["partial_rotary_factor"],
                                nomic_rope_parameters(config)["partial_rotary_factor"]}) {
    if (part && part.as_number() != 1) part.refuse(kAdvice);
  }
  const JsonValue activation = config["activation_function"];
  if (activation.string_or("") != "geglu") activation.refuse_unless("swiglu");
  const JsonValue type = nomic_rope_type(config);
  if (type.string_or("") != "dynamic") type.refuse_unless("default");
}

Transformer read_nomic_bert(const Checkpoint& saved) {
  const JsonValue& config = saved.config;
  const Weights& weights = saved.weights;
  if (weights.has("embeddings.position_embeddings.weight")) {
    config["rotary_emb_fraction"].fail("must be 1, but the model has position embeddings");
  }
  Architecture names = saved.architecture;
  ConfigKeys& keys = names.keys;
  keys.hidden_size = stated_name(config, "n_embd", keys.hidden_size);
  keys.intermediate_size = stated_name(config, "n_inner", keys.intermediate_size);
  keys.layers = stated_name(config, "n_layer", keys.layers);
  keys.heads = stated_name(config, "n_head", keys.heads);
  keys.epsilon = stated_name(config, "layer_norm_epsilon", keys.epsilon);
  const int heads = config[keys.heads].as_size();
  refuse_other_size(config["num_heads_kv"], heads);
  if (const JsonValue head_dim = config["head_dim"];
      head_dim && head_dim.as_size() != config[keys.hidden_size].as_size() / heads) {
    head_dim.refuse(fmt::format("it must be {} divided by {}", keys.hidden_size, keys.heads));
  }
  const bool has_published_names = !weights.has("embeddings.LayerNorm.weight");
  if (!has_published_names) names.layer = kRenamedNomicLayer;
  const Checkpoint checkpoint{names, config, weights};

  // Without its setting, Nomic's code has a bias, and transformers has none.
  const auto bias = [&](std::string_view key, std::string_view module) {
    const bool is_saved = weights.has(checkpoint.in_layer(0, module) + ".bias");
    return checkpoint.bias(key, is_saved ? Bias::kPresent : Bias::kAbsent);
  };
  const Bias attention_bias = bias("qkv_proj_bias", names.layer.query);
  const Bias up_bias = bias("mlp_fc1_bias", names.layer.up);
  if (bias("mlp_fc2_bias", names.layer.down) != up_bias) {
    config["mlp_fc2_bias"].fail("differs from mlp_fc1_bias, which is not supported");
  }
  const int inner = config[keys.intermediate_size].as_size();
  Transformer transformer = checkpoint.read_layers({.intermediate_size = inner,
                                                    .projection_bias = attention_bias,
                                                    .attention_out_bias = attention_bias,
                                                    .mlp_bias = up_bias});
  if (transformer.attention().head_dim % 2 != 0) {
    config[keys.heads].fail("must leave heads of an even width");
  }

  Embeddings& embeddings = transformer.embeddings;
  embeddings.words = checkpoint.embedding_table("word", config["vocab_size"].as_size());
  embeddings.types = checkpoint.embedding_table("token_type", config[keys.token_types].size_or(2));
  embeddings.norm = checkpoint.norm(has_published_names ? "emb_ln" : "embeddings.LayerNorm");
  // nomic-embed-text-v1.5 has 2,048 for max_position_embeddings, and is used up to n_positions.
  embeddings.max_tokens = unscaled_length(config).size_or(
      std::max(nomic_positions(config).as_size(), config["n_positions"].size_or(1)));

  const Rope rope = make_rope(read_nomic_theta(config), transformer);
  const Activation activation = read_nomic_activation(config);
  for (int index = 0; index < checkpoint.layers(); ++index) {
    TransformerLayer& layer = transformer.layers[index];
    layer.attention.positions = rope;
    layer.mlp.activation = activation;
    layer.mlp.gate = weights.linear(
        checkpoint.in_layer(index, has_published_names ? "mlp.fc12" : "mlp.gate_proj"), inner,
        checkpoint.width(), up_bias);
  }
  return transformer;
}

JsonValue lower_nomic_limit(const JsonValue& config, const JsonValue& saved, bool is_lowered) {
  return lower_limit(is_lowered ? lower_limit(saved, nomic_positions(config)) : saved,
                     unscaled_length(config));
}

}  // namespace stoker
