#pragma once

#include <cstdint>
#include <vector>

#include "stoker/image/decoder.h"

namespace stoker::image {

/// The fraction bits of a weight. With Pillow's number of them, the sums are Pillow's to the bit.
inline constexpr int kWeightBits = 22;

/// One axis of an image, and what becomes of it.
struct Axis {
  int source = 0;            ///< Its length.
  int resized = 0;           ///< The length that it is resized to,
  int cropped = 0;           ///< and the length of the middle part of that which is kept.
  bool is_mirrored = false;  ///< Whether it is stored from its far end.
};

/// Each kept line as a weighted sum of source lines. Both are counted in the order of storage.
struct Taps {
  std::vector<Range> sources;    ///< One for each kept line. Neither end ever moves back.
  int max_taps = 0;              ///< No range is longer.
  std::vector<int32_t> weights;  ///< [kept lines, max_taps]

  int lines() const { return static_cast<int>(sources.size()); }
  Range span() const { return {sources.front().begin, sources.back().end}; }
};

/// When shrinking, the filter is widened to cover every source line, so that nothing aliases.
Taps make_taps(const Axis& axis, Filter filter);

}  // namespace stoker::image
