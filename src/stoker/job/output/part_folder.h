#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "stoker/base/notify.h"
#include "stoker/base/transformed.h"
#include "stoker/job/output/part_record.h"
#include "stoker/table/input_table.h"
#include "stoker/table/storage/storage.h"

namespace stoker {

/// What an output folder holds, by the names alone.
struct FolderListing {
  std::map<PartStart, std::string> own_parts;  ///< The paths of this job's parts.
  std::vector<std::string> other_parts;        ///< Those of other jobs.
  std::vector<std::string> leftovers;          ///< Unpublished parts, of any job.
  std::vector<std::string> foreign_tables;     ///< Not stoker's, but readers would take them in.
  bool marked_complete = false;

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
  PartFolder(std::shared_ptr<Storage> storage, std::string path, Fingerprint job,
             int64_t partition_count, int64_t part_rows);

  int64_t part_rows() const { return part_rows_; }
  std::atomic<int>& open_writers() { return open_writers_; }
  const Fingerprint& job() const { return job_; }
  std::string path_of(PartStart start) const;

  /// The folder must exist.
  FolderListing list() const;

  /// Throws OutputError, naming what differs, if the listing has another job's parts.
  void refuse_other_jobs(const FolderListing& listing) const;

  [[noreturn]] void refuse_as_different_job(std::string_view reason) const;

  /// Reads the footers of this job's parts. A damaged one is reported and left out, to be redone.
  std::map<PartStart, PartExtent> read_extents(const std::vector<PartStart>& starts,
                                               const Notify& notify) const;

  /// Removes `_SUCCESS`, and then the files.
  void reopen(const std::vector<std::string>& files_to_remove) const;

  std::unique_ptr<PendingFile> create(PartStart start) const;

  /// Throws OutputError, leaving no new part, if another job has taken the folder.
  void publish(PendingFile& file, PartStart start);

  /// If the parts tile the input and `is_current` accepts them, removes leftovers, writes
  /// `_SUCCESS` and returns true.
  bool mark_if_complete(const Notify& notify,
                        const std::function<bool(const FolderListing&)>& is_current) const;

 private:
  /// Whether the folder is still this job's alone.
  bool is_ours();
  bool tiles_input(const FolderListing& listing, const Notify& notify) const;

  std::shared_ptr<Storage> storage_;
  std::string path_;
  std::string marker_path_;
  Fingerprint job_;
  std::string job_id_;
  int64_t partition_count_;
  int64_t part_rows_;
  std::atomic<int> open_writers_ = 0;

  std::mutex mutex_;
  std::string claim_;  ///< A part of ours that was seen with no other job's beside it, or empty.
};

}  // namespace stoker
