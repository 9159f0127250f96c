#pragma once

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/kernels.h"
#include "stoker/base/notify.h"

namespace stoker::cuda {

/// Runs each fast kernel that could serve the shape beside its plain version, on a few random rows.
/// Gives those that agree, and tells the user of any that does not. T is Fp16 or Bf16.
template <class T>
FastKernels check_fast_kernels(const Stream& stream, const KernelShape& shape,
                               const Notify& notify);

}  // namespace stoker::cuda
