#pragma once

#include <optional>

#include "stoker/table/columns/column_choice.h"
#include "stoker/table/input_table.h"

namespace stoker {

/// The column that a model of images reads, where a choice of text would not find it: a struct
/// {bytes, path} that `--column` names or, without that flag, the one column that is such a struct,
/// holds bytes, or is named as paths are. Throws UsageError if there are several.
std::optional<InputColumn> choose_image_column(const arrow::FieldVector& columns,
                                               const ReadOptions& options,
                                               const TakesImages& takes_images);

}  // namespace stoker
