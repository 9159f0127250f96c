#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/notify.h"
#include "stoker/base/transformed.h"
#include "stoker/job/output/output_listing.h"
#include "stoker/job/output/table_description.h"
#include "stoker/table/input_table.h"
#include "stoker/table/storage/storage.h"

namespace stoker {

/// A listing as one job of version 1 sees it.
struct FolderListing : OutputListing {
  std::map<PartStart, std::string> own_parts = {};  ///< The paths of this job's parts.
  std::vector<std::string> other_parts = {};  ///< Other jobs' manifests, and then their parts.

  std::vector<PartStart> own_starts() const {
    return transformed(own_parts, [](const auto& part) { return part.first; });
  }
};

/// Throws InputError if `files` are parts of a job that is not complete, unless `--input` names
/// just one part.
void refuse_unfinished_input(const JobOptions& options, const std::vector<InputFile>& files,
                             Storage& storage);

/// Whether `output` is a folder with parts that were made without this one of the ChangedRules.
bool was_begun_without(const std::string& rule, const std::string& output, Storage& storage);

/// One job's view of an output folder that other runs, of this job or another, may be using at the
/// same time. docs/part-format.md says how they keep out of each other's way without a lock. Safe
/// to use from several threads.
class PartFolder {
 public:
  /// `table` is from `describe_table`.
  PartFolder(std::shared_ptr<Storage> storage, const JobDefinition& job, TableDescription table);

  const std::string& job_id() const { return job_id_; }
  const Fingerprint& job() const { return job_; }
  std::string path_of(PartStart start) const;

  FolderListing list() const;

  /// Throws OutputError, naming what differs, if the listing has another job's parts.
  void refuse_other_jobs(const FolderListing& listing) const;

  /// Throws OutputError. `stored` is the fingerprint of the folder's parts.
  [[noreturn]] void refuse(const Fingerprint& stored, std::string_view reason) const;

  /// Reads the footers of this job's parts. A damaged one is reported and left out, to be redone.
  std::map<PartStart, PartExtent> read_extents(const std::vector<PartStart>& starts,
                                               const Notify& notify) const;

  void remove_success_marker() const { storage_->remove(marker_path_); }

  /// Has the first `publish` go on to remove these of the job's own parts, and every other job's.
  void replace_after_first_part(std::vector<std::string> own_parts) {
    replaced_ = std::move(own_parts);
  }
  bool is_yet_to_replace() const { return replaced_.has_value(); }

  /// Throws OutputError, leaving no new part, if another job has taken the folder.
  void publish(PendingFile& file, const std::string& path);

  /// If the parts tile the input and `is_current` accepts them, removes leftovers, writes
  /// `_SUCCESS` and returns true.
  bool mark_if_complete(const Notify& notify,
                        const std::function<bool(const FolderListing&)>& is_current) const;

 private:
  /// Whether the folder is still this job's alone.
  bool is_ours();

  /// Publishes the file and returns true, if it is the first of a run with `--overwrite`.
  bool publish_in_place_of_others(PendingFile& file, const std::string& path);
  bool tiles_input(const FolderListing& listing, const Notify& notify) const;

  std::shared_ptr<Storage> storage_;
  std::string path_;
  std::string marker_path_;
  TableDescription table_;
  Fingerprint job_;
  std::string job_id_;
  int64_t partition_count_;
  int64_t part_rows_;

  std::mutex
      replacing_;  ///< Held while that is done, since a later part may have a stale one's name.
  std::optional<std::vector<std::string>> replaced_;

  std::mutex mutex_;
  std::string claim_;  ///< A part of ours that was seen with no other job's beside it, or empty.
};

}  // namespace stoker
