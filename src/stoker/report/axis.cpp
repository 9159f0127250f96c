#include "stoker/report/axis.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include <fmt/core.h>

#include "stoker/base/sizes.h"

namespace stoker::report {
namespace {

/// As many as have room for their labels on a phone.
constexpr double kMostAxisSteps = 5;

struct AxisUnit {
  double size;
  const char* suffix;
};

/// The least of 1, 2 and 5 times a power of ten that is at least `step`.
double round_step(double step) {
  const double power = std::pow(10, std::floor(std::log10(step)));
  for (const double multiple : {1, 2, 5}) {
    if (multiple * power >= step) return multiple * power;
  }
  return 10 * power;
}

/// Labels are in the last of the rising `units` that `most` holds twice, or else in the first.
Axis make_axis(double most, std::initializer_list<AxisUnit> units, AxisEnd end,
               double least_step = 0) {
  if (most <= 0) most = 1;
  AxisUnit unit = *units.begin();
  for (const AxisUnit& larger : units) {
    if (most >= 2 * larger.size) unit = larger;
  }
  const double step = round_step(std::max(most / kMostAxisSteps, least_step) / unit.size);
  const double steps = most / unit.size / step;
  const int last = static_cast<int>(end == AxisEnd::kRounded ? std::ceil(steps) : steps);

  Axis axis{.end = std::max(most, last * step * unit.size), .ticks = {{0, "0"}}};
  for (int tick = 1; tick <= last; ++tick) {
    axis.ticks.push_back(
        {tick * step * unit.size, fmt::format("{:g}{}", tick * step, unit.suffix)});
  }
  return axis;
}

Axis number_axis(double most, AxisEnd end, double least_step) {
  return make_axis(most, {{1, ""}, {1e3, "k"}, {1e6, "M"}, {1e9, "G"}}, end, least_step);
}

}  // namespace

Axis count_axis(double most, AxisEnd end) { return number_axis(most, end, 1); }

Axis rate_axis(double most) { return number_axis(most, AxisEnd::kRounded, 0); }

Axis byte_axis(double most) {
  return make_axis(most, {{1, " B"}, {kKiB, " KiB"}, {kMiB, " MiB"}, {kGiB, " GiB"}},
                   AxisEnd::kRounded, 1);
}

Axis time_axis(double seconds) {
  return make_axis(seconds, {{1e-3, " ms"}, {1, " s"}, {60, " min"}, {3600, " h"}},
                   AxisEnd::kExact);
}

Axis share_axis() {
  return {.end = 1, .ticks = {{0, "0"}, {0.25, "25%"}, {0.5, "50%"}, {0.75, "75%"}, {1, "100%"}}};
}

}  // namespace stoker::report
