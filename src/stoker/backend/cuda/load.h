#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/backend/cuda/library.h"
#include "stoker/backend/cuda/workload.h"
#include "stoker/base/notify.h"

namespace stoker::cuda {

/// Loads the models on the GPUs that `runtime.device` names, or else on every visible one that can
/// run them all, and tells the user why it passes over any other. Gives a back end for each.
/// `notify` is kept, and called for as long as they are in use. `sample` gives the sequences of a
/// model's start-up check, and is called only if there is a GPU.
///
/// With `--device auto`, a model that no GPU can run gets null, and the others keep the GPUs.
/// Anything else throws DeviceError, as does `auto` when only memory is lacking; UsageError is for
/// a precision that a GPU does not have.
std::vector<std::shared_ptr<const Backend>> make_backends(
    std::vector<Workload> workloads, const RuntimeOptions& runtime, const Notify& notify,
    const std::function<TokenBatch(size_t model)>& sample, const Platform& platform = {});

}  // namespace stoker::cuda
