#pragma once

// The two passes of a resize. Each takes rows as it needs them and holds only a few, so a large
// image is never in memory as a whole.

#include <memory>

#include "stoker/image/convolve.h"

namespace stoker::image {

/// The pixels that a buffer for a row of this width must have room for.
int padded_width(int width);

/// Resizes each of the next `height` rows of `source`, which are `width` wide.
std::unique_ptr<RowReader> resize_horizontally(RowReader& source, int width, int height,
                                               const Taps& taps, Convolve convolve);

/// Resizes the `columns` of rows that are `width` wide. `source` begins with `taps.span()`.
std::unique_ptr<RowReader> resize_vertically(RowReader& source, int width, Range columns,
                                             const Taps& taps, Convolve convolve);

}  // namespace stoker::image
