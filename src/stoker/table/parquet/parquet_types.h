#pragma once

#include <memory>

#include <arrow/type_fwd.h>
#include <parquet/schema.h>

namespace stoker {

/// Gives the columns that Arrow has made for `fields` the logical types of their annotations.
/// Throws parquet::ParquetException for one that does not fit its column.
std::shared_ptr<parquet::schema::GroupNode> with_annotated_types(
    const parquet::schema::GroupNode& root, const arrow::FieldVector& fields);

}  // namespace stoker
