#include "stoker/job/output/part_folder.h"

#include <algorithm>
#include <optional>

#include "stoker/base/blocking.h"
#include "stoker/base/error.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/part_index.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

size_t count_partition_keys(Storage& storage, const std::string& part) {
  try {
    const auto index = read_part_index(storage, part, read_part_record(storage, part));
    return index ? index->table.partition_by.size() : 0;
  } catch (const OutputError&) {
    return 0;  // Only a marker beside it can then vouch for it.
  }
}

}  // namespace

void refuse_unfinished_input(const JobOptions& options, const std::vector<InputFile>& files,
                             Storage& storage) {
  if (files.size() == 1 && options.input == std::vector{files[0].path}) return;
  std::map<std::string, std::string> part_by_folder;
  for (const InputFile& file : files) {
    if (parse_part_name(file_name_of(file.path))) part_by_folder[folder_of(file.path)] = file.path;
  }
  std::map<std::string, size_t> keys_by_job;
  for (const auto& [folder, part] : part_by_folder) {
    if (storage.find(join_path(folder, kSuccessMarker))) continue;
    // With --partition-by the marker lies above the job's own key=value folders. One further up is
    // another table's.
    const auto [keys, is_new] =
        keys_by_job.try_emplace(parse_part_name(file_name_of(part)).value().job_id);
    if (is_new) keys->second = count_partition_keys(storage, part);
    std::string output = full_path(folder);
    for (size_t key = 0; key < keys->second; ++key) output = folder_of(output);
    if (storage.find(join_path(output, kSuccessMarker))) continue;
    throw InputError(
        "{0} has no {1}: the job that writes it is unfinished, and rows may be missing; finish "
        "that job or, to read the parts as they are, copy them and add an empty {1}",
        folder, kSuccessMarker);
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

PartFolder::PartFolder(std::shared_ptr<Storage> storage, const JobDefinition& job,
                       TableDescription table)
    : storage_(std::move(storage)),
      path_(job.options.output),
      marker_path_(join_path(path_, kSuccessMarker)),
      table_(std::move(table)),
      job_(take_fingerprint(job, table_)),
      job_id_(job_id_of(job_)),
      partition_count_(std::ssize(job.input.partition_bytes())),
      part_rows_(job.options.part_rows) {}

std::string PartFolder::path_of(PartStart start) const {
  return join_path(path_, format_part_name({start, job_id_}, partition_count_));
}

FolderListing PartFolder::list() const {
  FolderListing listing{list_output(*storage_, path_)};
  for (const auto* paths : {&listing.commit_markers, &listing.manifests}) {
    for (const auto& [generation, path] : *paths) listing.other_parts.push_back(path);
  }
  for (const auto& [name, relative_path, size] : listing.parts) {
    std::string path = join_path(path_, relative_path);
    const bool own = path == path_of(name.start) && name.start.partition < partition_count_ &&
                     name.start.first_row % part_rows_ == 0;
    // Azure shows a blob as empty while it is being copied into place.
    if (own && size == 0 && is_url(path_)) continue;
    (own ? listing.own_parts[name.start] : listing.other_parts.emplace_back()) = std::move(path);
  }
  return listing;
}

void PartFolder::refuse_other_jobs(const FolderListing& listing) const {
  if (listing.other_parts.empty()) return;
  if (listing.has_generations()) refuse_different_job(path_, "another run has begun to update it");
  const std::string& part = listing.other_parts.front();
  Fingerprint stored;
  try {
    stored = read_part_record(*storage_, part).job;
  } catch (const OutputError& fault) {
    refuse_different_job(path_, fmt::format("{}: {}", file_name_of(part), fault.what()));
  }
  if (stored != job_) refuse(stored, describe_changes(stored, job_));
  refuse_different_job(path_, fmt::format("{} has been renamed", file_name_of(part)));
}

void PartFolder::refuse(const Fingerprint& stored, std::string_view reason) const {
  if (stored.contains("--limit") || find_conflict(split_fingerprint(stored), table_))
    refuse_different_job(path_, reason);
  refuse_without_incremental(path_, reason);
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

bool PartFolder::publish_in_place_of_others(PendingFile& file, const std::string& path) {
  const BlockingScope blocking;
  const std::lock_guard lock(replacing_);
  if (!replaced_) return false;
  remove_success_marker();
  file.publish();
  const FolderListing listing = list();
  std::erase(*replaced_, path);
  remove_files(*storage_, listing.other_parts);
  remove_files(*storage_, *replaced_);
  remove_empty_folders(*storage_, listing);
  remove_success_marker();  // A shard may have counted those files just before they went.
  replaced_.reset();
  return true;
}

bool PartFolder::is_ours() {
  std::unique_lock lock(mutex_);
  const std::string claim = claim_;
  lock.unlock();
  // Another job can come in only by --overwrite, which removes the claim. That spares a listing
  // for each part.
  return claim.empty() ? list().other_parts.empty() : storage_->find(claim).has_value();
}

void PartFolder::publish(PendingFile& file, const std::string& path) {
  const bool is_published = publish_in_place_of_others(file, path);
  if (is_published || is_ours()) {
    try {
      if (!is_published) file.publish();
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
    // An update may have adopted the part. If not, the next one removes it.
    if (const FolderListing listing = list(); listing.has_generations()) {
      remove_success_marker();
    } else if (!listing.other_parts.empty()) {
      storage_->remove(path);
    }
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
  const FolderListing after = list();
  if (after.own_parts == listing.own_parts && !after.has_generations()) return finish();
  storage_->remove(marker_path_);  // An update, or a run with --overwrite, began meanwhile.
  return false;
}

}  // namespace stoker
