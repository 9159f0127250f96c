// The operations for which x86 has better instructions than Highway chooses. These versions serve
// every other processor.

#if defined(STOKER_CPU_INSTRUCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_INSTRUCTIONS_INL_H
#undef STOKER_CPU_INSTRUCTIONS_INL_H
#else
#define STOKER_CPU_INSTRUCTIONS_INL_H
#endif

#include "stoker/backend/cpu/vector-inl.h"
#include "stoker/backend/cpu/x86/instructions-inl.h"
#include "stoker/base/x86.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

#if !STOKER_AVX512
/// 2^x, given a function that computes it between -1/2 and 1/2.
template <class Power>
HWY_INLINE Floats exp2_from(const Power& of_fraction, Floats x) {
  // Adding 1.5 · 2^23 rounds to an integer, which is then in the low bits of the sum.
  const Floats rounder = splat(0x1.8p23F);
  const Floats rounded = hn::Add(x, rounder);
  const Floats power = of_fraction(hn::Sub(x, hn::Sub(rounded, rounder)));
  const Ints exponent = hn::ShiftLeft<23>(hn::BitCast(kInts, rounded));
  return hn::BitCast(kFloats, hn::Add(hn::BitCast(kInts, power), exponent));
}
#endif

#if !STOKER_AVX
/// To nearest, for values that fit.
HWY_INLINE Ints round_to_ints(Floats x) { return hn::NearestInt(x); }

/// The larger of the two, but NaN for a NaN, which must reach the result to be reported.
HWY_INLINE Floats at_least(float bound, Floats x) {
  return hn::IfThenElse(hn::Lt(x, splat(bound)), splat(bound), x);
}

/// Adds to each lane of `acc` the dot product of that lane's two int16 in `x` and in `weights`.
template <bool kHasVnni>
HWY_INLINE Ints dot_int16(Ints x, Ints weights, Ints acc) {
  const Ints low = hn::Mul(hn::ShiftRight<16>(hn::ShiftLeft<16>(x)),
                           hn::ShiftRight<16>(hn::ShiftLeft<16>(weights)));
  const Ints high = hn::Mul(hn::ShiftRight<16>(x), hn::ShiftRight<16>(weights));
  return hn::Add(acc, hn::Add(low, high));
}

/// The same for four bytes, unsigned in `x` and signed in `weights`.
template <bool kHasVnni>
HWY_INLINE Ints dot_int8(Ints x, Ints weights, Ints acc) {
  for (int byte = 0; byte < 4; ++byte) {
    const Ints input = hn::And(hn::ShiftRight<24>(x), hn::Set(kInts, 0xFF));
    acc = hn::Add(acc, hn::Mul(input, hn::ShiftRight<24>(weights)));
    x = hn::ShiftLeft<8>(x);
    weights = hn::ShiftLeft<8>(weights);
  }
  return acc;
}
#endif

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
