#pragma once

// A writer may shred a Parquet VARIANT: store the parts of it that it expects in typed columns.
// Spark and DuckDB choose those for each file, so a table of several files needs the plain form.

#include <memory>
#include <string_view>

#include <arrow/type_fwd.h>

namespace stoker {

/// `type` with the plain form for each shredded variant in it; the same object if it has none.
std::shared_ptr<arrow::DataType> unshredded_type(const std::shared_ptr<arrow::DataType>& type);

/// `array` as that type. Throws InputError, beginning with `subject`, for a damaged value.
std::shared_ptr<arrow::Array> unshredded(const std::shared_ptr<arrow::Array>& array,
                                         std::string_view subject);

}  // namespace stoker
