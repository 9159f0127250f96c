#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/table/files/manifests.h"

namespace stoker {

/// What the folders around an input's files record of which of them count. Failures throw
/// InputError.
class FolderRecords {
 public:
  explicit FolderRecords(Storage& storage) : storage_(storage) {}

  /// Reads the records of a folder, given all that it holds.
  void look_at(const std::string& folder, const std::vector<FileEntry>& entries);

  /// Reads those of a folder that the input did not list, and of the folders of which it is a
  /// partition.
  void look_above(const std::string& folder);

  /// Throws if `file`, found below `root`, is one of a Delta, Iceberg, Hudi or similar table, whose
  /// files are not its rows.
  void refuse_table_file(const std::string& root, const std::string& file);

  /// Why the nearest record above `file` leaves it out, as in PassedOver; nothing if it counts.
  std::optional<std::string> reason_to_leave_out(const std::string& file);

  /// Throws if a record lists a file below `root` that is missing and that the input `reaches`,
  /// which is given its path from `root`. Call it once the files found have been asked about.
  void refuse_missing(const std::string& root,
                      const std::function<bool(std::string_view)>& reaches) const;

 private:
  /// Looks at `folder` and at those above it that may belong to the same table.
  void refuse_table_above(const std::string& folder, size_t root_length);

  /// The kind of table that `folder` is, or "". Without `entries`, it looks for each sign.
  std::string_view table_kind(const std::string& folder, const std::vector<FileEntry>* entries);

  Storage& storage_;

  // These are keyed by full paths.
  std::map<std::string, std::vector<InputManifest>> manifests_;
  std::map<std::string, std::string_view> table_kinds_;
  std::set<std::string> listed_folders_;
  std::set<std::string> seen_files_;  ///< Of those that records list.
  std::string outside_tables_;        ///< The last folder that was found to be in no table.
};

}  // namespace stoker
