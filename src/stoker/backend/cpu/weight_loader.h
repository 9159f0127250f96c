#pragma once

#include <initializer_list>
#include <vector>

#include "stoker/backend/cpu/cpu_ops.h"
#include "stoker/backend/quant/smoothing.h"

namespace stoker::cpu {

/// Copies a network's weights into an arena, in the form that Ops computes with.
class WeightLoader {
 public:
  /// kInt8 is smoothed by `survey`, which the same network in another precision has filled.
  WeightLoader(const Kernels& kernels, Precision precision, Survey* survey, Arena& arena)
      : kernels_(kernels), precision_(precision), survey_(survey), arena_(arena) {}

  Ops::Embeddings embeddings(const Network& network);
  Ops::Attention attention(const Network& network, const EncoderLayer& layer);
  Ops::Linear linear(std::initializer_list<Linear> parts);
  Ops::Norm norm(const LayerNorm& norm);
  Ops::FeedForward feed_forward(const EncoderLayer& layer, Activation activation);

  /// In fp32 at every precision: a head runs once a sequence, and its errors are not averaged out.
  Ops::HeadLinear head_linear(const HeadStep& step);

 private:
  /// What the products that read one input have in common.
  struct Input {
    Precision precision;
    Smoothing smoothing = {};
    Moments* moments = nullptr;  ///< To be filled.
  };
  Input next_input(Rows<const float> weights);
  Ops::Linear product(const Input& input, Rows<const float> weights, const float* bias);

  /// The parts' weights as floats, one below the other, valid until `buffer` is used again.
  static Rows<const float> stack_weights(std::initializer_list<Linear> parts,
                                         std::vector<float>& buffer);
  const float* stack_biases(std::initializer_list<Linear> parts);

  /// Zeros if it is absent.
  const float* copy_vector(const Tensor& vector, int size);

  /// These are as ScoreRule holds them.
  Rows<const float> copy_bias(const RelativeBias& bias, int heads);
  Rows<const float> distance_table(const DistanceVectors& distances, const Linear& linear);

  const Kernels& kernels_;
  Precision precision_;
  Survey* survey_;
  size_t inputs_loaded_ = 0;
  Arena& arena_;
  std::vector<float> weights_;
  std::vector<float> down_weights_;
  Rows<const float> bias_;  ///< One for all layers.
};

}  // namespace stoker::cpu
