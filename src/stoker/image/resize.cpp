#include "stoker/image/resize.h"

#include <algorithm>
#include <bit>
#include <new>

#include <hwy/aligned_allocator.h>

#include "stoker/base/arithmetic.h"

namespace stoker::image {
namespace {

using PixelBuffer = hwy::AlignedFreeUniquePtr<Pixel[]>;

PixelBuffer allocate_lines(size_t lines, size_t stride) {
  PixelBuffer pixels = hwy::AllocateAligned<Pixel>(lines * stride);
  if (!pixels) throw std::bad_alloc();
  std::fill_n(pixels.get(), lines * stride, 0);
  return pixels;
}

Range whole_vectors(Range columns) {
  return {columns.begin - columns.begin % kPixelsPerVector,
          round_up(columns.end, kPixelsPerVector)};
}

/// Of a square with sides of kPixelsPerVector. Quads are vectors on every CPU.
void transpose_tile(const Pixel* in, size_t in_stride, Pixel* out, size_t out_stride) {
  using Quad = Pixel __attribute__((vector_size(16), may_alias));
  for (size_t row = 0; row < kPixelsPerVector; row += 4) {
    for (size_t column = 0; column < kPixelsPerVector; column += 4) {
      const auto from = [&](size_t i) {
        return *reinterpret_cast<const Quad*>(in + (row + i) * in_stride + column);
      };
      const auto to = [&](size_t i) {
        return reinterpret_cast<Quad*>(out + (column + i) * out_stride + row);
      };
      const Quad upper_left = __builtin_shufflevector(from(0), from(1), 0, 4, 1, 5);
      const Quad upper_right = __builtin_shufflevector(from(0), from(1), 2, 6, 3, 7);
      const Quad lower_left = __builtin_shufflevector(from(2), from(3), 0, 4, 1, 5);
      const Quad lower_right = __builtin_shufflevector(from(2), from(3), 2, 6, 3, 7);
      *to(0) = __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5);
      *to(1) = __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7);
      *to(2) = __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5);
      *to(3) = __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7);
    }
  }
}

/// Takes a band of rows and transposes it, so that each column is a vector, and columns are
/// convolved just as rows are.
class HorizontalResizer final : public RowReader {
 public:
  HorizontalResizer(RowReader& source, int width, int height, const Taps& taps, Convolve convolve)
      : source_(source),
        taps_(taps),
        convolve_(convolve),
        unread_rows_(height),
        stride_(padded_width(std::max(width, taps.lines()))),
        band_(allocate_lines(kBandRows, stride_)),
        columns_(allocate_lines(padded_width(width), kBandRows)),
        convolved_(allocate_lines(padded_width(taps.lines()), kBandRows)) {}

  void read(Pixel* row) override {
    if (next_row_ == kBandRows) resize_band();
    std::copy_n(&band_[next_row_++ * stride_], taps_.lines(), row);
  }

 private:
  static constexpr size_t kBandRows = kPixelsPerVector;

  void resize_band() {
    for (size_t row = 0; row < kBandRows && unread_rows_ > 0; ++row, --unread_rows_) {
      source_.read(&band_[row * stride_]);
    }
    const auto [begin, end] = whole_vectors(taps_.span());
    for (int x = begin; x < end; x += kPixelsPerVector) {
      transpose_tile(&band_[x], stride_, &columns_[x * kBandRows], kBandRows);
    }
    convolve_({.pixels = columns_.get(), .stride = kBandRows, .length = kPixelsPerVector}, taps_,
              {0, taps_.lines()}, convolved_.get());
    for (int x = 0; x < taps_.lines(); x += kPixelsPerVector) {
      transpose_tile(&convolved_[x * kBandRows], kBandRows, &band_[x], stride_);
    }
    next_row_ = 0;
  }

  RowReader& source_;
  const Taps& taps_;
  Convolve convolve_;
  int unread_rows_;
  size_t stride_;
  PixelBuffer band_;  ///< The rows as they are read, and then as they are resized.
  PixelBuffer columns_;
  PixelBuffer convolved_;
  size_t next_row_ = kBandRows;
};

class VerticalResizer final : public RowReader {
 public:
  VerticalResizer(RowReader& source, int width, Range columns, const Taps& taps, Convolve convolve)
      : source_(source),
        taps_(taps),
        convolve_(convolve),
        columns_(whole_vectors(columns)),
        stride_(padded_width(width)),
        mask_(static_cast<int>(std::bit_ceil<unsigned>(taps.max_taps)) - 1),
        ring_(allocate_lines(mask_ + 1, stride_)),
        next_source_(taps.span().begin) {}

  void read(Pixel* row) override {
    for (; next_source_ < taps_.sources[next_row_].end; ++next_source_) {
      source_.read(&ring_[(next_source_ & mask_) * stride_]);
    }
    convolve_({&ring_[columns_.begin], stride_, mask_, columns_.end - columns_.begin}, taps_,
              {next_row_, next_row_ + 1}, row + columns_.begin);
    ++next_row_;
  }

 private:
  RowReader& source_;
  const Taps& taps_;
  Convolve convolve_;
  Range columns_;
  size_t stride_;
  int mask_;
  PixelBuffer ring_;  ///< The source rows that were read last.
  int next_source_;
  int next_row_ = 0;
};

}  // namespace

// An odd number of cache lines, so that the rows of a column do not evict each other.
int padded_width(int width) { return (ceil_div(width, kPixelsPerVector) | 1) * kPixelsPerVector; }

std::unique_ptr<RowReader> resize_horizontally(RowReader& source, int width, int height,
                                               const Taps& taps, Convolve convolve) {
  return std::make_unique<HorizontalResizer>(source, width, height, taps, convolve);
}

std::unique_ptr<RowReader> resize_vertically(RowReader& source, int width, Range columns,
                                             const Taps& taps, Convolve convolve) {
  return std::make_unique<VerticalResizer>(source, width, columns, taps, convolve);
}

}  // namespace stoker::image
