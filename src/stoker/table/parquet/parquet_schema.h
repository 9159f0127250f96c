#pragma once

#include <memory>
#include <string_view>

#include <arrow/type_fwd.h>
#include <parquet/properties.h>
#include <parquet/schema.h>
#include <parquet/type_fwd.h>

namespace stoker {

/// How Arrow decodes every Parquet input.
parquet::ArrowReaderProperties parquet_decoding();

/// A file's columns with their annotations. Throws InputError, beginning with `subject`.
std::shared_ptr<arrow::Schema> annotated_schema(const parquet::FileMetaData& footer,
                                                std::string_view subject);

/// Gives the columns that Arrow has made for `fields` the logical types of their annotations.
/// Throws parquet::ParquetException for one that does not fit its column.
std::shared_ptr<parquet::schema::GroupNode> with_annotated_types(
    const parquet::schema::GroupNode& root, const arrow::FieldVector& fields);

}  // namespace stoker
