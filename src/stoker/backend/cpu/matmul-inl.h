// GEMMs: one register-tile loop, for each number format.

#if defined(STOKER_CPU_MATMUL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_MATMUL_INL_H
#undef STOKER_CPU_MATMUL_INL_H
#else
#define STOKER_CPU_MATMUL_INL_H
#endif

#include <algorithm>
#include <type_traits>
#include <utility>

#include "stoker/backend/cpu/formats-inl.h"
#include "stoker/backend/cpu/rows-inl.h"
#include "stoker/base/arithmetic.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

template <class Format>
inline constexpr int kPanelColumns = Format::kVectors * kLanes;

struct SmoothedRow {
  const float* values;
  Smoothing smoothing;

  HWY_INLINE Floats operator()(int column) const {
    return hn::Mul(hn::Sub(load(values + column), load(smoothing.centres + column)),
                   load(smoothing.factors + column));
  }
};

/// A tile's rows are all measured before any is written, so that the reductions and divisions that
/// end one's measuring overlap the next one's.
template <class Format, class RowAt>
HWY_INLINE void pack_rows(const RowAt& row_at, int count, int width, uint32_t* words,
                          Quantization* quantizations) {
  constexpr std::ptrdiff_t kLineStride = Format::kRows * kLineWords;
  const int lines = ceil_div(width, kLineWords * Format::kValuesPerWord);
  for (int first = 0; first < count; first += Format::kRows, words += lines * kLineStride) {
    const int end = std::min(count, first + Format::kRows);
    for (int row = first; row < end; ++row)
      quantizations[row] = Format::measure(row_at(row), width);
    Lines to{words, kLineStride};
    for (int row = first; row < end; ++row, to.words += kLineWords) {
      Format::write(row_at(row), width, quantizations[row], to);
    }
  }
}

template <class Format>
[[gnu::flatten]] void pack_inputs(Rows<const float> x, Smoothing smoothing, uint32_t* words,
                                  Quantization* quantizations) {
  const auto stored = [x](int row) HWY_ATTR { return StoredRow{x[row]}; };
  const auto smoothed = [x, smoothing](int row) HWY_ATTR { return SmoothedRow{x[row], smoothing}; };
  if (smoothing.factors == nullptr) {
    pack_rows<Format>(stored, x.count, x.width, words, quantizations);
  } else {
    pack_rows<Format>(smoothed, x.count, x.width, words, quantizations);
  }
}

/// Asks for memory a little at a time, since a burst of requests would stall the multiplications.
struct Prefetcher {
  /// The next panel, for the second-level cache. Weights come from memory, and without this the
  /// first tile of each panel would wait for all of them.
  const uint32_t* next;
  const uint32_t* end;

  /// The rows where this tile's results will go.
  const float* out = nullptr;
  std::ptrdiff_t out_stride = 0;
  int out_rows = 0;

  /// Called for each line of inputs of each tile; eight tiles fetch a whole panel.
  template <class Format>
  HWY_INLINE void advance() {
    for (int row = 0; row < 2 && out_rows > 0; ++row, --out_rows, out += out_stride) {
#pragma GCC unroll 4
      for (int c = 0; c < kPanelColumns<Format>; c += kLineWords) __builtin_prefetch(out + c);
    }
    constexpr int kLines = ceil_div(kPanelColumns<Format>, 8);
    if (next >= end) return;
#pragma GCC unroll 8
    for (int i = 0; i < kLines; ++i, next += kLineWords) __builtin_prefetch(next, 0, 2);
  }
};

/// A panel of over 500 inputs outgrows the first-level cache, and the paired kernel reads it too
/// fast for the processor to keep ahead. This asks for `kCount` rows of it, a little before their
/// use.
template <class Format, int kCount>
HWY_INLINE void prefetch_weights(const int32_t* panel) {
  constexpr std::ptrdiff_t kAhead = 6 * kPanelColumns<Format>;
#pragma GCC unroll 9
  for (int c = 0; c < kCount * kPanelColumns<Format>; c += kLineWords) {
    __builtin_prefetch(panel + kAhead + c);
  }
}

/// Counts a tile's vectors row by row. As a pack, it gives the accumulators constant indices: with
/// a loop over them, or `#pragma GCC unroll` around one, g++ 12 keeps them in memory.
template <std::ptrdiff_t... kCell>
using Cells = std::integer_sequence<std::ptrdiff_t, kCell...>;

/// Adds one column of inputs times one row of weights to the tile.
template <class Format, class Lane, class Accumulators, std::ptrdiff_t... kCell>
HWY_INLINE void add_outer_product(const Lane* x, const Lane* weights, Accumulators* acc,
                                  Cells<kCell...>) {
  const hn::ScalableTag<Lane> tag;
  constexpr int kVectors = Format::kVectors;
  ((acc[kCell] =
        Format::multiply_add(hn::Set(tag, x[kCell / kVectors * kLineWords]),
                             hn::LoadU(tag, weights + kCell % kVectors * kLanes), acc[kCell])),
   ...);
}

/// Likewise three of each, a cell at a time, so that additions and multiplications alternate.
template <class Format, std::ptrdiff_t... kCell>
HWY_INLINE void add_triple(const int32_t* x, const int32_t* weights, Ints* acc, Cells<kCell...>) {
  constexpr std::ptrdiff_t kVectors = Format::kVectors;
  const auto input = [x](std::ptrdiff_t cell, int k)
                         HWY_ATTR { return hn::Set(kInts, x[cell / kVectors * kLineWords + k]); };
  const auto weight = [weights](std::ptrdiff_t cell, int k) HWY_ATTR {
    return hn::LoadU(kInts, weights + (k * kVectors + cell % kVectors) * kLanes);
  };
  ((acc[kCell] =
        Format::add_triple(input(kCell, 0), input(kCell, 1), input(kCell, 2), weight(kCell, 0),
                           weight(kCell, 1), weight(kCell, 2), acc[kCell])),
   ...);
}

/// Where a whole tile, [Format::kRows, kPanelColumns], goes once it has its bias.
struct TileTarget {
  float* data;
  std::ptrdiff_t stride;
  const float* bias;
  bool adds = false;  ///< To what is there.
};

/// One tile of x · panelᵀ + bias.
template <class Format, std::ptrdiff_t... kCell>
HWY_NOINLINE void multiply_tile(const PackedRows& rows, const PackedWeights& columns,
                                Prefetcher& shared_prefetcher, const TileTarget& target,
                                Cells<kCell...> cells) {
  using Lane = typename Format::Lane;
  constexpr std::ptrdiff_t kVectors = Format::kVectors;
  constexpr std::ptrdiff_t kColumns = kPanelColumns<Format>;
  const auto* x = reinterpret_cast<const Lane*>(rows.words);
  const auto* panel = reinterpret_cast<const Lane*>(columns.words);
  Prefetcher prefetcher = shared_prefetcher;

  hn::Vec<hn::ScalableTag<Lane>> acc[] = {
      Format::start(hn::Set(kInts, rows.quantizations[kCell / kVectors].term),
                    hn::LoadU(kInts, columns.terms + kCell % kVectors * kLanes))...};
  int lines = columns.lines;
  do {
    prefetcher.advance<Format>();
    if constexpr (Format::kPairs) {
#pragma GCC unroll 1
      for (int k = 0; k < 3 * kTriplesPerLine; k += 3, panel += 3 * kColumns) {
        prefetch_weights<Format, 3>(panel);
        add_triple<Format>(x + k, panel, acc, cells);
      }
      prefetch_weights<Format, 1>(panel);
      add_outer_product<Format>(x + kLineWords - 1, panel, acc, cells);
      panel += kColumns;
    } else {
#pragma GCC unroll 1
      for (int k = 0; k < kLineWords; k += 2, panel += 2 * kColumns) {
        add_outer_product<Format>(x + k, panel, acc, cells);
        add_outer_product<Format>(x + k + 1, panel + kColumns, acc, cells);
      }
    }
    x += std::ptrdiff_t{Format::kRows} * kLineWords;
  } while (--lines > 0);
  shared_prefetcher.next = prefetcher.next;

  // Copies, which the stores below cannot be taken to change.
  const Quantization* quantizations = rows.quantizations;
  const float* scales = columns.scales;
  const float* bias = target.bias;
  const auto result = [=](auto sum, std::ptrdiff_t cell) HWY_ATTR {
    const std::ptrdiff_t column = cell % kVectors * kLanes;
    if constexpr (std::is_same_v<Lane, float>) {
      return hn::Add(sum, load(bias + column));
    } else {
      const Floats scale =
          hn::Mul(splat(quantizations[cell / kVectors].scale), load(scales + column));
      return hn::MulAdd(hn::ConvertTo(kFloats, sum), scale, load(bias + column));
    }
  };
  const auto place = [data = target.data, stride = target.stride](std::ptrdiff_t cell) {
    return data + cell / kVectors * stride + cell % kVectors * kLanes;
  };
  if (target.adds) {
    (store(hn::Add(result(acc[kCell], kCell), load(place(kCell))), place(kCell)), ...);
  } else {
    (store(result(acc[kCell], kCell), place(kCell)), ...);
  }
}

/// Each panel of weights is read from memory once, and meets every tile of `x`, which the caller
/// keeps small enough for the second-level cache.
template <class Format>
void multiply(const PackedRows& x, const PackedWeights& weights, const Epilogue& epilogue,
              Rows<float> out) {
  const std::ptrdiff_t depth = std::ptrdiff_t{weights.lines} * kLineWords;
  constexpr int kRows = Format::kRows;
  constexpr int kColumns = kPanelColumns<Format>;
  constexpr std::make_integer_sequence<std::ptrdiff_t, kRows * Format::kVectors> kCells;
  alignas(64) float tile[kRows * kColumns];

  for (int column = 0; column < out.width; column += kColumns) {
    const int columns = std::min(kColumns, out.width - column);
    const PackedWeights panel{weights.words + column * depth, weights.scales + column,
                              weights.terms + column, weights.lines};
    // After the last panel comes the next matmul's first: the arena holds them in order of use.
    Prefetcher prefetcher{panel.words + kColumns * depth, panel.words + kColumns * depth * 2};
    const float* bias = epilogue.bias + column;
    const bool is_plain = columns == kColumns && epilogue.activation == Activation::kIdentity &&
                          epilogue.merge != Merge::kMultiply;

    for (int row = 0; row < x.count; row += kRows) {
      const Rows<float> to =
          out.slice(row, std::min(kRows, x.count - row)).columns(column, columns);
      const PackedRows rows{x.words + row * depth, x.quantizations + row};
      // A field at a time: a copy of the whole would wait for the last tile's stores to complete.
      prefetcher.out = to.data;
      prefetcher.out_stride = to.stride;
      prefetcher.out_rows = to.count;
      if (is_plain && to.count == kRows) {
        multiply_tile<Format>(rows, panel, prefetcher,
                              {to.data, to.stride, bias, epilogue.merge == Merge::kAdd}, kCells);
      } else {
        multiply_tile<Format>(rows, panel, prefetcher, {tile, kColumns, bias}, kCells);
        apply_epilogue({tile, to.count, columns, kColumns},
                       {nullptr, epilogue.activation, epilogue.merge}, to);
      }
    }
  }
}

template <class Format>
inline constexpr MatmulKernels kMatmulKernels = {
    Format::kRows,       kPanelColumns<Format>,    Format::kValuesPerWord,
    pack_inputs<Format>, Format::quantize_weights, multiply<Format>};

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
