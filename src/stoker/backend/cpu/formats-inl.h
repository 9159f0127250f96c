// The number formats of a matmul: how a row is written as words, and how words are multiplied.
//
// A format has:
//   Lane, kValuesPerWord               what a word holds
//   kRows, kVectors                    the tile of accumulators that it keeps in registers
//   kPairs                             whether it has `add_triple`
//   measure(at, width)                 the Quantization of the row whose vectors `at` gives
//   write(at, width, q, Lines)         writes that row, and may complete its Quantization, q
//   quantize_weights                   see MatmulKernels
//   start(row term, column terms)      the accumulators before the first word
//   multiply_add(x, weights, acc)

#if defined(STOKER_CPU_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_FORMATS_INL_H
#undef STOKER_CPU_FORMATS_INL_H
#else
#define STOKER_CPU_FORMATS_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "stoker/backend/cpu/instructions-inl.h"
#include "stoker/backend/cpu/vector-inl.h"
#include "stoker/base/x86.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

/// For rows of zeros, and those whose squares underflow.
inline constexpr float kSmallestScale = 1e-20F;

HWY_INLINE int32_t sum_of(Ints values) { return hn::GetLane(hn::SumOfLanes(kInts, values)); }

/// Where a row's words go: a line at a time, `stride` words apart.
struct Lines {
  uint32_t* words;
  std::ptrdiff_t stride;
};

/// Writes value / scale + zero for each value, rounded, and returns the sum of what it wrote.
/// Neighbours share a word, but the order of a line's words is the instruction set's own. Inputs
/// and weights have the same, so no sum depends on it.
template <class Narrow, class At>
HWY_INLINE Ints write_rounded(const At& at, int width, float scale, int zero, Lines lines) {
  constexpr int kPerWord = sizeof(uint32_t) / sizeof(Narrow);
  constexpr int kLineValues = kLineWords * kPerWord;
  const Floats inverse = splat(1 / scale);
  const Floats offset = splat(static_cast<float>(zero));
  Ints sum = hn::Zero(kInts);
  const auto write_line = [&](const auto& values, int line) HWY_ATTR {
    const auto rounded = [&](int c) HWY_ATTR {
      const Ints whole = round_to_ints(hn::MulAdd(values(line + c), inverse, offset));
      sum = hn::Add(sum, whole);
      return whole;
    };
#if STOKER_AVX
    for (int c = 0; c < kLineValues; c += kPerWord * kLanes) {
      Ints words = to_int16(rounded(c), rounded(c + kLanes));
      if constexpr (kPerWord == 4) {
        const Ints more = to_int16(rounded(c + 2 * kLanes), rounded(c + 3 * kLanes));
        words = std::is_signed_v<Narrow> ? to_int8(words, more) : to_uint8(words, more);
      }
      hn::StoreU(words, kInts, reinterpret_cast<int32_t*>(lines.words) + c / kPerWord);
    }
#else
    const hn::Rebind<Narrow, FloatTag> narrow;
    for (int c = 0; c < kLineValues; c += kLanes) {
      hn::StoreU(hn::DemoteTo(narrow, rounded(c)), narrow,
                 reinterpret_cast<Narrow*>(lines.words) + c);
    }
#endif
    lines.words += lines.stride;
  };
  int line = 0;
  for (; line + kLineValues <= width; line += kLineValues) write_line(at, line);
  if (line < width) write_line([&](int c) HWY_ATTR { return padded(at, c, width); }, line);
  return sum;
}

/// For a format that writes weights as it does inputs.
template <class Format>
Quantization quantize_as_inputs(const float* row, int width, uint32_t* words) {
  Quantization quantization = Format::measure(StoredRow{row}, width);
  Format::write(StoredRow{row}, width, quantization, {words, kLineWords});
  return quantization;
}

// A tile of accumulators, a row of weights, a broadcast input and a spare fill the vector
// registers: 29 of AVX-512's 32, and all 16 elsewhere.
struct UsualTile {
  static constexpr int kRows = kLanes == 16 ? 8 : 6;
  static constexpr int kVectors = kLanes == 16 ? 3 : 2;
  static constexpr bool kPairs = false;
};

struct Fp32Format : UsualTile {
  using Lane = float;
  static constexpr int kValuesPerWord = 1;

  template <class At>
  static HWY_INLINE Quantization measure(const At& /*at*/, int /*width*/) {
    return {};
  }

  template <class At>
  static HWY_INLINE void write(const At& at, int width, Quantization& /*quantization*/,
                               Lines lines) {
    for (int line = 0; line < width; line += kLineWords, lines.words += lines.stride) {
      for (int c = 0; c < kLineWords; c += kLanes) {
        store(padded(at, line + c, width), reinterpret_cast<float*>(lines.words + c));
      }
    }
  }

  static constexpr auto quantize_weights = quantize_as_inputs<Fp32Format>;

  static HWY_INLINE Floats start(Ints /*row*/, Ints /*columns*/) { return splat(0); }

  static HWY_INLINE Floats multiply_add(Floats x, Floats weights, Floats acc) {
    return hn::MulAdd(x, weights, acc);
  }
};

template <bool kHasVnni>
struct Int16Format : UsualTile {
  using Lane = int32_t;
  static constexpr int kValuesPerWord = 2;

  /// Scales the row so that its Euclidean norm stays under 46,000. By Cauchy–Schwarz, the dot
  /// product of two such rows then fits 32 bits, with room for the rounding. No value passes
  /// 16,383, so that the sum of two fits 16.
  template <class At>
  static HWY_INLINE Quantization measure(const At& at, int width) {
    Floats squares = splat(0);
    Floats largest = splat(0);
    for (int c = 0; c < width; c += kQuadLanes) {
      const Quad x = quad_of(at, c, width);
      squares = hn::Add(squares, x.squares());
      largest = hn::Max(largest, hn::Max(x.highest(), hn::Neg(x.lowest())));
    }
    // The norm goes first, so that a row that is not finite gets a scale that is not.
    return {std::max(
        {std::sqrt(sum_of(squares)) / 46'000, largest_of(largest) / 16'383, kSmallestScale})};
  }

  template <class At>
  static HWY_INLINE void write(const At& at, int width, Quantization& quantization, Lines lines) {
    write_rounded<int16_t>(at, width, quantization.scale, 0, lines);
  }

  static constexpr auto quantize_weights = quantize_as_inputs<Int16Format>;

  static HWY_INLINE Ints start(Ints /*row*/, Ints /*columns*/) { return hn::Zero(kInts); }

  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints acc) {
    return dot_int16<kHasVnni>(x, weights, acc);
  }
};

/// A line's words are taken as five triples and one more. In each triple the first two are a pair.
inline constexpr int kTriplesPerLine = kLineWords / 3;

/// Inputs are unsigned bytes, and a row's term is the byte that stands for zero. Weights are signed
/// bytes, and a column's term is their sum.
template <bool kHasVnni>
struct Int8Format : UsualTile {
  using Lane = int32_t;
  static constexpr int kValuesPerWord = 4;

  template <class At>
  static HWY_INLINE Quantization measure(const At& at, int width) {
    Floats high = splat(0);
    Floats low = splat(0);
    Floats sum = splat(0);
    for (int c = 0; c < width; c += kQuadLanes) {
      const Quad x = quad_of(at, c, width);
      high = hn::Max(high, x.highest());
      low = hn::Min(low, x.lowest());
      sum = hn::Add(sum, x.sum());
    }
    if (const float total = sum_of(sum); !std::isfinite(total)) return {total};
    const float below = largest_of(hn::Neg(low));
    const float scale = std::max((largest_of(high) + below) / 255, kSmallestScale);
    return {scale, hn::GetLane(round_to_ints(splat(below / scale)))};
  }

  template <class At>
  static HWY_INLINE void write(const At& at, int width, Quantization& quantization, Lines lines) {
    if (std::isfinite(quantization.scale))
      write_rounded<uint8_t>(at, width, quantization.scale, quantization.term, lines);
  }

  /// Without VNNI, two neighbours' products are first added in 16 bits, which saturate past
  /// 255 · 128. So their sum is kept within 127 as well, and within 128 once both are rounded.
  static Quantization quantize_weights(const float* row, int width, uint32_t* words) {
    Floats largest = splat(0);
    Floats sum = splat(0);
    for (int c = 0; c < width; c += kLanes) {
      const Floats w = padded(StoredRow{row}, c, width);
      largest = hn::Max(largest, hn::Abs(w));
#if STOKER_AVX
      if (!kHasVnni) largest = hn::Max(largest, hn::Abs(hn::Add(w, hn::Reverse2(kFloats, w))));
#endif
      sum = hn::Add(sum, w);
    }
    if (const float total = sum_of(sum); !std::isfinite(total)) return {total};
    const float scale = std::max(largest_of(largest) / 127, kSmallestScale);
    return {scale,
            sum_of(write_rounded<int8_t>(StoredRow{row}, width, scale, 0, {words, kLineWords}))};
  }

  static HWY_INLINE Ints start(Ints row, Ints columns) { return hn::Mul(hn::Neg(row), columns); }

  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints acc) {
    return dot_int8<kHasVnni>(x, weights, acc);
  }
};

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
