#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "stoker/image/decoder.h"
#include "stoker/image/png_stream.h"

namespace stoker::image {

/// The colour of each index of a palette, or of each gray.
using Palette = std::array<Pixel, 256>;

/// Undoes the filters of a PNG that has 8 bits a sample and is not interlaced. libpng does that a
/// byte at a time, which takes longer than inflating.
class PngRows final : public RowReader {
 public:
  /// Only the first `needed_width` pixels of each row are made. `palette` is for one channel.
  PngRows(InflatedPng filtered, int width, int channels, int needed_width, const Palette& palette);

  /// A null `row` is passed over. Throws BadImage for an unknown filter.
  void read(Pixel* row) override;

 private:
  InflatedPng filtered_;
  const uint8_t* next_;
  int width_;
  int channels_;
  Palette palette_;
  std::vector<Pixel> samples_;  ///< Of the last row. Bytes past a pixel's channels mean nothing.
};

}  // namespace stoker::image
