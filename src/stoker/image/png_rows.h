#pragma once

// The fast path for the usual PNG, with 8 bits a sample and no interlacing: libdeflate inflates it
// and this unfilters it. libpng still parses the header, and decodes every other or damaged file.
//
// With libpng 1.6.39 and zlib 1.2.13 alone, decoding and resizing to 224 x 224 takes 2.2 to 2.3
// times the instructions for photographs and 2.3 to 2.6 times for screenshots and plots (callgrind;
// a 640 x 427 photograph takes 50 million against 23). Inflating and unfiltering each account for
// about half of the difference.

#include <array>
#include <cstdint>
#include <vector>

#include "stoker/image/decoder.h"
#include "stoker/image/png_stream.h"

namespace stoker::image {

/// The colour of each index of a palette, or of each gray.
using Palette = std::array<Pixel, 256>;

/// Undoes the row filters a pixel at a time, where libpng goes a byte at a time.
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
