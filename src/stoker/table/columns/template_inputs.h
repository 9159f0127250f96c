#pragma once

// The columns that a language model's `--template` names, and their values as text.

#include <memory>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/options/options.h"
#include "stoker/table/columns/column_request.h"

namespace stoker {

/// Those of `template_columns`, in order, with any `--column` in the place of `{text}`.
std::vector<NamedInput> template_inputs(const ModelOptions& model);

/// Whether the model reads its `--column`: a template that names columns may leave it unused.
bool uses_column_flag(const ModelOptions& model);

/// Whether the type holds numbers, booleans, dates, times or durations, in any layout.
bool holds_scalars(const arrow::DataType& type);

/// A column that `holds_scalars` as strings, and any other as it is. The forms are those of CSV
/// output, except that only a decimal's fraction ends in zeros: a prompt must not depend on a
/// time's unit, nor on whether a missing value has made floats of a column of integers. NaN
/// becomes null, since pandas cannot tell the two apart.
std::shared_ptr<arrow::Array> scalars_as_text(const std::shared_ptr<arrow::Array>& values);

}  // namespace stoker
