#pragma once

// What can be said of an output folder without a model, and without changing anything.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/notify.h"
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

  /// Those of an unfinished run that is to add to them or replace them.
  std::vector<std::string> pending_parts = {};
};

/// Throws OutputError if `folder` is missing or holds no job of stoker's.
OutputContents inspect_output(const std::string& folder, const std::shared_ptr<Storage>& storage,
                              const TableHooks& hooks, const Notify& notify);

struct FileCount {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t stored_rows = 0;  ///< That the output has of them.
  std::string example = {};
};

/// How the input differs from what an output was made from.
struct InputChanges {
  FileCount unchanged = {};
  FileCount added = {};
  FileCount changed = {};
  FileCount retried = {};      ///< Unchanged, but some of their rows are to be tried again.
  FileCount missing = {};      ///< Gone since the last run.
  FileCount kept = {};         ///< Gone earlier, and their rows were kept.
  bool drops_missing = false;  ///< The rows of those two are to go.

  /// Why the run would stop, if it would.
  std::optional<std::string> refusal = {};
};

/// What `--incremental` would find for `options.input`, `output` and `missing_files`. The flags
/// that find files, such as `--input-format`, are taken from the output.
InputChanges preview_update(const JobOptions& options, const std::shared_ptr<Storage>& storage,
                            const TableHooks& hooks, const Notify& notify);

}  // namespace stoker
