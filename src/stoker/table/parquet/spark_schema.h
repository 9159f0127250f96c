#pragma once

// Spark keeps its own schema in a Parquet file's footer, and believes that over Parquet's. Only it
// tells of intervals, collations, the lengths of strings and types such as ML vectors.

#include <optional>
#include <string>

#include <arrow/type_fwd.h>

namespace stoker {

inline constexpr char kSparkSchemaKey[] = "org.apache.spark.sql.parquet.row.metadata";

/// Annotates `fields` with what the value of that key adds to their types.
void annotate_from_spark_schema(arrow::FieldVector& fields, const std::string& schema);

/// The key's value for a file of `fields`. Nothing if Spark would infer as much without it, or if
/// it cannot read one of them in any case.
std::optional<std::string> format_spark_schema(const arrow::FieldVector& fields);

}  // namespace stoker
