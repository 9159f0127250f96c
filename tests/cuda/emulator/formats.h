#pragma once

// The 16-bit formats on the host. Rounding is to nearest, ties to even.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "stoker/backend/cuda/kernels/arguments.h"

namespace stoker::cuda {

/// By their bits. Without F16C, each conversion would be a call into the compiler's library.
inline const auto kFp16Values = [] {
  std::array<float, 1 << 16> values{};
  for (size_t bits = 0; bits < values.size(); ++bits) {
    values[bits] = static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
  }
  return values;
}();

inline float to_float(Fp16 x) { return kFp16Values[x.bits]; }
inline float to_float(Bf16 x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }

inline void round_into(Fp16& out, float x) { out = std::bit_cast<Fp16>(static_cast<_Float16>(x)); }

inline void round_into(Bf16& out, float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  out.bits = std::isnan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

}  // namespace stoker::cuda
