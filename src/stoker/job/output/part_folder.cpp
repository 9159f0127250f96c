#include "stoker/job/output/part_folder.h"

#include <algorithm>
#include <optional>
#include <set>

#include "stoker/base/error.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

constexpr std::string_view kMarkerName = "_SUCCESS";

/// Parquet files, and the folders of a partitioned or Delta table.
bool is_table_data(const FileEntry& entry) {
  const std::string_view name = file_name_of(entry.path);
  if (name == "_delta_log") return true;
  if (name.starts_with('.') || name.starts_with('_')) return false;
  return name.ends_with(".parquet") || (entry.is_folder && name.find('=') != name.npos);
}

}  // namespace

void refuse_unfinished_input(const JobOptions& options, const std::vector<InputFile>& files,
                             Storage& storage) {
  if (files.size() == 1 && options.input == std::vector{files[0].path}) return;
  std::set<std::string> folders;
  for (const InputFile& file : files) {
    if (parse_part_name(file_name_of(file.path))) folders.insert(folder_of(file.path));
  }
  for (const std::string& folder : folders) {
    if (storage.find(join_path(folder, kMarkerName))) continue;
    throw InputError(
        "{0} has no {1}: the job that writes it is unfinished, and rows may be missing; finish "
        "that "
        "job or, to read the parts as they are, copy them and add an empty {1}",
        folder, kMarkerName);
  }
}

bool was_begun_without(const std::string& rule, const std::string& output, Storage& storage) {
  if (output.empty() || !storage.find(output).value_or(FileEntry()).is_folder) return false;
  for (const FileEntry& entry : storage.list(output)) {
    if (!parse_part_name(file_name_of(entry.path))) continue;
    try {
      const Fingerprint job = read_part_record(storage, entry.path).job;
      Fingerprint with_rule = job;
      add_rules({rule}, with_rule);
      return with_rule != job;
    } catch (const OutputError&) {  // NOLINT(bugprone-empty-catch)
      // A damaged part says nothing, and is dealt with when the folder is opened.
    }
  }
  return false;
}

PartFolder::PartFolder(std::shared_ptr<Storage> storage, std::string path, Fingerprint job,
                       int64_t partition_count, int64_t part_rows)
    : storage_(std::move(storage)),
      path_(std::move(path)),
      marker_path_(join_path(path_, kMarkerName)),
      job_(std::move(job)),
      job_id_(job_id_of(job_)),
      partition_count_(partition_count),
      part_rows_(part_rows) {}

std::string PartFolder::path_of(PartStart start) const {
  return join_path(path_, format_part_name({start, job_id_}, partition_count_));
}

FolderListing PartFolder::list() const {
  FolderListing listing;
  for (FileEntry& entry : storage_->list(path_)) {
    const std::string_view name = file_name_of(entry.path);
    if (const auto part = entry.is_folder ? std::nullopt : parse_part_name(name)) {
      const bool own = name == file_name_of(path_of(part->start)) &&
                       part->start.partition < partition_count_ &&
                       part->start.first_row % part_rows_ == 0;
      // Azure shows a blob as empty while it is being copied into place.
      if (own && entry.size == 0 && is_url(path_)) continue;
      (own ? listing.own_parts[part->start] : listing.other_parts.emplace_back()) =
          std::move(entry.path);
    } else if (name == kMarkerName) {
      listing.marked_complete = true;
    } else if (const auto intended = intended_name_of(name)) {
      if (intended == kMarkerName || parse_part_name(*intended)) {
        listing.leftovers.push_back(std::move(entry.path));
      }
    } else if (is_table_data(entry)) {
      listing.foreign_tables.push_back(std::move(entry.path));
    }
  }
  return listing;
}

void PartFolder::refuse_other_jobs(const FolderListing& listing) const {
  if (listing.other_parts.empty()) return;
  const std::string& part = listing.other_parts.front();
  std::string reason;
  try {
    reason = describe_changes(read_part_record(*storage_, part).job, job_);
    if (reason.empty()) reason = fmt::format("{} has been renamed", file_name_of(part));
  } catch (const OutputError& fault) {
    reason = fmt::format("{}: {}", file_name_of(part), fault.what());
  }
  refuse_as_different_job(reason);
}

void PartFolder::refuse_as_different_job(std::string_view reason) const {
  throw OutputError(
      "{} holds the results of a different job ({}); undo the change to carry on with them, "
      "replace them with --overwrite, or choose another --output",
      path_, reason);
}

std::map<PartStart, PartExtent> PartFolder::read_extents(const std::vector<PartStart>& starts,
                                                         const Notify& notify) const {
  std::vector<std::optional<PartExtent>> found(starts.size());
  for_each_file(starts.size(), is_url(path_), [&](size_t index) {
    const std::string path = path_of(starts[index]);
    try {
      const PartRecord record = read_part_record(*storage_, path);
      if (record.start != starts[index] || record.rows > part_rows_ ||
          (record.rows < part_rows_ && !record.ends_partition)) {
        throw OutputError("its record does not fit its name");
      }
      found[index] = {record.rows, record.input_bytes, record.ends_partition, record.origin};
    } catch (const UnknownPartVersion& fault) {
      throw OutputError("{}: {}; carry on with a later release, or start again with --overwrite",
                        path, fault.what());
    } catch (const OutputError& fault) {
      notify(fmt::format("{} must be written again: {}", path, fault.what()));
    }
  });
  std::map<PartStart, PartExtent> extents;
  for (size_t index = 0; index < starts.size(); ++index) {
    if (found[index]) extents.emplace(starts[index], *found[index]);
  }
  return extents;
}

void PartFolder::reopen(const std::vector<std::string>& files_to_remove) const {
  storage_->remove(marker_path_);
  if (files_to_remove.empty()) return;
  for_each_file(files_to_remove.size(), is_url(path_),
                [&](size_t index) { storage_->remove(files_to_remove[index]); });
  storage_->remove(marker_path_);  // A shard may have counted those files just before they went.
}

std::unique_ptr<PendingFile> PartFolder::create(PartStart start) const {
  return storage_->create(path_of(start));
}

bool PartFolder::is_ours() {
  std::unique_lock lock(mutex_);
  const std::string claim = claim_;
  lock.unlock();
  // Another job can come in only by --overwrite, which removes the claim. That spares a listing
  // for each part.
  return claim.empty() ? list().other_parts.empty() : storage_->find(claim).has_value();
}

void PartFolder::publish(PendingFile& file, PartStart start) {
  const std::string path = path_of(start);
  if (is_ours()) {
    try {
      file.publish();
    } catch (const OutputError&) {
      // A copy of this run that completes the job takes our hidden file for a leftover.
      if (!storage_->find(marker_path_) || !storage_->find(path)) throw;
    }
    // Of two jobs that both publish and then look, at least one sees the other.
    if (is_ours()) {
      const std::lock_guard lock(mutex_);
      if (claim_.empty()) claim_ = path;
      return;
    }
    if (!list().other_parts.empty()) storage_->remove(path);
  }
  throw OutputError(
      "another run has written a different job to {} or removed this job's parts; give each job "
      "its own --output",
      path_);
}

bool PartFolder::tiles_input(const FolderListing& listing, const Notify& notify) const {
  // A part that another follows is full, so only the last of each partition has to be read.
  std::vector<PartStart> last_parts;
  for (const auto& [start, path] : listing.own_parts) {
    if (start.first_row == 0) {
      last_parts.push_back(start);
    } else if (!last_parts.empty() &&
               last_parts.back() == PartStart{start.partition, start.first_row - part_rows_}) {
      last_parts.back() = start;
    } else {
      return false;
    }
  }
  if (std::ssize(last_parts) != partition_count_) return false;
  const auto ends = [](const auto& part) { return part.second.ends_partition; };
  return std::ranges::count_if(read_extents(last_parts, notify), ends) == partition_count_;
}

bool PartFolder::mark_if_complete(
    const Notify& notify, const std::function<bool(const FolderListing&)>& is_current) const {
  const FolderListing listing = list();
  refuse_other_jobs(listing);
  if (!tiles_input(listing, notify) || !is_current(listing)) return false;
  // These go after the marker is written, which tells another run why its hidden file has gone.
  const auto finish = [&] {
    for (const std::string& leftover : listing.leftovers) storage_->remove(leftover);
    return true;
  };
  if (listing.marked_complete) return finish();

  try {
    storage_->create(marker_path_)->publish();
  } catch (const OutputError&) {
    if (!storage_->find(marker_path_)) throw;  // Or else another shard was just as late.
  }
  if (list().own_parts == listing.own_parts) return finish();
  storage_->remove(marker_path_);  // A run with --overwrite began meanwhile.
  return false;
}

}  // namespace stoker
