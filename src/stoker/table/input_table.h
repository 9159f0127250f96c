#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/base/notify.h"
#include "stoker/base/row_stream.h"
#include "stoker/table/columns/column_request.h"
#include "stoker/table/passed_over.h"
#include "stoker/table/storage/storage.h"
#include "stoker/table/table_listing.h"

namespace stoker {

struct InputFile {
  std::string path;
  std::string relative_path;  ///< Stays the same when the input is moved or mounted elsewhere.
  int64_t size = 0;

  /// Of a Delta table's file, which never changes: it differs whenever the rows that are deleted
  /// from the file do. Empty if none are.
  std::string deletions_id = {};
};

/// Empty for any input but a Delta table.
struct DeltaIdentity {
  std::string table_id = {};
  std::string columns = {};  ///< Their names and types.
  std::string mapping = {};  ///< Their names in the files, if those are others.

  bool operator==(const DeltaIdentity&) const = default;
};

/// A job's input: rows in a fixed order, divided into consecutive partitions. The division depends
/// only on the files and the partition flags, never on the machine. Safe to use from several
/// threads.
class InputTable {
 public:
  virtual ~InputTable() = default;

  /// In row order. Empty for standard input, which is one partition that can be read once.
  virtual const std::vector<InputFile>& files() const = 0;

  /// The other files that `--input` reaches.
  virtual std::vector<PassedOver> passed_over() const { return {}; }

  /// Whether the files are images. Each is then a row, whose input is the file's path.
  virtual bool lists_images() const { return false; }

  /// Of CSV files with no header, if their rows had to show it. A line feed stands for one column.
  virtual std::optional<char> found_delimiter() const { return std::nullopt; }

  virtual DeltaIdentity delta_identity() const { return {}; }

  /// The schema of `InputRows::carried`: `--keep` applied, and no metadata but annotations.
  virtual std::shared_ptr<arrow::Schema> carried_schema() const = 0;

  /// The names of a request's columns: `--column` or the only one that could be meant, or else
  /// `--columns`; and then `--pair-column`. Or just those of its template.
  virtual std::vector<std::string> columns(size_t request) const = 0;

  /// The stored bytes of each partition; there is at least one, which may have no rows.
  virtual const std::vector<int64_t>& partition_bytes() const = 0;

  /// A partition's rows, if opening the input told how many there are. Only for estimates.
  virtual std::optional<int64_t> known_rows(size_t /*partition*/) const { return std::nullopt; }

  /// See ChangedRules.
  virtual std::set<std::string> changed_rules() const { return {}; }

  /// Those and the ones that only reading all of the input shows.
  virtual std::set<std::string> changed_rules_throughout() const { return changed_rules(); }

  /// As `Streams::largest_piece_bytes`.
  virtual std::optional<int64_t> largest_piece_bytes() const { return std::nullopt; }

  /// Reads one partition, less its first `skip_rows` rows.
  virtual std::unique_ptr<RowSource> read(size_t partition, int64_t skip_rows) const = 0;
};

struct FoundInput;

/// For reading only some of an input's files.
struct FileChoice {
  /// Takes files out, maybe all, and may change how the others are read.
  std::function<void(FoundInput&, ReadOptions&)> choose = {};

  bool allows_no_files = false;  ///< In a folder.

  /// Whether this input may be a pattern that matches nothing, or a folder that an object store
  /// lacks, as it does an empty one.
  std::function<bool(const std::string& input)> allows_no_match = [](const std::string&) {
    return false;
  };
};

/// Finds the files of `options.input`, settles their schema and divides them. Throws InputError
/// for a missing, damaged or ambiguous file, and UsageError for a column that is not there.
/// `cancellation` and what `notify` uses must outlive the table, and the table its sources.
std::unique_ptr<InputTable> open_input_table(const ReadOptions& options,
                                             std::shared_ptr<Storage> storage, const Notify& notify,
                                             const Cancellation& cancellation,
                                             const TableHooks& hooks = {},
                                             const FileChoice& choice = {});

/// The first `limit` rows of `table`, as one partition of unknown size. The rest is never read.
std::unique_ptr<InputTable> take_first_rows(std::unique_ptr<InputTable> table, int64_t limit);

}  // namespace stoker
