#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/table/table_file.h"

namespace stoker {

class ColumnMapping;
struct DeletionVector;

/// A column that has one value in all of a file's rows and is not stored in it, such as that of a
/// `key=value` folder.
struct FileConstant {
  std::string name;
  std::shared_ptr<arrow::Scalar> value;
};

struct FoundFile {
  InputFile file;
  InputFormat format = InputFormat::kAuto;
  std::vector<FileConstant> constants;

  // Of a Delta table's file. The vector is null if none of its rows is deleted.
  std::shared_ptr<const ColumnMapping> column_mapping = {};
  std::shared_ptr<const DeletionVector> deletion_vector = {};
};

inline bool is_columnar(InputFormat format) {
  return format == InputFormat::kParquet || format == InputFormat::kArrow;
}

struct FoundInput {
  std::vector<FoundFile> files;  ///< In row order.
  bool is_pipe = false;          ///< The one file is a pipe, whose path may be "-".

  /// The columns that a Delta table declares; null for any other input.
  std::shared_ptr<arrow::Schema> declared_schema = {};

  /// The name in the files of each of those columns and their fields, such as `tweet.text`, where
  /// it is another. If an entry changes, the same files give other values under that name.
  std::map<std::string, std::string> physical_names = {};

  /// What tells a Delta table from every other, wherever it is; empty for any other input.
  std::string table_id = {};

  std::vector<PassedOver> passed_over = {};

  DeltaIdentity delta_identity() const;
};

/// The files of `--input`, in the order given, and each folder's in byte order of their names.
FoundInput find_input(const ReadContext& context, const TableHooks& hooks,
                      const FileChoice& choice = {});

/// The rest of `open_input_table`.
std::unique_ptr<InputTable> open_found_table(ReadContext context, FoundInput input,
                                             const TableHooks& hooks);

}  // namespace stoker
