#pragma once

// The index of a part, which lies between its rows and its footer. docs/part-format.md specifies
// it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/job/output/part_record.h"
#include "stoker/job/output/row_origins.h"
#include "stoker/job/output/source_file.h"
#include "stoker/job/output/table_description.h"

namespace stoker {

class ParquetWriter;

/// Consecutive rows of a part that came from one file.
struct FileRun {
  int file = 0;
  int64_t rows = 0;
};

struct PartIndex {
  TableDescription table = {};

  /// What `runs` number in version 1. In version 2 they number the files of the part's plan.
  std::vector<SourceFile> files = {};
  std::vector<FileRun> runs = {};
  std::vector<Retry> retries = {};
};

/// `keys` are by model, and then by row.
IndexPlace attach_index(ParquetWriter& part, const PartIndex& index,
                        const std::vector<std::vector<InputKey>>& keys);

/// Nothing if the part has none, or if another program has rewritten the file without it. Throws
/// InputError if the file cannot be read.
std::optional<PartIndex> read_part_index(Storage& storage, const std::string& path,
                                         const PartRecord& record);

/// Of a part that has an index.
std::vector<InputKey> read_part_keys(Storage& storage, const std::string& path,
                                     const PartRecord& record, size_t model);

}  // namespace stoker
