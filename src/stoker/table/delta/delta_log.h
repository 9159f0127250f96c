#pragma once

// The log of a Delta table that stoker writes, through the package deltalake.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

namespace stoker {

struct DeltaFile {
  std::string path;  ///< From the table's folder, as it is stored: not escaped as a URL.
  int64_t size = 0;
  int64_t rows = 0;  ///< Of a file in the table, those not deleted; -1 if the log does not say.

  /// Of a file to add: the text of each partition column's value, as in `PartitionedRows::Group`.
  std::vector<std::optional<std::string>> partition_values = {};
};

/// The latest version of a table.
struct DeltaSnapshot {
  int64_t version = 0;
  int64_t generation = 0;  ///< That of stoker's last commit; 0 if there is none.
  std::vector<DeltaFile> files = {};
};

/// What a table is to be.
struct DeltaLayout {
  std::shared_ptr<arrow::Schema> schema;  ///< From `delta_schema`, with the partition columns.
  std::vector<std::string> partition_by = {};

  /// Whether every file that the table has now goes, as with `--overwrite`.
  bool replaces_all = false;
};

struct DeltaCommit {
  DeltaLayout layout;
  std::optional<int64_t> read_version = {};  ///< Nothing if there was no table.
  int64_t generation = 0;
  std::vector<DeltaFile> added = {};
  std::vector<std::string> removed = {};  ///< Paths in that version; unused with `replaces_all`.

  /// Whether other programs' copies of stoker's rows are among those. It is refused if the table's
  /// history shows that one of them has edited a row.
  bool removes_copies = false;
};

/// Called on the job's thread. Each is empty in a program without Python, and throws OutputError.
struct DeltaLogHooks {
  /// Nothing if the folder has no table yet.
  std::function<std::optional<DeltaSnapshot>(const std::string& folder)> read = {};

  /// Throws, naming the cause, if `commit` would. The table need not exist, and nothing is written.
  std::function<void(const std::string& folder, const DeltaCommit&)> check = {};

  /// Makes one new version, with the layout's columns and, unless it replaces all, those that
  /// others have added. Returns false, having changed nothing, if the latest is no longer
  /// `read_version`.
  std::function<bool(const std::string& folder, const DeltaCommit&)> commit = {};
};

}  // namespace stoker
