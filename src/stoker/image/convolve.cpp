// Highway includes this file once for each instruction set that base/x86.h names.

#include "stoker/image/convolve.h"

#include "stoker/base/x86.h"

// clang-format off
#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/image/convolve.cpp"
#endif
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::image::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A lane holds a pixel, and each colour has a sum of its own, so nothing moves between lanes.
static void convolve(const Lines& source, const Taps& taps, Range wanted, Pixel* out) {
  const hn::ScalableTag<int32_t> d;
  const auto byte = hn::Set(d, 255);
  const auto half = hn::Set(d, 1 << (kWeightBits - 1));
  const auto [pixels, stride, mask, length] = source;
  for (int line = wanted.begin; line < wanted.end; ++line, out += length) {
    const auto [begin, end] = taps.sources[line];
    const int32_t* weights = &taps.weights[static_cast<size_t>(line) * taps.max_taps];
    for (int at = 0; at < length; at += static_cast<int>(hn::Lanes(d))) {
      auto red = half;
      auto green = half;
      auto blue = half;
      for (int tap = begin; tap < end; ++tap) {
        const auto weight = hn::Set(d, weights[tap - begin]);
        const auto rgb =
            hn::LoadU(d, reinterpret_cast<const int32_t*>(pixels + (tap & mask) * stride + at));
        red += (rgb & byte) * weight;
        green += (hn::ShiftRight<8>(rgb) & byte) * weight;
        blue += (hn::ShiftRight<16>(rgb) & byte) * weight;
      }
      red = hn::Clamp(hn::ShiftRight<kWeightBits>(red), hn::Zero(d), byte);
      green = hn::Clamp(hn::ShiftRight<kWeightBits>(green), hn::Zero(d), byte);
      blue = hn::Clamp(hn::ShiftRight<kWeightBits>(blue), hn::Zero(d), byte);
      hn::StoreU(red | hn::ShiftLeft<8>(green) | hn::ShiftLeft<16>(blue), d,
                 reinterpret_cast<int32_t*>(out + at));
    }
  }
}

}  // namespace stoker::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::image {

Convolve convolve_for(InstructionSet limit) {
  static const int64_t supported = hwy::SupportedTargets();
  if (limit != InstructionSet::kPortable) {
    if (limit != InstructionSet::kAvx2 && (supported & HWY_AVX3)) return HWY_CHOOSE_AVX3(convolve);
    if (supported & HWY_AVX2) return HWY_CHOOSE_AVX2(convolve);
  }
  return HWY_STATIC_DISPATCH(convolve);
}

}  // namespace stoker::image
#endif
