#pragma once

#include "stoker/backend/cpu/kernels.h"

namespace stoker::cpu {

/// The multiply-adds a second of that many cores at once, on matmuls that stay in their caches.
/// Each core's best trial counts, so other work on the machine lowers it little.
double measure_peak(const Kernels& kernels, Precision precision, int cores);

}  // namespace stoker::cpu
