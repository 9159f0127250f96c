#pragma once

#include <optional>

#include "stoker/cluster/plan/plan_options.h"
#include "stoker/cluster/plan/plan_request.h"
#include "stoker/job/job.h"

namespace stoker::cluster {

/// What a task needs for the job's models, which are read but not loaded on any device. The needs
/// of a user's own model cannot be known, so it is left out, and there is nothing if all are such.
/// Throws as loading a model does.
std::optional<ModelNeeds> size_models(const PlanOptions& options, const JobContext& context);

}  // namespace stoker::cluster
