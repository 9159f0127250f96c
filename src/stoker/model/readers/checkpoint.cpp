#include "stoker/model/readers/checkpoint.h"

#include <cmath>
#include <map>

#include <fmt/core.h>

namespace stoker {
namespace {

/// An encoder has as many key-value heads as query heads, and they fill its width.
Attention read_heads(const Checkpoint& checkpoint) {
  const ConfigKeys& keys = checkpoint.architecture.keys;
  const JsonValue& config = checkpoint.config;
  const int width = checkpoint.width();
  const int heads = config[keys.heads].as_size();
  if (width % heads != 0) {
    config[keys.heads].fail(fmt::format("must divide {}, which is {}", keys.hidden_size, width));
  }
  const int head_dim = width / heads;
  if (!keys.head_dim.empty()) refuse_other_size(config[keys.head_dim], head_dim);
  return {.heads = heads,
          .kv_heads = heads,
          .head_dim = head_dim,
          .scale = 1 / std::sqrt(static_cast<float>(head_dim))};
}

TransformerLayer read_layer(const Checkpoint& checkpoint, const LayerShape& shape,
                            const LayerNames& names, int index) {
  const int width = checkpoint.width();
  const auto linear = [&](std::string_view name, int outputs, int inputs, Bias bias) {
    return checkpoint.weights.linear(checkpoint.in_layer(index, name), outputs, inputs, bias);
  };
  const auto norm = [&](std::string_view name) {
    return checkpoint.norm(checkpoint.in_layer(index, name), shape.norm_bias);
  };

  TransformerLayer layer;
  layer.mlp.activation =
      read_activation(checkpoint.config[checkpoint.architecture.keys.activation]);
  Attention& attention = layer.attention = read_heads(checkpoint);
  const int queries = attention.query_size();
  const int keys = attention.kv_size();
  if (names.key.empty()) {
    const Linear all = linear(names.query, attention.qkv_size(), width, shape.projection_bias);
    attention.query = all.slice(0, queries);
    attention.key = all.slice(queries, keys);
    attention.value = all.slice(queries + keys, keys);
  } else {
    attention.query = linear(names.query, queries, width, shape.projection_bias);
    attention.key = linear(names.key, keys, width, shape.projection_bias);
    attention.value = linear(names.value, keys, width, shape.projection_bias);
  }
  attention.output = linear(names.attention_out, width, queries, shape.attention_out_bias);
  if (index > 0 || shape.has_first_attention_norm)
    layer.attention_norm = norm(names.attention_norm);

  const int inner = shape.intermediate_size;
  const Linear up = linear(names.up, (shape.gated ? 2 : 1) * inner, width, shape.mlp_bias);
  if (shape.gated) layer.mlp.gate = up.slice(0, inner);
  layer.mlp.up = up.slice(shape.gated ? inner : 0, inner);
  layer.mlp.down = linear(names.down, width, inner, shape.mlp_bias);
  layer.mlp_norm = norm(names.mlp_norm);
  return layer;
}

}  // namespace

Activation read_activation(const JsonValue& setting, std::string_view otherwise) {
  using enum Activation;
  static const std::map<std::string_view, Activation> kNames = {{"gelu", kGelu},
                                                                {"gelu_python", kGelu},
                                                                {"gelu_new", kGeluTanh},
                                                                {"gelu_fast", kGeluTanh},
                                                                {"gelu_accurate", kGeluTanh},
                                                                {"gelu_pytorch_tanh", kGeluTanh},
                                                                {"gelu_python_tanh", kGeluTanh},
                                                                {"relu", kRelu},
                                                                {"silu", kSilu},
                                                                {"swish", kSilu},
                                                                {"tanh", kTanh}};
  const auto known = kNames.find(setting.string_or(otherwise));
  if (known != kNames.end()) return known->second;
  setting.refuse("gelu, gelu_new, relu, silu and tanh are");
}

void refuse_other_size(const JsonValue& setting, int expected) {
  if (setting && setting.as_size() != expected) {
    setting.refuse(fmt::format("only {} is; try --engine torch", expected));
  }
}

bool is_listed_as_sliding(const JsonValue& layer_types, int index) {
  const std::vector<JsonValue> listed = layer_types.elements();
  if (index >= std::ssize(listed)) layer_types.fail("must name every layer");
  if (listed[index].as_string() == "sliding_attention") return true;
  listed[index].refuse_unless("full_attention");
  return false;
}

float Checkpoint::epsilon() const {
  const ConfigKeys& keys = architecture.keys;
  if (keys.epsilon.empty() || !config[keys.epsilon]) return keys.default_epsilon;
  const double value = config[keys.epsilon].as_number();
  if (value < 0 || value > 1) config[keys.epsilon].fail("must be from 0 to 1");
  return static_cast<float>(value);
}

Bias Checkpoint::bias(std::string_view key, Bias otherwise) const {
  return config[key].bool_or(otherwise == Bias::kPresent) ? Bias::kPresent : Bias::kAbsent;
}

std::string Checkpoint::in_layer(int index, std::string_view name) const {
  return fmt::format("{}{}.{}", architecture.layer.stem, index, name);
}

Norm Checkpoint::norm(const std::string& module, Bias bias) const {
  return weights.layer_norm(module, width(), epsilon(), bias);
}

Tensor Checkpoint::embedding_table(std::string_view name, int rows) const {
  return weights.matrix(fmt::format("embeddings.{}_embeddings.weight", name), rows, width());
}

Transformer Checkpoint::read_layers(const LayerShape& shape, const LayerNames& names) const {
  Transformer transformer;
  transformer.norm_placement = shape.norm_placement;
  for (int index = 0; index < layers(); ++index) {
    transformer.layers.push_back(read_layer(*this, shape, names, index));
  }
  if (!names.final_norm.empty()) {
    transformer.final_norm = norm(std::string(names.final_norm), shape.norm_bias);
  }
  return transformer;
}

}  // namespace stoker
