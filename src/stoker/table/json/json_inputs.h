#pragma once

#include <vector>

#include "stoker/table/columns/column_choice.h"
#include "stoker/table/json/json_schema.h"
#include "stoker/table/table_file.h"

namespace stoker {

/// The columns of `sample`, which has some, that the model will read. Throws as TableColumns would
/// if they are not there, and also if the rows may be wrappers around the real ones: the message
/// then names `--rows-at`, or says what kind of table the file is.
std::vector<InputColumn> choose_json_inputs(const JsonSample& sample, const ReadContext& context);

}  // namespace stoker
