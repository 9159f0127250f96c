#include "stoker/backend/quant/smoothing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stoker {
namespace {

/// Each as a multiple of their mean, plus a floor, so that a channel that happened to be quiet in
/// the calibration is not magnified.
void relate_to_mean(std::vector<double>& values) {
  constexpr double kFloor = 0.1;
  const double mean = std::reduce(values.begin(), values.end()) / std::ssize(values);
  for (double& value : values) value = kFloor + (mean > 0 ? value / mean : 0);
}

}  // namespace

void Moments::add(Rows<const float> x) {
  rows += x.count;
  sums.resize(x.width);
  squares.resize(x.width);
  for (int row = 0; row < x.count; ++row) {
    for (int i = 0; i < x.width; ++i) {
      const double value = std::isfinite(x[row][i]) ? x[row][i] : 0;
      sums[i] += value;
      squares[i] += value * value;
    }
  }
}

void choose_smoothing(const Moments& moments, Rows<const float> weights, float* centres,
                      float* factors) {
  const int width = weights.width;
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
  for (int i = 0; i < width; ++i) {
    factors[i] = static_cast<float>(std::pow(weight_squares[i] / variances[i], 0.25));
  }
}

}  // namespace stoker
