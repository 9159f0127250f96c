#pragma once

#include <vector>

#include "stoker/table/json/json_schema.h"

namespace stoker {

/// Makes `row`, the type of the first rows of `files`, what it would be if the rows with the known
/// columns had come before them. Each of those is then a member with its known type at every depth,
/// except that integers widen to doubles. What does not fit it is as in any row after the sample.
void fit_known_columns(JsonType& row, const std::vector<const TextFile*>& files,
                       std::span<const ColumnRequest> requests);

}  // namespace stoker
