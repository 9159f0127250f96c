#pragma once

#include <optional>

#include "stoker/backend/cuda/gemm.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// The multiply-adds a second of a large square GEMM, by the GPU's own clock; nothing if there
/// is no memory for one. `gemms` must be those of `stream`.
std::optional<double> measure_peak(const Stream& stream, GemmRunner& gemms, Precision precision);

}  // namespace stoker::cuda
