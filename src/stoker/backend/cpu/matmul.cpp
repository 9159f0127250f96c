#include "stoker/backend/cpu/matmul.h"

#include <algorithm>
#include <numeric>

#include "stoker/base/arithmetic.h"
#include "stoker/base/x86.h"

namespace stoker::cpu {
namespace {

/// A matmul on our own kernels.
class PanelMatmul : public Matmul {
 public:
  PanelMatmul(const MatmulKernels& format, Rows<const float> weights, const float* bias,
              const Smoothing& smoothing, Arena& arena)
      : format_(format), smoothing_(smoothing) {
    const int panel_columns = format.panel_columns;
    const int lines = ceil_div(weights.width, kLineWords * format.values_per_word);
    const size_t depth = static_cast<size_t>(lines) * kLineWords;
    const int columns = round_up(weights.count, panel_columns);
    bias_ = arena.rows<float>(1, columns).data;
    auto* scales = arena.allocate<float>(columns);
    auto* terms = arena.allocate<int32_t>(columns);
    auto* words = arena.allocate<uint32_t>(columns * depth);

    std::vector<uint32_t> encoded(depth);
    std::vector<float> scaled(weights.width + kLineWords);
    for (int output = 0; output < weights.count; ++output) {
      const float* row = weights[output];
      bias_[output] = bias[output];
      if (smoothing.factors != nullptr) {
        bias_[output] += std::transform_reduce(row, row + weights.width, smoothing.centres, 0.0F);
        std::transform(row, row + weights.width, smoothing.factors, scaled.begin(), std::divides());
        row = scaled.data();
      }
      const Quantization quantization = format.quantize_weights(row, weights.width, encoded.data());
      scales[output] = quantization.scale;
      terms[output] = quantization.term;
      const int column = output % panel_columns;
      uint32_t* panel = words + (output - column) * depth;
      for (size_t k = 0; k < depth; ++k) panel[k * panel_columns + column] = encoded[k];
    }
    weights_ = {words, scales, terms, lines};
  }

  void load(Rows<const float> x, Operand& operand) const override {
    format_.pack_inputs(x, smoothing_, operand.words, operand.quantizations);
    operand.rows = x.count;
  }

  void multiply(Operand& x, Activation activation, Merge merge, Rows<float> out) const override {
    format_.multiply({x.words, x.quantizations, x.rows}, weights_, {bias_, activation, merge}, out);
  }

 private:
  const MatmulKernels& format_;
  Smoothing smoothing_;
  PackedWeights weights_;
  float* bias_;
};

}  // namespace

std::unique_ptr<const Matmul> make_matmul(const Kernels& kernels, Precision precision,
                                          Rows<const float> weights, const float* bias,
                                          Arena& arena, const Smoothing& smoothing) {
#if STOKER_X86
  if (precision == Precision::kBf16) return make_onednn_matmul(kernels, weights, bias, arena);
#endif
  const MatmulKernels& integers = precision == Precision::kInt8 ? kernels.int8 : kernels.int16;
  return std::make_unique<PanelMatmul>(precision == Precision::kFp32 ? kernels.fp32 : integers,
                                       weights, bias, smoothing, arena);
}

}  // namespace stoker::cpu
