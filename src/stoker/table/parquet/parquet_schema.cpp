#include "stoker/table/parquet/parquet_schema.h"

#include <algorithm>

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/parquet/geo_parquet.h"
#include "stoker/table/parquet/spark_calendar.h"
#include "stoker/table/parquet/spark_schema.h"

namespace stoker {
namespace {

/// As `annotation::kParquetType`; "" where the Arrow type says it all.
std::string annotated_type(const parquet::LogicalType& type) {
  using Type = parquet::LogicalType::Type;
  // clang-format off
  switch (type.type()) {
    case Type::UUID: return "UUID";
    case Type::JSON: return "JSON";
    case Type::BSON: return "BSON";
    case Type::ENUM: return "ENUM";
    case Type::INTERVAL: return "INTERVAL";
    case Type::VARIANT: return "VARIANT";
    case Type::GEOMETRY: return "GEOMETRY";
    case Type::GEOGRAPHY: return "GEOGRAPHY";
    case Type::UNDEFINED: return "UNKNOWN";
    case Type::TIME:
      return static_cast<const parquet::TimeLogicalType&>(type).is_adjusted_to_utc() ? "TIME_UTC" : "";
    case Type::TIMESTAMP: return type.is_serialized() ? "" : "CONVERTED";
    default: return "";
  }
  // clang-format on
}

struct SchemaAnnotator {
  struct Place {
    bool is_nested = false;
    bool is_in_variant = false;
  };

  std::shared_ptr<arrow::Field> annotated(std::shared_ptr<arrow::Field> field,
                                          const parquet::arrow::SchemaField& stored,
                                          Place place) const {
    // Arrow's writer knows what to do with the extension types that its reader gives.
    if (field->type()->id() == arrow::Type::EXTENSION) return field;
    if (stored.is_leaf()) return annotated_leaf(field, *columns.Column(stored.column_index), place);

    const auto leaf = std::ranges::find_if(stored.children, &parquet::arrow::SchemaField::is_leaf);
    if (field->type()->id() == arrow::Type::STRUCT && leaf != stored.children.end()) {
      const auto& group = *columns.Column(leaf->column_index)->schema_node()->parent();
      annotate(field, annotation::kParquetType, annotated_type(*group.logical_type()));
    }
    const Place within{.is_nested = true,
                       .is_in_variant = place.is_in_variant || is_variant(*field)};
    return with_children(field, [&](const auto& child, int index) {
      return annotated(child, stored.children.at(index), within);
    });
  }

  std::shared_ptr<arrow::Field> annotated_leaf(std::shared_ptr<arrow::Field> field,
                                               const parquet::ColumnDescriptor& column,
                                               Place place) const {
    const parquet::LogicalType& type = *column.logical_type();
    annotate(field, annotation::kParquetType, annotated_type(type));
    if (type.is_geometry()) {
      annotate(field, annotation::kCrs,
               static_cast<const parquet::GeometryLogicalType&>(type).crs());
    } else if (type.is_geography()) {
      const auto& geography = static_cast<const parquet::GeographyLogicalType&>(type);
      annotate(field, annotation::kCrs, geography.crs());
      annotate(field, annotation::kEdges, std::to_string(static_cast<int>(geography.algorithm())));
    }

    const parquet::Type::type physical = column.physical_type();
    if (place.is_in_variant) {
      if (type.is_decimal() &&
          (physical == parquet::Type::INT32 || physical == parquet::Type::INT64)) {
        annotate(field, annotation::kParquetType, "INTEGER");
      }
      return field;
    }
    // To Spark an INT96 is an instant, but our microseconds without a zone would be a local time.
    const bool is_int96 =
        physical == parquet::Type::INT96 && field->type()->id() == arrow::Type::TIMESTAMP;
    if (is_int96 && keys.Contains(kSparkVersionKey)) {
      field = field->WithType(arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"));
      if (place.is_nested) annotate(field, annotation::kParquetType, "INT96");
    } else if (is_int96 && !keys.Contains(kSparkSchemaKey)) {
      annotate(field, annotation::kSparkType, R"("timestamp")");
    }
    annotate_calendar(field, is_int96, keys);
    return field;
  }

  const parquet::SchemaDescriptor& columns;
  const arrow::KeyValueMetadata& keys;  ///< Of the footer.
};

}  // namespace

parquet::ArrowReaderProperties parquet_decoding() {
  parquet::ArrowReaderProperties properties(/*use_threads=*/false);
  properties.set_pre_buffer(false);
  // Spark's INT96 holds microseconds, and dates such as 9999-12-31 that overflow in nanoseconds.
  properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  return properties;
}

std::shared_ptr<arrow::Schema> annotated_schema(const parquet::FileMetaData& footer,
                                                std::string_view subject) {
  parquet::arrow::SchemaManifest manifest;
  check<InputError>(
      parquet::arrow::SchemaManifest::Make(footer.schema(), footer.key_value_metadata(),
                                           parquet_decoding(), &manifest),
      subject);
  const arrow::KeyValueMetadata no_keys;
  const auto& keys = footer.key_value_metadata() ? *footer.key_value_metadata() : no_keys;
  const SchemaAnnotator annotator{*footer.schema(), keys};
  arrow::FieldVector fields;
  fields.reserve(manifest.schema_fields.size());
  for (const parquet::arrow::SchemaField& stored : manifest.schema_fields) {
    fields.push_back(annotator.annotated(without_annotations(stored.field), stored, {}));
  }
  if (const auto spark = keys.Get(kSparkSchemaKey); spark.ok()) {
    annotate_from_spark_schema(fields, *spark);
  }
  if (const auto geo = keys.Get(kGeoParquetKey); geo.ok()) annotate_from_geo_parquet(fields, *geo);
  return arrow::schema(std::move(fields));
}

}  // namespace stoker
