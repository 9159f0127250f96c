#pragma once

// The columns of `--partition-by`, whose values are in the names of folders and not in the files.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/options/options.h"

namespace stoker {

class PartitionKeys {
 public:
  /// `names` may be empty. Throws UsageError, naming the flag, for a column that `schema` lacks or
  /// that cannot name a folder, and if no other column is left.
  PartitionKeys(std::shared_ptr<arrow::Schema> schema, const std::vector<std::string>& names,
                FolderFormat format);

  /// As the schema spells them.
  const std::vector<std::string>& names() const { return names_; }

  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }

  /// The other columns. If there are keys, dictionaries and views of text are plain types in it,
  /// since sorting would copy their shared buffers over and over.
  const std::shared_ptr<arrow::Schema>& stored_schema() const { return stored_schema_; }

  /// That of the rows whose keys are all null, such as "a=__HIVE_DEFAULT_PARTITION__"; "" if there
  /// are no keys.
  std::string null_folder() const;

  /// Each row's folder. An empty text goes with the nulls, as in Spark. Throws OutputError, naming
  /// the column, for any other value that no folder's name can hold.
  std::vector<std::string> folders_of(const arrow::RecordBatch& rows) const;

  /// `rows` in the stored schema.
  std::shared_ptr<arrow::RecordBatch> without_keys(const arrow::RecordBatch& rows) const;

 private:
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::Schema> stored_schema_;
  std::vector<std::string> names_;
  std::vector<std::string> prefixes_;  ///< Such as "day=".
  std::vector<int> key_columns_;
  std::vector<int> stored_columns_;
};

/// The text of each value in a `PartitionedRows::Group::folder`, as Delta's log has it.
std::vector<std::optional<std::string>> partition_values(std::string_view folder);

/// The value that such a text stands for, in a column of this type or of one that it was widened
/// to.
std::shared_ptr<arrow::Scalar> parse_partition_value(const std::optional<std::string>& text,
                                                     const std::shared_ptr<arrow::DataType>& type);

}  // namespace stoker
