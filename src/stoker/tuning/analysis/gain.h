#pragma once

#include <vector>

#include "stoker/tuning/findings.h"

namespace stoker::tuning {

/// The ratios of two settings' rates, each from neighbouring trials on the same rows. A machine's
/// speed drifts, and a ratio cancels that.
class Ratios {
 public:
  void add(double ratio);
  int count() const { return static_cast<int>(logs_.size()); }

  /// The geometric mean, moved by that many standard errors if there are two ratios or more.
  double mean(double errors = 0) const;

  /// With Student's interval, which is unbounded for a single ratio. It holds only if these ratios
  /// played no part in choosing the settings.
  Gain gain() const;

 private:
  std::vector<double> logs_;
};

/// The upper of the middle two, for an even count. There must be a value.
double median_of(std::vector<double> values);

}  // namespace stoker::tuning
