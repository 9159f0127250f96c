#pragma once

// A deletion vector marks rows of a Parquet file as deleted, so that the file is not rewritten.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/table/storage/storage.h"

namespace stoker {

/// The descriptor in a Delta table's log, with the protocol's names.
struct DeletionVector {
  std::string table;         ///< The table's folder.
  std::string storage_type;  ///< "u" for a file in the table, "p" for any file, "i" for inline.
  std::string path_or_inline;
  int64_t offset = 0;
  int64_t size_in_bytes = 0;
  int64_t cardinality = 0;
};

/// As `InputFile::deletions_id`. A writer never changes a vector, but makes a new one.
std::string deletions_id(const DeletionVector& vector);

/// Whether each row of `file`, which has `rows`, is deleted, up to the last one that is. Throws
/// InputError, naming the file, if the vector is missing or damaged.
std::vector<bool> read_deleted_rows(const DeletionVector& vector, Storage& storage,
                                    std::string_view file, int64_t rows);

}  // namespace stoker
