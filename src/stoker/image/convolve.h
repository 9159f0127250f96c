#pragma once

#include <cstddef>

#include "stoker/image/taps.h"

namespace stoker::image {

/// Lines are convolved this many pixels at a time, which is the widest vector.
inline constexpr int kPixelsPerVector = 16;

/// Lines of pixels in memory: line i starts at `pixels[(i & mask) * stride]`, so that a mask can
/// make a ring of them.
struct Lines {
  const Pixel* pixels = nullptr;
  size_t stride = 0;
  int mask = -1;
  int length = 0;  ///< A multiple of kPixelsPerVector.
};

/// Writes the lines `wanted` of those that `taps` makes of `source`, one after another. Alpha is
/// dropped.
using Convolve = void (*)(const Lines& source, const Taps& taps, Range wanted, Pixel* out);

/// The version for the best instruction set that the CPU has, up to `limit`.
Convolve convolve_for(InstructionSet limit);

}  // namespace stoker::image
