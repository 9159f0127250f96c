#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/base/notify.h"
#include "stoker/model/model.h"

namespace stoker {

struct BackendRequest {
  const Model& model;
  ComputeOptions options;
  std::string name = {};  ///< If it has one, a message about this model alone names it.
};

/// One back end for each request, in order, with its weights on the device that the options ask
/// for. Those with the same `info().device` have the same `info().lanes`. On a GPU they share each
/// lane, so lane i of one waits while lane i of another runs. They may be destroyed in any order.
/// Static embeddings are always on the CPU.
///
/// Throws DeviceError if the device is not usable, and UsageError if it lacks a precision or the
/// instruction set.
std::vector<std::shared_ptr<const Backend>> make_backends(std::span<const BackendRequest> requests,
                                                          const RuntimeOptions& runtime,
                                                          const Notify& notify);

struct RearrangeRequest {
  const Backend& backend;
  ComputeOptions options;
};

/// As `Backend::rearranged`, for back ends that were made together, and with what `make_backends`
/// promises about lanes. Rearranged one by one, they would each fit their lanes to memory alone.
std::vector<std::shared_ptr<const Backend>> rearrange_backends(
    std::span<const RearrangeRequest> requests, const RuntimeOptions& runtime);

}  // namespace stoker
