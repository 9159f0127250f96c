#pragma once

// What a folder of version 2 holds, or is to hold. docs/part-format.md specifies it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/job/output/output_listing.h"
#include "stoker/job/output/part_index.h"

namespace stoker {

/// As `FileRun::file`: these rows are to be left out.
inline constexpr int kDroppedFile = -1;

struct StoredPart {
  std::string path;  ///< From the output folder.
  int64_t size = 0;
  int64_t rows = 0;
  std::vector<FileRun> runs = {};  ///< They number the manifest's files.
  std::vector<Retry> retries = {};

  /// By row.
  std::vector<int> row_files() const;
};

/// The parts that a plan is to add.
struct Work {
  std::vector<int> files = {};  ///< To read, in row order.

  /// Replaced parts, some of whose rows go on into new ones.
  std::vector<StoredPart> carried = {};

  /// The paths of Parquet files that may have results for the rows of `files`.
  std::vector<std::string> donors = {};

  /// A hash of all else that decides which rows each part has.
  std::string layout = {};

  bool drops_files = false;  ///< By `--missing-files drop`.
};

/// A plan has an odd number, and the version that it leads to has the next.
inline bool is_plan(const Generation& generation) { return generation.number % 2 == 1; }
inline int64_t next_plan_number(int64_t after) { return (after + 1) | 1; }

/// With `work` it is a plan, and without it a whole version of the table.
struct Manifest {
  Generation generation = {};
  Generation base = {};     ///< The committed manifest that it follows.
  bool overwrites = false;  ///< It keeps nothing of that one, so it could follow any.

  TableDescription table = {};
  std::vector<SourceFile> files = {};
  std::vector<StoredPart> parts = {};
  std::optional<Work> work = {};

  std::vector<std::string> replaced = {};  ///< The paths of the base's parts that it does not keep.
  int64_t base_rows = 0;

  int64_t rows() const;
};

/// Sets the id from the content, so that runs with the same plan share it. The file is Parquet with
/// no rows and these columns, so readers of the folder can take it in.
void write_manifest(Storage& storage, const std::string& folder, Manifest& manifest,
                    const std::shared_ptr<arrow::Schema>& columns);

/// Throws OutputError, naming the file, if it is damaged or of a later release.
Manifest read_manifest(Storage& storage, const std::string& path, const Generation& generation);

}  // namespace stoker
