#include "stoker/job/update/commits.h"

#include <algorithm>
#include <unordered_set>

#include "stoker/base/blocking.h"
#include "stoker/job/update/delta_output.h"
#include "stoker/table/delta/delta_schema.h"
#include "stoker/table/partitioned/partition_keys.h"

namespace stoker {
namespace {

PartitionKeys keys_of_table(const TableDescription& table, FolderFormat format) {
  return {format == FolderFormat::kDelta ? delta_schema(*table.schema) : table.schema,
          table.partition_by, format};
}

bool has_all_parts(const OutputListing& listing, const Manifest& manifest) {
  return std::ranges::all_of(manifest.parts,
                             [&](const StoredPart& part) { return has_part(listing, part.path); });
}

}  // namespace

/// Some readers take every file below a plain folder for data, and need it to have all the keys.
std::string Commits::manifest_folder(const Manifest& manifest) const {
  if (format_ == FolderFormat::kDelta) return join_path(folder_, kManifestFolder);
  if (manifest.table.partition_by.empty()) return folder_;
  return join_path(folder_, keys_of_table(manifest.table, format_).null_folder());
}

std::string Commits::manifest_path(const Manifest& manifest) const {
  return join_path(manifest_folder(manifest), manifest_name(manifest.generation));
}

void Commits::require_latest(const Generation& generation) const {
  if (list_output(storage_, folder_, Listed::kManifests).latest() != generation)
    throw Superseded(folder_);
}

void Commits::publish_marker(const std::string& path) const {
  try {
    if (!storage_.find(path)) storage_.create(path)->publish();
  } catch (const OutputError&) {
    if (!storage_.find(path)) throw;  // Or else another run was just as quick.
  }
}

void Commits::remove_success_marker() const {
  if (format_ == FolderFormat::kParquet) storage_.remove(join_path(folder_, kSuccessMarker));
}

/// Where a file has a hidden name until it is published, a run that starts meanwhile takes it for a
/// leftover.
void Commits::publish_manifest(Manifest& manifest) const {
  constexpr int kMostAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    try {
      return write_manifest(storage_, manifest_folder(manifest), manifest,
                            keys_of_table(manifest.table, format_).stored_schema());
    } catch (const OutputError&) {
      if (attempt == kMostAttempts) throw;
    }
  }
}

void Commits::propose(Manifest& manifest) const {
  try {
    if (format_ == FolderFormat::kDelta) check_delta_commit(manifest, folder_, storage_, delta_);
    publish_manifest(manifest);
  } catch (const Superseded&) {
    throw;
  } catch (const OutputError&) {
    // A run that commits changes the log, and takes our hidden file for a leftover.
    if (list_output(storage_, folder_, Listed::kManifests).committed() <= manifest.base ||
        manifest.overwrites)
      throw;
    throw Superseded(folder_);
  }
  const OutputListing listing = list_output(storage_, folder_, Listed::kManifests);
  const Generation committed = listing.committed();
  const bool follows_base = manifest.overwrites ? committed.number < manifest.generation.number
                                                : committed == manifest.base;
  if (listing.latest() != manifest.generation ||
      (!follows_base && committed != manifest.generation))
    throw Superseded(folder_);
  if (!manifest.work) remove_success_marker();

  // That is how their runs learn of this one, without a listing for each part.
  for (const auto& [generation, path] : listing.manifests) {
    if (manifest.work && is_plan(generation) && generation < manifest.generation)
      storage_.remove(path);
  }
}

void Commits::remove_older_manifests(const OutputListing& listing,
                                     const Generation& generation) const {
  for (const auto* files : {&listing.commit_markers, &listing.manifests}) {
    for (const auto& [other, path] : *files) {
      if (other < generation) storage_.remove(path);
    }
  }
}

std::vector<std::string> Commits::unused_files(const OutputListing& listing,
                                               const Manifest& manifest) const {
  std::unordered_set<std::string_view> used;
  for (const StoredPart& part : manifest.parts) used.insert(part.path);
  // A Delta table's earlier versions stay readable until it is vacuumed.
  const int64_t after_base =
      manifest.overwrites ? manifest.generation.number - 1 : manifest.base.number + 1;
  const int64_t oldest = format_ == FolderFormat::kDelta ? after_base : 0;
  std::vector<std::string> unused;
  for (const auto& [name, path, size] : listing.parts) {
    if (name.generation >= oldest && name.generation <= manifest.generation.number &&
        !used.contains(path))
      unused.push_back(join_path(folder_, path));
  }
  return unused;
}

void Commits::commit(const Manifest& manifest) const {
  publish_marker(commit_marker_path(manifest_path(manifest)));
  const OutputListing listing = list_output(storage_, folder_);
  require_latest(manifest.generation);

  if (format_ == FolderFormat::kDelta) commit_to_delta_log(manifest, listing, folder_, delta_);
  const std::vector<std::string> unused = unused_files(listing, manifest);
  if (!unused.empty()) remove_success_marker();
  remove_files(storage_, unused);
  remove_files(storage_, listing.leftovers);
  remove_older_manifests(listing, manifest.generation);
  if (!unused.empty() || listing.manifests.size() > 1) remove_empty_folders(storage_, listing);
  if (format_ == FolderFormat::kDelta || !has_all_parts(listing, manifest)) return;

  publish_marker(join_path(folder_, kSuccessMarker));
  // A run that has published a part since the listing may have removed the marker too early.
  const OutputListing after = list_output(storage_, folder_);
  if (after.latest() == manifest.generation && unused_files(after, manifest).empty()) return;
  remove_success_marker();
  throw Superseded(folder_);
}

bool Commits::is_settled(const OutputState& state) const {
  const OutputListing& listing = state.listing;
  const Manifest& base = state.base.value();
  const bool is_published =
      format_ == FolderFormat::kDelta
          ? state.snapshot && state.snapshot->generation >= base.generation.number
          : listing.marked_complete || !state.lost_parts.empty();
  return is_published && listing.manifests.size() == 1 && listing.commit_markers.size() == 1 &&
         listing.leftovers.empty() && unused_files(listing, base).empty();
}

/// A plain folder's readers would otherwise get both jobs' rows until the new one is complete. The
/// plan's marker keeps any other run from following the version that goes.
void Commits::remove_overwritten(const Manifest& plan) const {
  publish_marker(commit_marker_path(manifest_path(plan)));
  const OutputListing listing = list_output(storage_, folder_);
  require_latest(plan.generation);
  remove_older_manifests(listing, plan.generation);
  const std::vector<std::string>& donors = plan.work.value().donors;
  std::vector<std::string> old_parts;
  for (const auto& [name, path, size] : listing.parts) {
    if (name.generation < plan.generation.number && !std::ranges::binary_search(donors, path))
      old_parts.push_back(join_path(folder_, path));
  }
  remove_files(storage_, old_parts);
}

void Commits::publish_part(const Manifest& plan, PendingFile& file) {
  const BlockingScope blocking;
  const auto require_plan = [&, path = manifest_path(plan)] {
    if (!storage_.find(path)) throw Superseded(folder_);
  };
  require_plan();
  std::unique_lock first(first_part_);
  if (has_part_) first.unlock();
  if (first) remove_success_marker();
  try {
    file.publish();
  } catch (const OutputError&) {
    require_plan();  // The run that commits takes our hidden file for a leftover.
    throw;
  }
  if (!storage_.find(manifest_path(plan))) {
    remove_success_marker();  // The part may have come too late for the commit to remove it.
    throw Superseded(folder_);
  }
  if (!first) return;
  if (plan.overwrites && format_ == FolderFormat::kParquet) remove_overwritten(plan);
  has_part_ = true;
}

}  // namespace stoker
