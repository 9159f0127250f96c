#pragma once

// What a Parquet file says of a column beyond its Arrow type. The values travel in that type, and
// the rest in the metadata of the fields, at any depth, from which the writers restore it.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace stoker {

namespace annotation {

/// Parquet's logical type: UUID, JSON, BSON, ENUM, INTERVAL, VARIANT, GEOMETRY, GEOGRAPHY;
/// TIME_UTC; CONVERTED for a timestamp with only the older mark; INT96 for Spark's inside another
/// type; INTEGER for a variant's decimal that is stored as one; or UNKNOWN.
inline constexpr std::string_view kParquetType = "stoker:parquet_type";
inline constexpr std::string_view kCrs = "stoker:crs";
inline constexpr std::string_view kEdges = "stoker:edges";

/// JSON from GeoParquet's footer key: the column's entry, and the members beside `columns`.
inline constexpr std::string_view kGeoColumn = "stoker:geo_column";
inline constexpr std::string_view kGeoFile = "stoker:geo_file";

/// JSON from Spark's schema: a type that Spark would not infer, and a field's metadata.
inline constexpr std::string_view kSparkType = "stoker:spark_type";
inline constexpr std::string_view kSparkMetadata = "stoker:spark_metadata";

/// On Spark's dates and instants. The calendar is absent for the usual one, "legacy" for the Julian
/// one of Spark 2, or "mixed" if the files disagree.
inline constexpr std::string_view kSparkVersion = "stoker:spark_version";
inline constexpr std::string_view kSparkCalendar = "stoker:spark_calendar";
inline constexpr std::string_view kSparkZone = "stoker:spark_zone";

/// Arrow's own, on an extension type that this program does not know.
inline constexpr std::string_view kExtensionName = "ARROW:extension:name";
inline constexpr std::string_view kExtensionMetadata = "ARROW:extension:metadata";

}  // namespace annotation

/// "" if the field has none.
std::string annotation_of(const arrow::Field& field, std::string_view key);

/// An empty `value` removes it.
void annotate(std::shared_ptr<arrow::Field>& field, std::string_view key, const std::string& value);

/// `field` and all the fields within it, without the annotations that are not Arrow's.
std::shared_ptr<arrow::Field> without_annotations(const std::shared_ptr<arrow::Field>& field);

bool is_variant(const arrow::Field& field);

/// Whether `test` holds for one of `fields`, or for a field within one.
bool any_field(const arrow::FieldVector& fields,
               const std::function<bool(const arrow::Field&)>& test);

/// `field` with `change(child, index)` for each child, if it is a list, a map or a struct.
std::shared_ptr<arrow::Field> with_children(
    const std::shared_ptr<arrow::Field>& field,
    const std::function<std::shared_ptr<arrow::Field>(const std::shared_ptr<arrow::Field>&, int)>&
        change);

}  // namespace stoker
