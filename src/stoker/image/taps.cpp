#include "stoker/image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace stoker::image {
namespace {

int radius_of(Filter filter) {
  return filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double filter_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  // Catmull-Rom.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
}

}  // namespace

Taps make_taps(const Axis& axis, Filter filter) {
  const double scale = static_cast<double>(axis.source) / axis.resized;
  const double filter_scale = std::max(scale, 1.0);
  const double inverse_scale = 1 / filter_scale;
  const double radius = radius_of(filter) * filter_scale;
  const int first_kept = (axis.resized - axis.cropped) / 2;

  Taps taps;
  taps.max_taps = std::min(2 * static_cast<int>(std::ceil(radius)) + 1, axis.source);
  taps.sources.resize(axis.cropped);
  taps.weights.resize(static_cast<size_t>(axis.cropped) * taps.max_taps);
  std::vector<double> exact(taps.max_taps);
  for (int kept = 0; kept < axis.cropped; ++kept) {
    // Line i covers [i, i + 1), and its value belongs to the middle of that.
    const double centre = (first_kept + kept + 0.5) * scale;
    const int begin = std::max(static_cast<int>(std::floor(centre - radius + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + radius + 0.5)), axis.source);
    const int count = end - begin;
    double total = 0;
    for (int tap = 0; tap < count; ++tap) {
      total += exact[tap] = filter_at(filter, (begin + tap - centre + 0.5) * inverse_scale);
    }

    const size_t line = axis.is_mirrored ? axis.cropped - 1 - kept : kept;
    taps.sources[line] =
        axis.is_mirrored ? Range{axis.source - end, axis.source - begin} : Range{begin, end};
    for (int tap = 0; tap < count; ++tap) {
      const double weight = exact[tap] / total * (1 << kWeightBits);
      taps.weights[line * taps.max_taps + (axis.is_mirrored ? count - 1 - tap : tap)] =
          static_cast<int32_t>(weight + std::copysign(0.5, weight));
    }
  }
  return taps;
}

}  // namespace stoker::image
