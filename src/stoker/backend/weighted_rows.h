#pragma once

#include <cstddef>
#include <span>

#include "stoker/options/options.h"

namespace stoker {

struct WeightedRow {
  const float* values;
  float weight;
};

/// Writes the sum of `rows`, which are as wide as `sum`. They are added in their order.
using SumRows = void (*)(std::span<const WeightedRow> rows, std::span<float> sum);

/// The processor must have the instruction set.
SumRows sum_rows_for(InstructionSet instruction_set);

}  // namespace stoker
