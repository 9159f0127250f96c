#pragma once

// Integer matmuls quantize dynamically: each row of inputs and each output's weights has a scale of
// its own. cpu/formats-inl.h has the kernels that choose it.

#include <cstdint>

namespace stoker {

/// How a row's integers stand for its values.
struct Quantization {
  float scale = 1;  ///< What one integer step is worth.

  /// The row's part in a correction of the accumulators, as the format defines it. For int8 inputs
  /// it is the zero point.
  int32_t term = 0;
};

/// Input i of a matmul is taken as (x - centres[i]) · factors[i]. Both are null, or neither.
struct Smoothing {
  const float* centres = nullptr;
  const float* factors = nullptr;
};

}  // namespace stoker
