#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <vector>

#include "stoker/backend/cpu/cpu_ops.h"
#include "stoker/backend/quant/smoothing.h"

namespace stoker::cpu {

/// Copies a transformer's weights into an arena, in the form that Ops computes with.
class WeightLoader {
 public:
  /// kInt8 is smoothed by `calibration`, which the same transformer in another precision has
  /// filled.
  WeightLoader(const Kernels& kernels, Precision precision, Calibration* calibration, Arena& arena)
      : kernels_(kernels), precision_(precision), calibration_(calibration), arena_(arena) {}

  Ops::Embeddings embeddings(const Transformer& transformer, const Norm& first_norm);
  Ops::Attention attention(const Attention& attention);
  Ops::Linear linear(std::initializer_list<Linear> parts);
  Ops::Norm norm(const Norm& norm);
  Ops::Mlp mlp(const Mlp& mlp);

  /// In fp32 at every precision: a head runs once a sequence, and its errors are not averaged out.
  Ops::HeadLinear head_linear(const HeadStep& step);

  /// In int16 unless the precision is fp32: bf16 is too coarse for logits.
  Ops::LmHead lm_head(const Linear& head);

 private:
  /// What the matmuls that read one input have in common.
  struct Input {
    Precision precision;
    Smoothing smoothing = {};
    Moments* moments = nullptr;  ///< To be filled.
  };
  Input next_input(Rows<const float> weights);
  Ops::Linear matmul(const Input& input, Rows<const float> weights, const float* bias);

  /// The parts' weights as floats, one below the other, valid until `buffer` is used again.
  static Rows<const float> stack_weights(std::initializer_list<Linear> parts,
                                         std::vector<float>& buffer);
  const float* stack_biases(std::initializer_list<Linear> parts);

  /// Zeros if it is absent.
  const float* copy_vector(const Tensor& vector, int size);

  /// These are as AttentionParams holds them.
  Rows<const float> bias_table(const RelativeBias& bias);
  Rows<const float> distance_table(const RelativeEmbeddings& relative,
                                   const std::optional<Linear>& linear, int width);

  const Kernels& kernels_;
  Precision precision_;
  Calibration* calibration_;
  size_t inputs_loaded_ = 0;
  Arena& arena_;
  std::vector<float> weights_;
  std::vector<float> down_weights_;
  std::map<const std::byte*, Rows<float>> bias_tables_;  ///< One copy, however many layers have it.
};

}  // namespace stoker::cpu
