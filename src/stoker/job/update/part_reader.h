#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/job/output/table_description.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/formats.h"

namespace stoker {

/// A stored value would change in its column's new type. The part is not at fault.
class StoredValueMisfit : public InputError {
  using InputError::InputError;
};

/// Reads back the rows of one file of an output. Failures throw InputError.
class PartReader {
 public:
  /// `path` is from `folder`.
  PartReader(const std::shared_ptr<Storage>& storage, const std::string& folder,
             const std::string& path);

  /// The file's columns, and then those of its folders as text.
  const arrow::FieldVector& columns() const { return columns_; }

  /// Begins to read these columns, by name and in these types. One that it lacks is null.
  void select(arrow::FieldVector fields, Extent extent = {});

  /// As `RowSource::next`, but null at the end.
  std::shared_ptr<arrow::RecordBatch> next(int64_t max_rows, int64_t max_bytes);

 private:
  const Cancellation never_;
  const ReadContext context_;
  const InputFile input_;
  const std::unique_ptr<TableFile> file_;
  arrow::FieldVector columns_;
  std::vector<std::optional<std::string>> folder_values_;

  std::shared_ptr<arrow::Schema> selected_;
  std::vector<int> column_of_field_;  ///< An index into `columns_`, or -1.
  Selection selection_;
  std::unique_ptr<ExtentReader> reader_;
};

/// Where the columns that a model reads lie among `columns`, if all of them do.
std::optional<std::vector<ColumnPath>> find_model_inputs(const arrow::FieldVector& columns,
                                                         const std::vector<std::string>& names);

/// Those columns, as the input table would give them to `model`.
arrow::ArrayVector model_inputs(const StoredModel& model, const arrow::ArrayVector& columns,
                                const std::vector<ColumnPath>& paths);

}  // namespace stoker
