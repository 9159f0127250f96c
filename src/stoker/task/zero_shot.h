#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// `--task zero-shot`: how far each text entails a sentence about each label, as transformers'
/// zero-shot-classification pipeline gives it. Without `--labels` it can be made, but not run.
std::shared_ptr<const Task> make_zero_shot_task(std::shared_ptr<const Model> model,
                                                const TaskOptions& options);

}  // namespace stoker
