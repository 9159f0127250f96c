#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_request.h"
#include "stoker/table/json/json_schema.h"

namespace stoker {

/// The columns of `sample`, which has some, that `request` will read. Throws as TableColumns would
/// if they are not there, and also if the rows may be wrappers around the real ones: the message
/// then names `--rows-at`, or says what kind of table the file is.
std::vector<InputColumn> choose_json_inputs(const JsonSample& sample, const ColumnRequest& request,
                                            const std::optional<std::string>& rows_at);

}  // namespace stoker
