#pragma once

// The tasks of a back end that gives columns: a user's own model.

#include <functional>
#include <memory>
#include <optional>

#include "stoker/task/task.h"

namespace stoker {

using MakePreparer = std::function<std::unique_ptr<Preparer>(SharedEncoders&)>;

/// A task whose results are the first of the model's own columns, as many as there are `fields`.
/// Where those are not known, it has none, and a result that comes after all is a ModelError.
std::shared_ptr<const Task> make_function_task(MakePreparer make_preparer,
                                               std::optional<arrow::FieldVector> fields);

/// `task`, which expects `width` floats for a sequence, over a model whose one column holds them as
/// a list<float>. With `per_token`, it holds that many for each of the sequence's tokens.
std::shared_ptr<const Task> with_floats_from_column(std::shared_ptr<const Task> task, int width,
                                                    bool per_token);

}  // namespace stoker
