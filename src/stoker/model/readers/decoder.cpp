// Llama, and the families that vary it: Mistral, Qwen2, Qwen3 and Gemma 3.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "stoker/model/readers/checkpoint.h"
#include "stoker/model/readers/rope.h"

namespace stoker {
namespace {

bool is_gemma(const Checkpoint& checkpoint) {
  return checkpoint.architecture.family == Family::kGemma3;
}

/// Gemma saves each weight less one.
Norm read_rms_norm(const Checkpoint& checkpoint, const std::string& module, int width,
                   Transformer& transformer) {
  Tensor weight = checkpoint.weights.vector(module + ".weight", width);
  if (is_gemma(checkpoint)) {
    std::vector<float> values = weight.values();
    for (float& value : values) value += 1;
    weight = transformer.keep(std::move(values), 1);
  }
  return {weight, {}, checkpoint.epsilon(), NormKind::kRms};
}

Attention read_grouped_heads(const Checkpoint& checkpoint) {
  const JsonValue& config = checkpoint.config;
  const Family family = checkpoint.architecture.family;
  const int heads = config["num_attention_heads"].as_size();
  const int kv_heads = config["num_key_value_heads"].size_or(heads);
  if (heads % kv_heads != 0) {
    config["num_key_value_heads"].fail(
        fmt::format("must divide num_attention_heads, which is {}", heads));
  }
  const int head_dim =
      config["head_dim"].size_or(family == Family::kGemma3  ? 256
                                 : family == Family::kQwen3 ? 128
                                                            : checkpoint.width() / heads);
  if (head_dim == 0 || head_dim % 2 != 0 || heads > (1 << 24) / head_dim) {
    config[config["head_dim"] ? "head_dim" : "num_attention_heads"].fail(
        "must give heads of an even width, and of at most 2^24 values in all");
  }
  double scalar = head_dim;
  if (family == Family::kGemma3) scalar = config["query_pre_attn_scalar"].size_or(256);
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_dim = head_dim,
          .scale = static_cast<float>(1 / std::sqrt(scalar))};
}

TransformerLayer read_decoder_layer(const Checkpoint& checkpoint, int index,
                                    Transformer& transformer) {
  const auto& [architecture, config, weights] = checkpoint;
  const Family family = architecture.family;
  const LayerNames& names = architecture.layer;
  const int width = checkpoint.width();
  const auto linear = [&](std::string_view name, int outputs, int inputs, Bias bias) {
    return checkpoint.weights.linear(checkpoint.in_layer(index, name), outputs, inputs, bias);
  };
  const auto norm = [&](std::string_view name, int size) {
    return read_rms_norm(checkpoint, checkpoint.in_layer(index, name), size, transformer);
  };
  const Bias output_bias = family == Family::kMistral || family == Family::kQwen2
                               ? Bias::kAbsent
                               : checkpoint.bias("attention_bias", Bias::kAbsent);
  const Bias projection_bias = family == Family::kQwen2 ? Bias::kPresent : output_bias;
  const Bias mlp_bias =
      family == Family::kLlama ? checkpoint.bias("mlp_bias", Bias::kAbsent) : Bias::kAbsent;

  TransformerLayer layer;
  layer.attention_norm = norm(names.attention_norm, width);
  Attention& attention = layer.attention = read_grouped_heads(checkpoint);
  attention.query = linear(names.query, attention.query_size(), width, projection_bias);
  attention.key = linear(names.key, attention.kv_size(), width, projection_bias);
  attention.value = linear(names.value, attention.kv_size(), width, projection_bias);
  attention.output = linear(names.attention_out, width, attention.query_size(), output_bias);
  if (family == Family::kQwen3 || family == Family::kGemma3) {
    attention.qk_norm = {norm("self_attn.q_norm", attention.head_dim),
                         norm("self_attn.k_norm", attention.head_dim)};
  }

  const int inner = config["intermediate_size"].as_size();
  layer.mlp_norm = norm(names.mlp_norm, width);
  layer.mlp = {
      .gate = linear("mlp.gate_proj", inner, width, mlp_bias),
      .up = linear(names.up, inner, width, mlp_bias),
      .down = linear(names.down, width, inner, mlp_bias),
      .activation = read_activation(config[architecture.keys.activation],
                                    family == Family::kGemma3 ? "gelu_pytorch_tanh" : "silu")};
  if (family == Family::kGemma3) {
    layer.attention_output_norm = norm("post_attention_layernorm", width);
    layer.mlp_output_norm = norm("post_feedforward_layernorm", width);
  }
  return layer;
}

/// The mask of the sliding layers; its window is kNoWindow if the model can have none.
AttentionMask read_sliding_mask(const Checkpoint& checkpoint) {
  const JsonValue& config = checkpoint.config;
  const Family family = checkpoint.architecture.family;
  const bool is_bidirectional =
      family == Family::kGemma3 && config["use_bidirectional_attention"].is_set();
  const JsonValue is_causal = config["is_causal"];
  // In both cases, transformers' mask depends on whether the batch has padding.
  if (is_causal.is_stated() && !is_causal) is_causal.fail("must be true or false, not null");
  if (is_bidirectional && is_causal.is_set()) {
    is_causal.fail("contradicts use_bidirectional_attention");
  }
  AttentionMask mask{.causal = !is_bidirectional && is_causal.bool_or(true)};

  const JsonValue setting = config["sliding_window"];
  const bool may_slide = family == Family::kMistral || family == Family::kGemma3 ||
                         (family != Family::kLlama && config["use_sliding_window"].bool_or(false));
  if (!may_slide || (setting.is_stated() && !setting)) return mask;
  // A causal window counts the token itself, and Gemma's two-way one counts both sides.
  const int size = setting.size_or(4096);
  mask.window = mask.causal ? size - 1 : is_bidirectional ? size / 2 : size;
  return mask;
}

bool layer_slides(const Checkpoint& checkpoint, int index, bool has_window) {
  const JsonValue& config = checkpoint.config;
  const Family family = checkpoint.architecture.family;
  if (family == Family::kLlama) return false;
  if (config["layer_types"]) return is_listed_as_sliding(config["layer_types"], index);
  if (family == Family::kGemma3)
    return (index + 1) % config["sliding_window_pattern"].size_or(6) != 0;
  const JsonValue full_layers = config["max_window_layers"];
  return has_window &&
         (family == Family::kMistral || index >= (full_layers ? full_layers.as_integer() : 28));
}

RopeSettings read_llama_rope(const JsonValue& config) {
  const JsonValue parameters =
      config[config["rope_scaling"].is_set() ? "rope_scaling" : "rope_parameters"];
  for (const char* kind : {"full_attention", "sliding_attention"}) {
    if (parameters[kind]) parameters[kind].refuse("this architecture has one RoPE for all layers");
  }
  constexpr std::string_view kTrained = "original_max_position_embeddings";
  return {parameters, read_rope_theta(parameters, config["rope_theta"], 10'000),
          config[kTrained] ? config[kTrained] : parameters[kTrained], parameters["truncate"]};
}

RopeSettings read_gemma_rope(const JsonValue& config, bool slides) {
  const JsonValue by_kind = config["rope_parameters"];
  for (const auto& [kind, value] : by_kind.members()) {
    if (kind != "full_attention" && kind != "sliding_attention") {
      value.refuse("Gemma 3 has parameters for full_attention and for sliding_attention");
    }
  }
  JsonValue parameters = by_kind[slides ? "sliding_attention" : "full_attention"];
  if (const JsonValue older = config["rope_scaling"]; older.is_set() && !slides) {
    if (by_kind) older.refuse("move it into rope_parameters");
    // transformers 4 reads `type` in its place, and transformers 5 does not.
    if (!older["rope_type"]) older["rope_type"].fail("is missing");
    parameters = older;
  }
  const double theta = slides ? read_rope_theta(parameters, config["rope_local_base_freq"], 10'000)
                              : read_rope_theta(parameters, config["rope_theta"], 1'000'000);
  // transformers overlooks `truncate` in a kind of layer's own parameters.
  return {parameters, theta, parameters["original_max_position_embeddings"], {}};
}

void add_masks_and_rope(const Checkpoint& checkpoint, Transformer& transformer) {
  const JsonValue& config = checkpoint.config;
  const auto rope = [&](const RopeSettings& settings) {
    return make_scaled_rope(config, settings, transformer);
  };
  const Rope full =
      rope(is_gemma(checkpoint) ? read_gemma_rope(config, false) : read_llama_rope(config));
  const Rope local = is_gemma(checkpoint) ? rope(read_gemma_rope(config, true)) : full;
  const AttentionMask sliding = read_sliding_mask(checkpoint);
  const bool has_window = sliding.window != kNoWindow;
  for (int index = 0; index < checkpoint.layers(); ++index) {
    const bool slides = layer_slides(checkpoint, index, has_window);
    if (slides && !has_window) {
      config["layer_types"].fail("has sliding layers, but no sliding_window is in use");
    }
    Attention& attention = transformer.layers[index].attention;
    attention.mask = {sliding.causal, slides ? sliding.window : kNoWindow};
    attention.positions = slides ? local : full;
  }
}

}  // namespace

Transformer read_decoder(const Checkpoint& checkpoint, int longest) {
  const auto& [architecture, config, weights] = checkpoint;
  const int width = checkpoint.width();
  Transformer transformer;
  transformer.norm_placement = NormPlacement::kPre;
  Embeddings& embeddings = transformer.embeddings;
  embeddings.words = weights.matrix("embed_tokens.weight", config["vocab_size"].as_size(), width);
  embeddings.max_tokens = std::min(longest, config["max_position_embeddings"].as_size());
  if (is_gemma(checkpoint)) embeddings.scale = static_cast<float>(std::sqrt(width));
  for (int index = 0; index < checkpoint.layers(); ++index) {
    transformer.layers.push_back(read_decoder_layer(checkpoint, index, transformer));
  }
  transformer.final_norm =
      read_rms_norm(checkpoint, std::string(architecture.layer.final_norm), width, transformer);
  add_masks_and_rope(checkpoint, transformer);
  return transformer;
}

}  // namespace stoker
