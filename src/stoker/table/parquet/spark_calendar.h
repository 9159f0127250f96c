#pragma once

// Spark 2, and later versions in their LEGACY mode, count days in the Julian calendar before 1582,
// and hours by a zone's oldest rules before 1900. Keys in a Parquet file's footer tell Spark so.
// Other programs read the same numbers as other dates. Later values are alike in both calendars.

#include <cstdint>
#include <optional>
#include <string>

#include <arrow/type_fwd.h>

namespace stoker {

inline constexpr char kSparkVersionKey[] = "org.apache.spark.version";

/// Annotates a column of a file whose footer has `keys`, if its type depends on the calendar.
void annotate_calendar(std::shared_ptr<arrow::Field>& leaf, bool is_int96,
                       const arrow::KeyValueMetadata& keys);

/// Whether `values`, which may be of any type, are dates or instants and that of `row` is old
/// enough to depend on the calendar.
bool depends_on_calendar(const arrow::Array& values, int64_t row);

/// Chooses the one calendar that a Parquet file can declare.
class FileCalendar {
 public:
  explicit FileCalendar(arrow::FieldVector fields);

  /// Throws OutputError, beginning with `subject`, once old values of two calendars have come.
  void check(const arrow::RecordBatch& rows, std::string_view subject);

  void declare(arrow::KeyValueMetadata& footer) const;

 private:
  /// Returns false if the leaf's calendar contradicts those required so far.
  bool require(const arrow::Field& leaf);
  bool admit(const arrow::Field& field, const arrow::Array& values);

  arrow::FieldVector fields_;
  std::string version_;  ///< Of a Spark that wrote one of the columns, or "".
  bool has_old_values_ = false;
  std::optional<bool> is_legacy_;
  std::optional<std::string> zone_;
};

}  // namespace stoker
