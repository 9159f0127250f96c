#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// `--task embed`: one vector for each text, as sentence-transformers' `encode` gives it.
std::shared_ptr<const Task> make_embed_task(std::shared_ptr<const Model> model,
                                            const TaskOptions& options);

}  // namespace stoker
