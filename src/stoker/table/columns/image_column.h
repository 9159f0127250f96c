#pragma once

#include <optional>
#include <set>
#include <string>

#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_request.h"

namespace stoker {

/// The column that a request for images reads, where a choice of text would not find it: a struct
/// {bytes, path} that `--column` names or, without that flag, the one column that is such a struct,
/// holds bytes, or is named as paths are, and is not `ignored`. Throws UsageError if there are
/// several.
std::optional<InputColumn> choose_image_column(const arrow::FieldVector& columns,
                                               const ColumnRequest& request,
                                               const std::set<std::string>& ignored = {});

}  // namespace stoker
