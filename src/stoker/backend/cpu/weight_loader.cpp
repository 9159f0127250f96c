#include "stoker/backend/cpu/weight_loader.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "stoker/backend/forward/relative_positions.h"

namespace stoker::cpu {
namespace {

/// Adds its inputs to `moments` until the calibration is complete.
class ObservedMatmul : public Matmul {
 public:
  ObservedMatmul(Ops::Linear matmul, const Calibration& calibration, Moments& moments)
      : matmul_(std::move(matmul)), calibration_(calibration), moments_(moments) {}

  void load(Rows<const float> x, Operand& operand) const override {
    matmul_->load(x, operand);
    if (calibration_.tokens == 0) moments_.add(x);
  }

  void multiply(Operand& x, Activation activation, Merge merge, Rows<float> out) const override {
    matmul_->multiply(x, activation, merge, out);
  }

 private:
  Ops::Linear matmul_;
  const Calibration& calibration_;
  Moments& moments_;
};

int total_outputs(std::initializer_list<Linear> parts) {
  int total = 0;
  for (const Linear& part : parts) total += part.outputs();
  return total;
}

}  // namespace

Ops::Embeddings WeightLoader::embeddings(const Transformer& transformer, const Norm& first_norm) {
  const Embeddings& tables = transformer.embeddings;
  if (!transformer.image) return {tables, norm(first_norm)};
  return {tables, norm(first_norm), linear({tables.patches}), *transformer.image};
}

Ops::Attention WeightLoader::attention(const Attention& attention) {
  Ops::Attention result{{attention.heads, attention.scale, attention.mask.window}, {}};
  result.params.causal = attention.mask.causal;
  result.params.group = attention.heads / attention.kv_heads;
  if (attention.qk_norm) {
    result.query_norm = norm(attention.qk_norm->query);
    result.key_norm = norm(attention.qk_norm->key);
  }
  if (const auto* rope = std::get_if<Rope>(&attention.positions)) {
    result.rope = *rope;
  } else if (const auto* bias = std::get_if<RelativeBias>(&attention.positions)) {
    result.params.bias = bias_table(*bias);
  } else if (const auto* relative = std::get_if<RelativeEmbeddings>(&attention.positions)) {
    const int width = attention.query_size();
    result.params.distance_keys = distance_table(*relative, relative->key, width);
    result.params.distance_queries = distance_table(*relative, relative->query, width);
  }
  return result;
}

Rows<const float> WeightLoader::bias_table(const RelativeBias& bias) {
  Rows<float>& table = bias_tables_[bias.table.data];
  if (table.data == nullptr) {
    table = arena_.rows<float>(bias.table.rows, bias.table.columns);
    for (int head = 0; head < table.count; ++head) bias.table.read_row(head, table[head]);
  }
  return table.columns(bias.reach(), bias.reach() + 1);
}

Rows<const float> WeightLoader::distance_table(const RelativeEmbeddings& relative,
                                               const std::optional<Linear>& linear, int width) {
  const std::vector<float> vectors = project_relative_embeddings(kernels_, relative, linear, width);
  const int reach = relative.reach();
  const Rows<float> table = arena_.rows<float>(width, 2 * reach + 1);
  const float* next = vectors.data();
  for (int column = 0; column < table.width; ++column) {
    for (int row = 0; row < table.count; ++row) table[row][column] = *next++;
  }
  return table.columns(reach, reach + 1);
}

WeightLoader::Input WeightLoader::next_input(Rows<const float> weights) {
  if (calibration_ == nullptr) return {precision_};
  if (precision_ != Precision::kInt8) return {precision_, {}, &calibration_->inputs.emplace_back()};
  const Moments& moments = calibration_->inputs.at(inputs_loaded_++);
  // What runs once a sequence costs little, and its errors are not averaged out.
  if (moments.rows < calibration_->tokens) return {Precision::kInt16};
  const Rows<float> smoothing = arena_.rows<float>(2, weights.width);
  choose_smoothing(moments, weights, smoothing[0], smoothing[1]);
  return {precision_, {smoothing[0], smoothing[1]}};
}

Ops::Linear WeightLoader::matmul(const Input& input, Rows<const float> weights, const float* bias) {
  Ops::Linear made = make_matmul(kernels_, input.precision, weights, bias, arena_, input.smoothing);
  if (input.moments == nullptr) return made;
  return std::make_unique<ObservedMatmul>(std::move(made), *calibration_, *input.moments);
}

Ops::Linear WeightLoader::linear(std::initializer_list<Linear> parts) {
  const Rows<const float> weights = stack_weights(parts, weights_);
  return matmul(next_input(weights), weights, stack_biases(parts));
}

Ops::Norm WeightLoader::norm(const Norm& norm) {
  const int width = norm.weight.columns;
  return {copy_vector(norm.weight, width), copy_vector(norm.bias, width), norm.epsilon, norm.kind};
}

Ops::Mlp WeightLoader::mlp(const Mlp& mlp) {
  const auto& [gate, up, down, activation] = mlp;
  const Rows<const float> down_weights = stack_weights({down}, down_weights_);
  const float* down_bias = stack_biases({down});
  const float* no_bias = arena_.rows<float>(1, down.outputs()).data;

  // The first slice's weights speak for all that share its input.
  std::optional<Input> shared;
  const auto load_up = [&](const Linear& part) {
    const Rows<const float> weights = stack_weights({part}, weights_);
    if (!shared) shared = next_input(weights);
    return matmul(*shared, weights, stack_biases({part}));
  };

  Ops::Mlp result{{}, activation};
  for (int first = 0; first < up.outputs(); first += kSliceColumns) {
    const int columns = std::min(kSliceColumns, up.outputs() - first);
    const Rows<const float> down_slice = down_weights.columns(first, columns);
    result.slices.push_back({
        gate ? load_up(up.slice(first, columns)) : nullptr,
        load_up(gate.value_or(up).slice(first, columns)),
        matmul(next_input(down_slice), down_slice, first == 0 ? down_bias : no_bias),
        columns,
    });
  }
  return result;
}

Ops::HeadLinear WeightLoader::head_linear(const HeadStep& step) {
  return {make_matmul(kernels_, Precision::kFp32, stack_weights({step.linear}, weights_),
                      stack_biases({step.linear}), arena_),
          step.activation, step.norm ? std::optional(norm(*step.norm)) : std::nullopt};
}

Ops::LmHead WeightLoader::lm_head(const Linear& head) {
  const Precision precision = precision_ == Precision::kFp32 ? precision_ : Precision::kInt16;
  Ops::LmHead slices;
  for (int first = 0; first < head.outputs(); first += kSliceColumns) {
    const Linear slice = head.slice(first, std::min(kSliceColumns, head.outputs() - first));
    slices.push_back(matmul({precision}, stack_weights({slice}, weights_), stack_biases({slice})));
  }
  return slices;
}

Rows<const float> WeightLoader::stack_weights(std::initializer_list<Linear> parts,
                                              std::vector<float>& buffer) {
  const int inputs = parts.begin()->inputs();
  const int outputs = total_outputs(parts);
  buffer.resize(std::max(buffer.size(), static_cast<size_t>(outputs) * inputs + kLineWords));
  const Rows<float> stacked{buffer.data(), outputs, inputs, inputs};
  int next = 0;
  for (const Linear& part : parts) {
    part.weight.read_rows(0, part.outputs(), stacked[next]);
    next += part.outputs();
  }
  return stacked;
}

const float* WeightLoader::stack_biases(std::initializer_list<Linear> parts) {
  float* stacked = arena_.rows<float>(1, total_outputs(parts)).data;
  float* next = stacked;
  for (const Linear& part : parts) {
    if (part.bias) part.bias.read_row(0, next);
    next += part.outputs();
  }
  return stacked;
}

const float* WeightLoader::copy_vector(const Tensor& vector, int size) {
  float* copy = arena_.rows<float>(1, size).data;
  if (vector) vector.read_row(0, copy);
  return copy;
}

}  // namespace stoker::cpu
