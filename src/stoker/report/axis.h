#pragma once

#include <string>
#include <vector>

namespace stoker::report {

/// A scale from 0 to `end`, with a few labels at round values.
struct Axis {
  struct Tick {
    double value = 0;
    std::string label;
  };

  double end = 1;
  std::vector<Tick> ticks;

  double percent_at(double value) const { return 100 * value / end; }
};

/// Whether an axis ends at the greatest value, or at the first label from there on.
enum class AxisEnd { kExact, kRounded };

Axis count_axis(double most, AxisEnd end);  ///< Labels are whole numbers.
Axis rate_axis(double most);
Axis byte_axis(double most);
Axis time_axis(double seconds);
Axis share_axis();  ///< From 0 to 1.

}  // namespace stoker::report
