#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "stoker/backend/cpu/processor.h"
#include "stoker/backend/cuda/cuda_ops.h"
#include "stoker/backend/cuda/transfer.h"
#include "stoker/backend/forward/relative_positions.h"

namespace stoker::cuda {

/// Stands in for a Transfer, to learn how much memory the weights will take.
struct ByteCounter {
  size_t bytes = 0;

  template <class T>
  Rows<T> upload(std::span<const Tensor> parts) {
    int count = 0;
    for (const Tensor& part : parts) count += part.rows;
    bytes += DeviceArena::bytes_for<T>(count, parts.front().columns);
    return {};
  }
};

/// The loader that TransformerWeights<Ops<T>> takes. `Target` is Transfer or ByteCounter.
template <class T, class Target>
class WeightLoader {
 public:
  explicit WeightLoader(Target& target) : target_(target) {}

  typename Ops<T>::Embeddings embeddings(const Transformer& transformer, const Norm& first_norm) {
    const Embeddings& tables = transformer.embeddings;
    if (transformer.image) {
      return {.norm = norm(first_norm),
              .image = *transformer.image,
              .patch_size = tables.patch_size,
              .patches = linear({tables.patches}),
              .patch_positions = matrix<float>(tables.positions)};
    }
    words_ = tables.words;
    device_words_ = matrix<T>(words_);
    return {device_words_, matrix<T>(tables.positions), matrix<T>(tables.types), norm(first_norm),
            tables.scale,  tables.norm.has_value()};
  }

  typename Ops<T>::Attention attention(const Attention& attention) {
    typename Ops<T>::Attention result{{attention.heads, attention.scale, attention.mask.window},
                                      {}};
    result.params.causal = attention.mask.causal;
    result.params.group = attention.heads / attention.kv_heads;
    if (attention.qk_norm) {
      result.query_norm = norm(attention.qk_norm->query);
      result.key_norm = norm(attention.qk_norm->key);
    }
    if (const auto* rope = std::get_if<Rope>(&attention.positions)) {
      result.rope = shared(rope->table);
    } else if (const auto* bias = std::get_if<RelativeBias>(&attention.positions)) {
      const Rows<const float> table = shared(bias->table);
      if (table.data != nullptr)
        result.params.bias = table.columns(bias->reach(), bias->reach() + 1);
    } else if (const auto* relative = std::get_if<RelativeEmbeddings>(&attention.positions)) {
      const int width = attention.query_size();
      result.params.distance_keys = distance_table(*relative, relative->key, width);
      result.params.distance_queries = distance_table(*relative, relative->query, width);
    }
    return result;
  }

  typename Ops<T>::Linear linear(std::initializer_list<Linear> parts) {
    std::vector<Tensor> weights;
    std::vector<float> biases;
    for (const Linear& part : parts) {
      weights.push_back(part.weight);
      biases.resize(biases.size() + part.outputs());
      if (part.bias) part.bias.read_row(0, &biases[biases.size() - part.outputs()]);
    }
    const bool has_bias =
        std::ranges::any_of(parts, [](const Linear& part) { return bool{part.bias}; });
    const Tensor bias = has_bias ? as_tensor(biases, 1) : Tensor{};
    return {target_.template upload<T>(std::span<const Tensor>(weights)), matrix<T>(bias).data,
            matrix<float>(bias).data};
  }

  NormWeights norm(const Norm& norm) {
    return {matrix<float>(norm.weight).data, matrix<float>(norm.bias).data, norm.epsilon,
            norm.kind};
  }

  typename Ops<T>::Mlp mlp(const Mlp& mlp) {
    return {mlp.gate ? linear({*mlp.gate, mlp.up}) : linear({mlp.up}), mlp.gate.has_value(),
            mlp.activation, linear({mlp.down})};
  }

  typename Ops<T>::HeadLinear head_linear(const HeadStep& step) {
    return {matrix<float>(step.linear.weight), matrix<float>(step.linear.bias).data,
            step.activation, step.norm ? std::optional(norm(*step.norm)) : std::nullopt};
  }

  /// After `embeddings`, whose matrix a tied head shares.
  typename Ops<T>::LmHead lm_head(const Linear& head) {
    const auto identity = [](const Tensor& one) {
      return std::tuple(one.data, one.file, one.rows, one.row_scales);
    };
    const bool is_tied = identity(head.weight) == identity(words_);
    return {is_tied ? device_words_ : matrix<T>(head.weight), matrix<float>(head.bias).data};
  }

 private:
  /// Empty for a weight that the model does not have.
  template <class U>
  Rows<const U> matrix(const Tensor& tensor) {
    return tensor ? target_.template upload<U>(std::span(&tensor, 1)) : Rows<U>{};
  }

  /// One copy of a table, however many layers have it.
  Rows<const float> shared(const Tensor& tensor) {
    const auto [entry, is_new] = shared_.try_emplace(tensor.data);
    if (is_new) entry->second = matrix<float>(tensor);
    return entry->second;
  }

  /// As AttentionParams holds it.
  Rows<const T> distance_table(const RelativeEmbeddings& relative,
                               const std::optional<Linear>& linear, int width) {
    const int reach = relative.reach();
    if constexpr (std::is_same_v<Target, ByteCounter>) {
      target_.bytes += DeviceArena::bytes_for<T>(2 * reach + 1, width);
      return {};
    } else {
      const std::vector<float> vectors = project_relative_embeddings(
          cpu::kernels_for(cpu::best_instruction_set()), relative, linear, width);
      return matrix<T>(as_tensor(vectors, 2 * reach + 1)).slice(reach, reach + 1);
    }
  }

  Target& target_;
  std::map<const std::byte*, Rows<const float>> shared_;
  Tensor words_;
  Rows<const T> device_words_;
};

}  // namespace stoker::cuda
