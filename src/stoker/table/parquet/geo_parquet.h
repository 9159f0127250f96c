#pragma once

// GeoParquet's footer key says which columns of bytes hold geometries, and in which coordinates.

#include <optional>
#include <string>

#include <arrow/type_fwd.h>

namespace stoker {

inline constexpr char kGeoParquetKey[] = "geo";

/// Annotates `fields` with what the key's value says of them, less what is true of only that file's
/// rows or needs other columns.
void annotate_from_geo_parquet(arrow::FieldVector& fields, const std::string& value);

/// The key's value for a file of `fields`; nothing if none of them is a geometry.
std::optional<std::string> format_geo_parquet(const arrow::FieldVector& fields);

}  // namespace stoker
