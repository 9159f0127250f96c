// The operations of cpu/instructions-inl.h, which has their contracts, in AVX2 and AVX-512.

#if defined(STOKER_CPU_X86_INSTRUCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_X86_INSTRUCTIONS_INL_H
#undef STOKER_CPU_X86_INSTRUCTIONS_INL_H
#else
#define STOKER_CPU_X86_INSTRUCTIONS_INL_H
#endif

#include <cstdint>

#include "stoker/backend/cpu/vector-inl.h"
#include "stoker/base/x86.h"

#if STOKER_AVX
HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

#if STOKER_AVX512
template <class Power>
HWY_INLINE Floats exp2_from(const Power& of_fraction, Floats x) {
  const Floats fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return Floats{
      _mm512_maskz_scalef_ps(0xFFFF, of_fraction(fraction).raw, hn::Sub(x, fraction).raw)};
}

HWY_INLINE Ints round_to_ints(Floats x) { return Ints{_mm512_maskz_cvtps_epi32(0xFFFF, x.raw)}; }
HWY_INLINE Ints to_int16(Ints a, Ints b) { return Ints{_mm512_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Ints to_int8(Ints a, Ints b) { return Ints{_mm512_packs_epi16(a.raw, b.raw)}; }
HWY_INLINE Ints to_uint8(Ints a, Ints b) { return Ints{_mm512_packus_epi16(a.raw, b.raw)}; }
#else
HWY_INLINE Ints round_to_ints(Floats x) { return Ints{_mm256_cvtps_epi32(x.raw)}; }
HWY_INLINE Ints to_int16(Ints a, Ints b) { return Ints{_mm256_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Ints to_int8(Ints a, Ints b) { return Ints{_mm256_packs_epi16(a.raw, b.raw)}; }
HWY_INLINE Ints to_uint8(Ints a, Ints b) { return Ints{_mm256_packus_epi16(a.raw, b.raw)}; }
#endif

/// x86 gives the second operand if either is NaN.
HWY_INLINE Floats at_least(float bound, Floats x) { return hn::Max(splat(bound), x); }

// The integer multiply-adds are in assembly, because Highway has VNNI only in a target that Cascade
// Lake cannot run, and because g++ otherwise reorders the additions and spills the tile.

template <bool kHasVnni>
HWY_INLINE Ints dot_int16(Ints x, Ints weights, Ints acc) {
  auto total = acc.raw;
  if constexpr (kHasVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(x.raw), "v"(weights.raw));
  } else {
    decltype(total) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(total), "=&v"(products)
        : "v"(x.raw), "v"(weights.raw));
  }
  return Ints{total};
}

template <bool kHasVnni>
HWY_INLINE Ints dot_int8(Ints x, Ints weights, Ints acc) {
  auto total = acc.raw;
  if constexpr (kHasVnni) {
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(x.raw), "v"(weights.raw));
  } else {
    // In memory, since AVX2 has no register left.
    alignas(64) static constexpr int16_t kOnes[2 * kLineWords] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                                                  1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                                                  1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    decltype(total) products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(total), "=&v"(products)
        : "v"(x.raw), "v"(weights.raw), "m"(kOnes));
  }
  return Ints{total};
}

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
