#pragma once

// What a job needs for a model that takes images.

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// The largest file that is read as an image.
inline constexpr int64_t kMaxImageBytes = int64_t{512} << 20;

/// `task`, with its rows decoded as images if the model takes those. Paths in a column are local
/// files; only those that `are_listed` in `--input` may be in an object store.
std::shared_ptr<const Task> reading_images(std::shared_ptr<const Task> task, const Model& model,
                                           const TaskOptions& options,
                                           InstructionSet instruction_set, bool are_listed);

/// Images whose results show what a model gives.
std::shared_ptr<arrow::Array> sample_images();

}  // namespace stoker
