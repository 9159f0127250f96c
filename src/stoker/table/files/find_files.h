#pragma once

#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/table/table_file.h"

namespace stoker {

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
};

inline bool is_columnar(InputFormat format) {
  return format == InputFormat::kParquet || format == InputFormat::kArrow;
}

struct FoundInput {
  std::vector<FoundFile> files;  ///< In row order.
  bool is_pipe = false;          ///< The one file is a pipe, whose path may be "-".

  /// The columns that a Delta table declares; null for any other input.
  std::shared_ptr<arrow::Schema> declared_schema = {};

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
