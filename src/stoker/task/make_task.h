#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// The task that `model` was loaded for. Throws UsageError for a flag that it does not take, or an
/// unknown prompt name.
std::shared_ptr<const Task> make_task(std::shared_ptr<const Model> model,
                                      const ModelOptions& options);

/// Throws UsageError for a flag that the model's task does not take.
void refuse_flags_of_other_tasks(const Model& model, const ModelOptions& options);

/// Throws UsageError for a missing flag that a run needs, though loading the model does not.
void require_flags_of_task(const Model& model, const ModelOptions& options);

/// Whether a column of this type can be a task's text.
bool holds_text(const arrow::DataType& type);

}  // namespace stoker
