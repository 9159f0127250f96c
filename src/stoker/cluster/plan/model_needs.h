#pragma once

#include <optional>

#include "stoker/base/notify.h"
#include "stoker/cluster/plan/plan_request.h"
#include "stoker/predictor/hooks.h"

namespace stoker::cluster {

/// What a task needs for `settings.model`, which is read but not loaded on any device. Nothing for
/// a user's own model, whose needs cannot be known. Throws as loading a model does.
std::optional<ModelNeeds> size_model(const JobOptions& options, Runner runner, const Hooks& hooks,
                                     const Notify& notify);

}  // namespace stoker::cluster
