#pragma once

// The output's rows: the carried columns, each branch's results, and one `inference_error`.

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

#include "stoker/pipeline/pipeline.h"

namespace stoker {

struct Batch;

inline constexpr std::string_view kErrorColumn = "inference_error";

/// An added column's name begins with `prefix`, and a result's then with its branch's name and `_`.
/// A carried column of text that has the error column's name moves into that column. Throws
/// UsageError if any other names are the same but for letter case, which Spark and DuckDB ignore.
std::shared_ptr<arrow::Schema> make_output_schema(const arrow::Schema& carried,
                                                  std::span<const Branch> branches,
                                                  const std::string& prefix);

/// A model's `reason` for one row, as the error column gives it.
std::string model_reason(const std::string& name, const std::string& reason);

/// Makes the batch's output, errors and counts, once every branch has its results.
void join_branches(Batch& batch, const RunOptions& options);

}  // namespace stoker
