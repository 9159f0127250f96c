#include "stoker/tuning/analysis/gain.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace stoker::tuning {
namespace {

/// Student's t at 99.5%, from one degree of freedom on. Later ones are a little smaller still.
constexpr std::array kStudentT = {63.657, 9.925, 5.841, 4.604, 4.032, 3.707,
                                  3.499,  3.355, 3.250, 3.169, 3.106};

/// For a trial that was cut short before its first row.
constexpr double kLeastRatio = 1e-3;

}  // namespace

void Ratios::add(double ratio) { logs_.push_back(std::log(std::max(ratio, kLeastRatio))); }

double Ratios::mean(double errors) const {
  if (logs_.empty()) return 1;
  const double centre = std::reduce(logs_.begin(), logs_.end()) / count();
  if (count() == 1) return std::exp(centre);
  double squares = 0;
  for (const double value : logs_) squares += (value - centre) * (value - centre);
  return std::exp(centre + errors * std::sqrt(squares / (count() - 1) / count()));
}

Gain Ratios::gain() const {
  if (count() < 2) return {mean(), 0, std::numeric_limits<double>::infinity(), count()};
  const double t = kStudentT[std::min(logs_.size() - 2, kStudentT.size() - 1)];
  return {mean(), mean(-t), mean(t), count()};
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace stoker::tuning
