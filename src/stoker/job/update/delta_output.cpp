#include "stoker/job/update/delta_output.h"

#include <algorithm>
#include <unordered_map>

#include "stoker/base/number_text.h"
#include "stoker/table/delta/delta_schema.h"
#include "stoker/table/partitioned/partition_keys.h"

namespace stoker {
namespace {

constexpr int kMostCommitAttempts = 10;

int64_t rows_in_log(const DeltaSnapshot& snapshot) {
  int64_t rows = 0;
  for (const DeltaFile& file : snapshot.files) rows += file.rows;
  return rows;
}

DeltaCommit make_delta_commit(const Manifest& manifest, const std::optional<DeltaSnapshot>& latest,
                              const std::string& folder) {
  const DeltaSnapshot none;
  const DeltaSnapshot& snapshot = latest ? *latest : none;
  std::unordered_map<std::string_view, int64_t> in_log;
  for (const DeltaFile& file : snapshot.files) in_log[file.path] = file.rows;

  const TableDescription& table = manifest.table;
  DeltaCommit commit{
      .layout = {delta_schema(*table.schema), table.partition_by, manifest.overwrites},
      .read_version = latest ? std::optional(latest->version) : std::nullopt,
      .generation = manifest.generation.number,
      .removed = manifest.replaced};
  // If it can, it changes only what the manifest does, and leaves others' changes as they are.
  const bool follows_log = !manifest.overwrites && snapshot.generation == manifest.base.number &&
                           std::ranges::all_of(manifest.replaced, [&](const auto& path) {
                             return in_log.contains(path);
                           });
  for (const StoredPart& part : manifest.parts) {
    const bool is_new = parse_part_name(file_name_of(part.path)).value_or(PartName()).generation >
                        manifest.base.number;
    const bool is_in_log = in_log.erase(part.path) > 0;
    if (manifest.overwrites || (!is_in_log && (is_new || !follows_log)))
      commit.added.push_back(
          {part.path, part.size, part.rows, partition_values(folder_of(part.path))});
  }
  if (follows_log || manifest.overwrites) return commit;

  commit.removed.clear();
  for (const auto& [path, rows] : in_log) commit.removed.emplace_back(path);
  const auto is_ours = [](const std::string& path) {
    return parse_part_name(file_name_of(path)).has_value();
  };
  commit.removes_copies = !std::ranges::all_of(commit.removed, is_ours);
  if (snapshot.generation == manifest.base.number || commit.removes_copies)
    require_same_rows(snapshot, manifest.base_rows, folder);
  return commit;
}

const DeltaFile* find_missing(const DeltaCommit& commit, const OutputListing& listing) {
  const auto file = std::ranges::find_if(
      commit.added, [&](const DeltaFile& each) { return !has_part(listing, each.path); });
  return file == commit.added.end() ? nullptr : &*file;
}

}  // namespace

void note_others_changes(const OutputState& state, const Notify& notify) {
  if (!state.snapshot || !state.base || state.snapshot->generation != state.base->generation.number)
    return;
  const int64_t found = rows_in_log(*state.snapshot);
  if (found == state.base->rows()) return;
  notify(fmt::format("{} has {} where stoker left {}; another program's changes stay as they are",
                     state.folder, count_of(found, "row"), with_commas(state.base->rows())));
}

void require_same_rows(const DeltaSnapshot& snapshot, int64_t rows, const std::string& folder) {
  const int64_t found = rows_in_log(snapshot);
  if (found == rows) return;
  throw OutputError(
      "rows of {} are to be replaced, but another program has changed the table, which has {} "
      "where stoker left {}; restore it to stoker's last version, or start again with --overwrite",
      folder, count_of(found, "row"), with_commas(rows));
}

void check_delta_commit(const Manifest& manifest, const std::string& folder, Storage& storage,
                        const DeltaLogHooks& delta) {
  const std::optional<DeltaSnapshot> snapshot = delta.read(folder);
  if (snapshot && snapshot->generation >= manifest.generation.number) return;
  const DeltaCommit commit = make_delta_commit(manifest, snapshot, folder);
  if (commit.removes_copies && find_missing(commit, list_output(storage, folder)))
    throw Superseded(folder);
  delta.check(folder, commit);
}

void commit_to_delta_log(const Manifest& manifest, const OutputListing& listing,
                         const std::string& folder, const DeltaLogHooks& delta) {
  for (int attempt = 0; attempt < kMostCommitAttempts; ++attempt) {
    const std::optional<DeltaSnapshot> snapshot = delta.read(folder);
    if (snapshot && snapshot->generation >= manifest.generation.number) return;
    const DeltaCommit commit = make_delta_commit(manifest, snapshot, folder);
    if (const DeltaFile* file = find_missing(commit, listing)) {
      throw OutputError("{} was removed before it could be committed; start again with --overwrite",
                        join_path(folder, file->path));
    }
    if (delta.commit(folder, commit)) return;
  }
  throw Superseded(folder);
}

}  // namespace stoker
