#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// Gives the content of the file that a row names. Throws BadImage to make that an error row.
/// Called on several threads at once.
using ReadImage = std::function<std::shared_ptr<arrow::Buffer>(const std::string& path)>;

/// `task` for a model that takes images: each row is decoded into one sequence. The input column
/// holds files' contents as bytes, their paths as strings, or both as a struct {bytes, path}, in
/// which the path counts only where the bytes are null. An empty path is as a null.
std::shared_ptr<const Task> with_image_input(std::shared_ptr<const Task> task, const Model& model,
                                             const DecodeOptions& options, ReadImage read);

/// The files that the rows of such a column name, in row order.
std::vector<std::string> image_paths(const std::shared_ptr<arrow::Array>& column);

}  // namespace stoker
