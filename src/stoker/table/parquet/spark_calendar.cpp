#include "stoker/table/parquet/spark_calendar.h"

#include <algorithm>

#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

#include "stoker/base/error.h"
#include "stoker/table/columns/annotations.h"

namespace stoker {
namespace {

constexpr char kLegacyDatesKey[] = "org.apache.spark.legacyDateTime";
constexpr char kLegacyInt96Key[] = "org.apache.spark.legacyINT96";
constexpr char kSparkZoneKey[] = "org.apache.spark.timeZone";

// The first versions to use the usual calendar. Spark compares versions as text.
constexpr std::string_view kUsualDatesSince = "3.0.0";
constexpr std::string_view kUsualInt96Since = "3.1.0";

bool has_calendar(const arrow::DataType& type) {
  if (type.id() != arrow::Type::TIMESTAMP) return type.id() == arrow::Type::DATE32;
  const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
  return !timestamp.timezone().empty() && timestamp.unit() != arrow::TimeUnit::NANO;
}

}  // namespace

void annotate_calendar(std::shared_ptr<arrow::Field>& leaf, bool is_int96,
                       const arrow::KeyValueMetadata& keys) {
  if (!has_calendar(*leaf->type()) || !keys.Contains(kSparkVersionKey)) return;
  const std::string version = *keys.Get(kSparkVersionKey);
  annotate(leaf, annotation::kSparkVersion, version);
  if (version < (is_int96 ? kUsualInt96Since : kUsualDatesSince) ||
      keys.Contains(is_int96 ? kLegacyInt96Key : kLegacyDatesKey)) {
    annotate(leaf, annotation::kSparkCalendar, "legacy");
    annotate(leaf, annotation::kSparkZone, keys.Get(kSparkZoneKey).ValueOr(""));
  }
}

bool depends_on_calendar(const arrow::Array& values, int64_t row) {
  constexpr int32_t kDayOfReform = -141'427;  // 1582-10-15
  constexpr int64_t kSecondOfYear1900 = -2'208'988'800;
  if (!has_calendar(*values.type()) || values.IsNull(row)) return false;
  if (values.type_id() == arrow::Type::DATE32) {
    return static_cast<const arrow::Date32Array&>(values).Value(row) < kDayOfReform;
  }
  int64_t limit = kSecondOfYear1900;
  for (int unit = static_cast<const arrow::TimestampType&>(*values.type()).unit(); unit > 0;
       --unit) {
    limit *= 1000;
  }
  return static_cast<const arrow::TimestampArray&>(values).Value(row) < limit;
}

FileCalendar::FileCalendar(arrow::FieldVector fields) : fields_(std::move(fields)) {
  any_field(fields_, [this](const arrow::Field& field) {
    version_ = std::max(version_, annotation_of(field, annotation::kSparkVersion));
    return false;
  });
  const bool disagree = any_field(fields_, [this](const arrow::Field& field) {
    return has_calendar(*field.type()) && !require(field);
  });
  if (!disagree) return;
  // Then only the columns that turn out to have old values count.
  is_legacy_.reset();
  zone_.reset();
}

bool FileCalendar::require(const arrow::Field& leaf) {
  const std::string calendar = annotation_of(leaf, annotation::kSparkCalendar);
  const bool is_legacy = !calendar.empty();
  if (calendar == "mixed" || is_legacy_.value_or(is_legacy) != is_legacy) return false;
  is_legacy_ = is_legacy;
  if (!is_legacy || leaf.type()->id() == arrow::Type::DATE32) return true;
  const std::string zone = annotation_of(leaf, annotation::kSparkZone);
  if (!zone_) zone_ = zone;
  return zone_ == zone;
}

bool FileCalendar::admit(const arrow::Field& field, const arrow::Array& values) {
  const arrow::FieldVector& children = field.type()->fields();
  for (size_t index = 0; index < children.size(); ++index) {
    if (!admit(*children[index], *arrow::MakeArray(values.data()->child_data[index]))) return false;
  }
  for (int64_t row = 0; has_calendar(*field.type()) && row < values.length(); ++row) {
    if (!depends_on_calendar(values, row)) continue;
    has_old_values_ = true;
    return require(field);
  }
  return true;
}

void FileCalendar::check(const arrow::RecordBatch& rows, std::string_view subject) {
  for (int column = 0; !version_.empty() && column < rows.num_columns(); ++column) {
    if (admit(*fields_[column], *rows.column(column))) continue;
    throw OutputError(
        "{}: column '{}' has dates before 1582 or times before 1900, and the input's files or "
        "columns differ in whether those are in Spark's legacy calendar, or in its time zone; "
        "leave "
        "it out with --keep, or write the input again with Spark",
        subject, fields_[column]->name());
  }
}

void FileCalendar::declare(arrow::KeyValueMetadata& footer) const {
  std::string zone_of_dates;
  any_field(fields_, [&](const arrow::Field& field) {
    zone_of_dates = std::max(zone_of_dates, annotation_of(field, annotation::kSparkZone));
    return false;
  });
  // Without a version, Spark goes by its settings, and Spark 3 then refuses old values.
  const bool is_legacy = is_legacy_.value_or(false);
  if (is_legacy || (has_old_values_ && version_ >= kUsualDatesSince)) {
    footer.Append(kSparkVersionKey, version_);
  }
  if (!is_legacy) return;
  footer.Append(kLegacyDatesKey, "");
  footer.Append(kLegacyInt96Key, "");
  const std::string zone = zone_.value_or(zone_of_dates);
  if (!zone.empty()) footer.Append(kSparkZoneKey, zone);
}

}  // namespace stoker
