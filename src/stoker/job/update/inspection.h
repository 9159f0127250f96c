#pragma once

// What can be said of an output folder without a model, and without changing anything.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/notify.h"
#include "stoker/job/update/input_changes.h"
#include "stoker/options/options.h"
#include "stoker/table/storage/storage.h"
#include "stoker/table/table_listing.h"

namespace stoker {

struct OutputContents {
  FolderFormat format = FolderFormat::kParquet;
  int format_version = 1;
  bool complete = false;  ///< No run is unfinished, and no part is missing or damaged.
  std::vector<std::string> partition_by = {};
  std::optional<int64_t> delta_version = {};
  std::string error_column = {};

  /// The full paths of the parts that hold the table's rows, each row once. For a job that has
  /// never been complete, those that it has finished.
  std::vector<std::string> parts = {};

  /// Of a Delta table: the rows of parts that have been compacted and then vacuumed.
  int64_t vacuumed_rows = 0;

  /// Those of an unfinished run that is to add to them or replace them.
  std::vector<std::string> pending_parts = {};
};

/// Throws OutputError if `folder` is missing or holds no job of stoker's.
OutputContents inspect_output(const std::string& folder, const std::shared_ptr<Storage>& storage,
                              const TableHooks& hooks, const Notify& notify);

/// What `--incremental` would find for `options.input`, `output` and `missing_files`. The flags
/// that find files, such as `--input-format`, are taken from the output.
InputChanges preview_update(const JobOptions& options, const std::shared_ptr<Storage>& storage,
                            const TableHooks& hooks, const Notify& notify);

}  // namespace stoker
