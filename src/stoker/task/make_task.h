#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// Applies `restrict_flags` to the options that depend on the model's task and on what it reads.
void restrict_to_model(const Model& model, ModelOptions& options);

/// The task that `model` was loaded for, with options that have been restricted to it. Throws
/// UsageError for a value that it cannot serve, such as an unknown prompt name.
std::shared_ptr<const Task> make_task(std::shared_ptr<const Model> model,
                                      const TaskOptions& options);

/// Throws UsageError for a missing flag that a run needs, though loading the model does not.
void require_flags_of_task(const Model& model, const ModelOptions& options);

}  // namespace stoker
