#pragma once

// Under column mapping, a Delta table's files know a field by a physical name or an id that never
// changes. The name that users see may have belonged to another field when a file was written.

#include <map>
#include <memory>
#include <string>

#include <arrow/type_fwd.h>

#include "stoker/table/table_file.h"

namespace stoker {

/// How the files of a table hold its columns.
class ColumnMapping {
 public:
  /// `schema` is a `TableListing`'s. Throws InputError, naming `table`, for an unknown mode.
  ColumnMapping(const arrow::Schema& schema, const std::string& table);

  /// The table's columns, with its variants annotated and no trace of the mapping.
  std::shared_ptr<arrow::Schema> logical_schema() const;

  /// As `FoundInput::physical_names`.
  std::map<std::string, std::string> physical_names() const;

  /// A Parquet file of the table, with only the table's fields, under their present names, and with
  /// its variants annotated. This must outlive it.
  std::unique_ptr<TableFile> apply(std::unique_ptr<TableFile> file) const;

 private:
  enum class Mode { kNone, kName, kId };
  class File;

  Mode mode_ = Mode::kNone;
  arrow::FieldVector fields_;
  bool has_variants_ = false;
};

}  // namespace stoker
