#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/backend/cuda/gpu_lanes.h"
#include "stoker/backend/make_backend.h"

namespace stoker::cuda {

/// The lanes of each GPU in use, all with the same models in the same order.
using Gpus = std::vector<std::shared_ptr<GpuLanes>>;

/// One of those models, as a back end.
std::shared_ptr<const Backend> make_backend(const Gpus& gpus, size_t model);

/// As `stoker::rearrange_backends`, but it gives null for a back end that is not on GPUs.
std::vector<std::shared_ptr<const Backend>> rearrange_backends(
    std::span<const RearrangeRequest> requests, const RuntimeOptions& runtime);

}  // namespace stoker::cuda
