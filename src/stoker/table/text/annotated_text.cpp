#include <array>
#include <cstring>

#include <arrow/array/array_binary.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/parquet/spark_calendar.h"
#include "stoker/table/text/value_text.h"

namespace stoker {
namespace {

ValueFormatter uuid_values(const arrow::FixedSizeBinaryArray& bytes) {
  return [&bytes](int64_t row, std::string& out) {
    for (int index = 0; index < bytes.byte_width(); ++index) {
      if (index == 4 || index == 6 || index == 8 || index == 10) out += '-';
      out += fmt::format("{:02x}", bytes.GetValue(row)[index]);
    }
    return TextKind::kWord;
  };
}

/// Parquet's months, days and milliseconds, in the form of Arrow's intervals.
ValueFormatter parquet_intervals(const arrow::FixedSizeBinaryArray& bytes) {
  return [&bytes](int64_t row, std::string& out) {
    std::array<uint32_t, 3> parts{};
    std::memcpy(parts.data(), bytes.GetValue(row), sizeof parts);
    out += fmt::format("{}M{}d{}ns", parts[0], parts[1], parts[2] * int64_t{1'000'000});
    return TextKind::kWord;
  };
}

ValueFormatter viewed_as(const std::shared_ptr<arrow::DataType>& type, const arrow::Array& values) {
  const auto view = unwrap<OutputError>(values.View(type), "a column's annotation");
  return make_formatter(arrow::Field("", type), view);
}

ValueFormatter recent_dates(const arrow::Field& field, const arrow::Array& values) {
  return [&values, name = field.name(), dates = make_scalar_formatter(values)](int64_t row,
                                                                               std::string& out) {
    if (!depends_on_calendar(values, row)) return dates(row, out);
    throw OutputError(
        "'{}' has dates before 1582 or times before 1900 in Spark's legacy calendar, whose text "
        "would be other dates; leave its column out with --keep, or write Parquet",
        name);
  };
}

}  // namespace

ValueFormatter make_annotated_formatter(const arrow::Field& field, const arrow::Array& values) {
  if (!field.HasMetadata()) return make_scalar_formatter(values);
  const std::string parquet_type = annotation_of(field, annotation::kParquetType);
  const std::string spark_type = annotation_of(field, annotation::kSparkType);
  const arrow::Type::type id = values.type_id();
  if (id == arrow::Type::FIXED_SIZE_BINARY) {
    const auto& bytes = static_cast<const arrow::FixedSizeBinaryArray&>(values);
    if (parquet_type == "UUID") return uuid_values(bytes);
    if (parquet_type == "INTERVAL" && bytes.byte_width() == 12) return parquet_intervals(bytes);
  }
  if (parquet_type == "ENUM" && id == arrow::Type::BINARY) return viewed_as(arrow::utf8(), values);
  if (spark_type.starts_with("\"interval")) {
    if (id == arrow::Type::INT32) return viewed_as(arrow::month_interval(), values);
    if (id == arrow::Type::INT64) return viewed_as(arrow::duration(arrow::TimeUnit::MICRO), values);
  }
  if (!annotation_of(field, annotation::kSparkCalendar).empty()) return recent_dates(field, values);
  return make_scalar_formatter(values);
}

}  // namespace stoker
