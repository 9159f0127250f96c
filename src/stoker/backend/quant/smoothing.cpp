#include "stoker/backend/quant/smoothing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace stoker::cpu {
namespace {

class ObservedMatmul : public Matmul {
 public:
  ObservedMatmul(std::unique_ptr<const Matmul> matmul, const Calibration& calibration,
                 Moments& moments)
      : matmul_(std::move(matmul)), calibration_(calibration), moments_(moments) {}

  void load(Rows<const float> x, Operand& operand) const override {
    matmul_->load(x, operand);
    if (calibration_.tokens > 0) return;
    moments_.rows += x.count;
    moments_.sums.resize(x.width);
    moments_.squares.resize(x.width);
    for (int row = 0; row < x.count; ++row) {
      for (int i = 0; i < x.width; ++i) {
        const double value = std::isfinite(x[row][i]) ? x[row][i] : 0;
        moments_.sums[i] += value;
        moments_.squares[i] += value * value;
      }
    }
  }

  void multiply(Operand& x, Activation activation, bool adds_to_output,
                Rows<float> out) const override {
    matmul_->multiply(x, activation, adds_to_output, out);
  }

 private:
  std::unique_ptr<const Matmul> matmul_;
  const Calibration& calibration_;
  Moments& moments_;
};

/// Each as a multiple of their mean, plus a floor, so that a channel that happened to be quiet in
/// the calibration is not magnified.
void relate_to_mean(std::vector<double>& values) {
  constexpr double kFloor = 0.1;
  const double mean = std::reduce(values.begin(), values.end()) / std::ssize(values);
  for (double& value : values) value = kFloor + (mean > 0 ? value / mean : 0);
}

}  // namespace

std::unique_ptr<const Matmul> observed(std::unique_ptr<const Matmul> matmul,
                                       const Calibration& calibration, Moments& moments) {
  return std::make_unique<ObservedMatmul>(std::move(matmul), calibration, moments);
}

Smoothing choose_smoothing(const Moments& moments, Rows<const float> weights, Arena& arena) {
  const int width = weights.width;
  float* centres = arena.rows<float>(1, width).data;
  std::vector<double> variances(width);
  for (int i = 0; i < width; ++i) {
    const double mean = moments.sums[i] / moments.rows;
    centres[i] = static_cast<float>(mean);
    variances[i] = std::max(moments.squares[i] / moments.rows - mean * mean, 0.0);
  }
  std::vector<double> weight_squares(width);
  for (int output = 0; output < weights.count; ++output) {
    for (int i = 0; i < width; ++i) weight_squares[i] += weights[output][i] * weights[output][i];
  }

  // The rounding error is least where a channel is as large among the inputs as among the weights.
  relate_to_mean(variances);
  relate_to_mean(weight_squares);
  float* factors = arena.rows<float>(1, width).data;
  for (int i = 0; i < width; ++i) {
    factors[i] = static_cast<float>(std::pow(weight_squares[i] / variances[i], 0.25));
  }
  return {centres, factors};
}

}  // namespace stoker::cpu
