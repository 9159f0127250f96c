// A second int16 format for AVX-512 with VNNI.

#if defined(STOKER_CPU_X86_PAIRED_FORMAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_X86_PAIRED_FORMAT_INL_H
#undef STOKER_CPU_X86_PAIRED_FORMAT_INL_H
#else
#define STOKER_CPU_X86_PAIRED_FORMAT_INL_H
#endif

#include "stoker/backend/cpu/formats-inl.h"
#include "stoker/base/x86.h"

#if STOKER_AVX512
HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

/// The same integers as Int16Format, with two additions in the place of some multiplications, for
/// processors whose adders would otherwise stand idle. By Winograd's identity
///   x₀w₀ + x₁w₁ = (x₀ + w₁)(x₁ + w₀) - x₀x₁ - w₀w₁,
/// whose last two terms are summed once for a row and once for a column. Accumulators may wrap on
/// the way; the result fits, so it is exact.
struct PairedInt16Format : Int16Format<true> {
  static constexpr int kRows = 6;
  static constexpr bool kPairs = true;

  template <class At>
  static HWY_INLINE void write(const At& at, int width, Quantization& quantization, Lines lines) {
    Int16Format::write(at, width, quantization, lines);
    constexpr __mmask16 kFirstOfEachPair = 0b0001'001'001'001'001;
    Ints terms = hn::Zero(kInts);
    for (int c = 0; c < width; c += kValuesPerWord * kLineWords, lines.words += lines.stride) {
      const __m512i firsts = _mm512_loadu_si512(lines.words);
      const __m512i seconds = _mm512_maskz_alignr_epi32(kFirstOfEachPair, firsts, firsts, 1);
      terms = multiply_add(Ints{firsts}, Ints{seconds}, terms);
    }
    quantization.term = sum_of(terms);
  }

  static constexpr auto quantize_weights = quantize_as_inputs<PairedInt16Format>;

  static HWY_INLINE Ints start(Ints row, Ints columns) { return hn::Sub(hn::Neg(row), columns); }

  /// One statement, which the compiler may not move: it would bunch the multiplications together.
  static HWY_INLINE Ints add_triple(Ints x0, Ints x1, Ints x2, Ints w0, Ints w1, Ints w2,
                                    Ints acc) {
    __m512i left;
    __m512i right;
    asm volatile(
        "vpaddw %3, %7, %1\n\tvpaddw %4, %6, %2\n\tvpdpwssd %5, %8, %0\n\tvpdpwssd %1, %2, %0"
        : "+&v"(acc.raw), "=&v"(left), "=&v"(right)
        : "v"(x0.raw), "v"(x1.raw), "v"(x2.raw), "v"(w0.raw), "v"(w1.raw), "v"(w2.raw));
    return acc;
  }
};

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
