#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <type_traits>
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

  typename Ops<T>::Embeddings embeddings(const Transformer& transformer) {
    const Embeddings& tables = transformer.embeddings;
    if (transformer.image) {
      return {.norm = norm(tables.norm),
              .image = *transformer.image,
              .patch_size = tables.patch_size,
              .patches = linear({tables.patches}),
              .patch_positions = matrix<float>(tables.positions)};
    }
    return {matrix<T>(tables.words), matrix<T>(tables.positions), matrix<T>(tables.types),
            norm(tables.norm)};
  }

  typename Ops<T>::Attention attention(const Transformer& transformer,
                                       const TransformerLayer& layer) {
    const RelativeBias& bias = transformer.relative_bias;
    Rows<const float> table = shared(as_tensor(bias.table, transformer.heads));
    if (table.data != nullptr) table = table.columns(bias.reach, bias.reach + 1);
    return {{transformer.heads, transformer.score_scale(), layer.window, table,
             distance_table(transformer.distances, layer.distance_key),
             distance_table(transformer.distances, layer.distance_query)},
            shared(layer.rope)};
  }

  typename Ops<T>::Linear linear(std::initializer_list<Linear> parts) {
    std::vector<Tensor> weights;
    std::vector<float> biases;
    for (const Linear& part : parts) {
      weights.push_back(part.weight);
      biases.resize(biases.size() + part.outputs());
      if (part.bias) part.bias.read_row(0, &biases[biases.size() - part.outputs()]);
    }
    const Tensor bias = as_tensor(biases, 1);
    return {target_.template upload<T>(std::span<const Tensor>(weights)), matrix<T>(bias).data,
            matrix<float>(bias).data};
  }

  NormWeights norm(const LayerNorm& norm) {
    if (!norm.scale) return {};
    const std::vector<float> zeros(norm.scale.columns);
    return {matrix<float>(norm.scale).data,
            matrix<float>(norm.shift ? norm.shift : as_tensor(zeros, 1)).data, norm.epsilon};
  }

  typename Ops<T>::Mlp mlp(const TransformerLayer& layer, Activation activation) {
    const bool gated = static_cast<bool>(layer.gate.weight);
    return {gated ? linear({layer.up, layer.gate}) : linear({layer.up}), gated, activation,
            linear({layer.down})};
  }

  typename Ops<T>::HeadLinear head_linear(const HeadStep& step) {
    return {matrix<float>(step.linear.weight), matrix<float>(step.linear.bias).data,
            step.activation, norm(step.norm)};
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
  Rows<const T> distance_table(const RelativeEmbeddings& distances, const Linear& linear) {
    if (!distances.table) return {};
    const int reach = distances.reach();
    if constexpr (std::is_same_v<Target, ByteCounter>) {
      target_.bytes += DeviceArena::bytes_for<T>(2 * reach + 1, distances.table.columns);
      return {};
    } else {
      const std::vector<float> vectors = project_relative_embeddings(
          cpu::kernels_for(cpu::best_instruction_set()), distances, linear);
      return matrix<T>(as_tensor(vectors, 2 * reach + 1)).slice(reach, reach + 1);
    }
  }

  Target& target_;
  std::map<const std::byte*, Rows<const float>> shared_;
};

}  // namespace stoker::cuda
