#include "stoker/image/png_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

namespace stoker::image {
namespace {

// Each pixel depends on the one before it, so a vector holds the samples of only one.
using SampleBytes = uint8_t __attribute__((vector_size(16)));
using SampleWords = int16_t __attribute__((vector_size(16)));
using PixelQuad = Pixel __attribute__((vector_size(16)));

SampleWords widened(Pixel pixel) {
  return std::bit_cast<SampleWords>(
      __builtin_shufflevector(std::bit_cast<SampleBytes>(PixelQuad{pixel}), SampleBytes{}, 0, 16, 1,
                              17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
}

Pixel narrowed(SampleWords samples) {
  using Half = uint8_t __attribute__((vector_size(8)));
  return static_cast<Pixel>(std::bit_cast<uint64_t>(__builtin_convertvector(samples, Half)));
}

/// The neighbour nearest to left + above - corner, with the standard's order for ties.
SampleWords paeth(SampleWords left, SampleWords above, SampleWords corner) {
  const SampleWords threshold = 3 * corner - above - left;
  const SampleWords low = left < above ? left : above;
  const SampleWords high = left > above ? left : above;
  return threshold > low ? (high > threshold ? corner : low) : high;
}

/// `row` holds the row above, and is replaced.
template <class Predict>
void unfilter(const uint8_t* filtered, int channels, std::span<Pixel> row, Predict predict) {
  SampleWords left{};
  SampleWords corner{};
  for (Pixel& pixel : row) {
    Pixel difference = 0;
    std::memcpy(&difference, filtered, sizeof(difference));
    filtered += channels;
    const SampleWords above = widened(pixel);
    left = std::bit_cast<SampleWords>(std::bit_cast<SampleBytes>(predict(left, above, corner)) +
                                      std::bit_cast<SampleBytes>(widened(difference)));
    corner = above;
    pixel = narrowed(left);
  }
}

}  // namespace

PngRows::PngRows(InflatedPng filtered, int width, int channels, int needed_width,
                 const Palette& palette)
    : filtered_(std::move(filtered)),
      next_(filtered_.get()),
      width_(width),
      channels_(channels),
      palette_(palette),
      samples_(needed_width) {}

void PngRows::read(Pixel* row) {
  const uint8_t* filter = std::exchange(next_, next_ + 1 + ptrdiff_t{width_} * channels_);
  const auto undo = [&](auto predict) { unfilter(filter + 1, channels_, samples_, predict); };
  using Words = SampleWords;
  switch (*filter) {
    case 0:
      undo([](Words, Words, Words) { return Words{}; });
      break;
    case 1:
      undo([](Words left, Words, Words) { return left; });
      break;
    case 2:
      undo([](Words, Words above, Words) { return above; });
      break;
    case 3:
      undo([](Words left, Words above, Words) { return (left + above) >> 1; });
      break;
    case 4:
      undo([](Words left, Words above, Words corner) { return paeth(left, above, corner); });
      break;
    default:
      throw BadImage("the PNG cannot be decoded: a row has the unknown filter {}", *filter);
  }

  if (!row) return;
  if (channels_ == 1) {
    std::ranges::transform(samples_, row, [&](Pixel index) { return palette_[index & 255]; });
  } else if (channels_ == 2) {
    std::ranges::transform(samples_, row,
                           [](Pixel both) { return (both & 255) * 0x010101 | both >> 8 << 24; });
  } else {
    const Pixel opaque = channels_ == 3 ? kOpaque : 0;
    std::ranges::transform(samples_, row, [=](Pixel colour) { return colour | opaque; });
  }
}

}  // namespace stoker::image
