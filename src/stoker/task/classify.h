#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// `--task classify`: the likeliest labels of each text, or the values of a regression head, as
/// transformers' text-classification pipeline gives them.
std::shared_ptr<const Task> make_classify_task(std::shared_ptr<const Model> model,
                                               const TaskOptions& options);

}  // namespace stoker
