#pragma once

// `--long window`: a text past the model's limit is run in pieces.

#include <memory>
#include <optional>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

bool uses_windows(const Model& model, const TaskOptions& options);

/// How many tokens a window shares with the next, or nothing if long texts are cut. Throws
/// UsageError for a `--window-overlap` that is too large.
std::optional<int> choose_window_overlap(const Model& model, const TaskOptions& options);

/// From floats of [sequences, width] to [rows that have a sequence, width]: the mean of each row's
/// windows, weighted by their tokens. A mean of vectors is shorter than they are, so its first
/// `rescaled` values are scaled back to the mean of their lengths.
std::shared_ptr<arrow::Buffer> mean_of_windows(const PreparedRows& rows,
                                               std::shared_ptr<arrow::Buffer> outputs, int width,
                                               int rescaled = 0);

}  // namespace stoker
