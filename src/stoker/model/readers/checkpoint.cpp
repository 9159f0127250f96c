#include "stoker/model/readers/checkpoint.h"

#include <array>
#include <utility>

#include <fmt/core.h>

namespace stoker {
namespace {

float read_epsilon(const ConfigKeys& keys, const JsonValue& config) {
  if (keys.epsilon.empty() || !config[keys.epsilon]) return keys.default_epsilon;
  const double epsilon = config[keys.epsilon].as_number();
  if (epsilon < 0 || epsilon > 1) config[keys.epsilon].fail("must be from 0 to 1");
  return static_cast<float>(epsilon);
}

TransformerLayer read_layer(const Checkpoint& checkpoint, const LayerShape& shape,
                            const LayerNames& names, int index) {
  const int width = checkpoint.width();
  const auto linear = [&](std::string_view name, int outputs, int inputs, Bias bias) {
    return checkpoint.weights.linear(checkpoint.in_layer(index, name), outputs, inputs, bias);
  };

  TransformerLayer layer;
  if (names.key.empty()) {
    const Linear all = linear(names.query, 3 * width, width, shape.projection_bias);
    layer.query = all.slice(0, width);
    layer.key = all.slice(width, width);
    layer.value = all.slice(2 * width, width);
  } else {
    layer.query = linear(names.query, width, width, shape.projection_bias);
    layer.key = linear(names.key, width, width, shape.projection_bias);
    layer.value = linear(names.value, width, width, shape.projection_bias);
  }
  layer.attention_out = linear(names.attention_out, width, width, shape.attention_out_bias);
  layer.attention_norm =
      checkpoint.norm(checkpoint.in_layer(index, names.attention_norm), shape.norm_bias);

  const int inner = shape.intermediate_size;
  const Linear up = linear(names.up, (shape.gated ? 2 : 1) * inner, width, shape.mlp_bias);
  layer.up = up.slice(0, inner);
  if (shape.gated) layer.gate = up.slice(inner, inner);
  layer.down = linear(names.down, width, inner, shape.mlp_bias);

  const int owner = names.final_norm.empty() ? index : index + 1;
  layer.output_norm =
      checkpoint.norm(owner < checkpoint.layers() ? checkpoint.in_layer(owner, names.output_norm)
                                                  : std::string(names.final_norm),
                      shape.norm_bias);
  return layer;
}

}  // namespace

Activation read_activation(const JsonValue& setting) {
  using enum Activation;
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, Activation>>({
      {"gelu", kGelu},
      {"gelu_python", kGelu},
      {"gelu_new", kGeluTanh},
      {"gelu_fast", kGeluTanh},
      {"gelu_accurate", kGeluTanh},
      {"gelu_pytorch_tanh", kGeluTanh},
      {"gelu_python_tanh", kGeluTanh},
      {"relu", kRelu},
      {"silu", kSilu},
      {"swish", kSilu},
      {"tanh", kTanh},
  });
  const std::string name = setting.string_or("gelu");
  for (const auto& [known, activation] : kNames) {
    if (name == known) return activation;
  }
  setting.refuse("gelu, gelu_new, relu, silu and tanh are");
}

void refuse_other_size(const JsonValue& setting, int expected) {
  if (setting && setting.as_size() != expected) {
    setting.refuse(fmt::format("only {} is; try --engine torch", expected));
  }
}

Bias Checkpoint::bias(std::string_view key, Bias otherwise) const {
  return config[key].bool_or(otherwise == Bias::kPresent) ? Bias::kPresent : Bias::kAbsent;
}

std::string Checkpoint::in_layer(int index, std::string_view name) const {
  return fmt::format("{}{}.{}", architecture.layer.stem, index, name);
}

LayerNorm Checkpoint::norm(const std::string& module, Bias bias) const {
  return weights.layer_norm(module, width(), read_epsilon(architecture.keys, config), bias);
}

Tensor Checkpoint::embedding_table(std::string_view name, int rows) const {
  return weights.matrix(fmt::format("embeddings.{}_embeddings.weight", name), rows, width());
}

Transformer Checkpoint::read_layers(const LayerShape& shape, const LayerNames& names) const {
  const ConfigKeys& keys = architecture.keys;
  Transformer transformer;
  transformer.pre_norm = !names.final_norm.empty();
  transformer.activation = read_activation(config[keys.activation]);
  transformer.heads = config[keys.heads].as_size();
  if (width() % transformer.heads != 0) {
    config[keys.heads].fail(fmt::format("must divide {}, which is {}", keys.hidden_size, width()));
  }
  if (!keys.head_dim.empty()) refuse_other_size(config[keys.head_dim], width() / transformer.heads);
  for (int index = 0; index < layers(); ++index) {
    transformer.layers.push_back(read_layer(*this, shape, names, index));
  }
  return transformer;
}

}  // namespace stoker
