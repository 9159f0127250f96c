#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// `--task ner`: the entities in each text, as transformers' token-classification pipeline gives
/// them with the aggregation strategy "first".
std::shared_ptr<const Task> make_ner_task(std::shared_ptr<const Model> model,
                                          const TaskOptions& options);

}  // namespace stoker
