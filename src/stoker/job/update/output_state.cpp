#include "stoker/job/update/output_state.h"

#include <algorithm>
#include <unordered_map>

#include "stoker/job/update/adoption.h"

namespace stoker {
namespace {

/// What looks like damage may be another run's commit.
void require_same_manifests(const OutputState& state, Storage& storage) {
  const OutputListing now = list_output(storage, state.folder, Listed::kManifests);
  if (now.manifests != state.listing.manifests || now.committed() != state.listing.committed())
    throw Superseded(state.folder);
}

Manifest read_listed_manifest(const OutputState& state, const Generation& generation,
                              Storage& storage) {
  const auto path = state.listing.manifests.find(generation);
  try {
    if (path != state.listing.manifests.end())
      return read_manifest(storage, path->second, generation);
  } catch (const InputError&) {
    if (storage.find(path->second)) throw;
  }
  require_same_manifests(state, storage);
  throw OutputError("{} lacks its manifest {}; restore it, or start again with --overwrite",
                    state.folder, manifest_name(generation));
}

bool is_readable_part(Storage& storage, const std::string& path, int64_t rows) {
  try {
    return read_part_record(storage, path).rows == rows;
  } catch (const OutputError&) {
    return false;
  }
}

void check_base_parts(OutputState& state, const Manifest& base, Storage& storage) {
  const bool is_in_log = state.snapshot && state.snapshot->generation == base.generation.number;
  std::unordered_map<std::string_view, int64_t> rows_in_log;
  if (is_in_log) {
    for (const DeltaFile& file : state.snapshot->files) rows_in_log[file.path] = file.rows;
  }
  for (const StoredPart& part : base.parts) {
    const auto listed =
        std::ranges::equal_range(state.listing.parts, part.path, {}, &ListedPart::relative_path);
    // In a plain folder, a second run of the same plan may have replaced it with other bytes.
    if (listed.empty() || (listed.front().size != part.size &&
                           !is_readable_part(storage, state.path_of(part.path), part.rows)))
      state.lost_parts.insert(part.path);
    const auto logged = rows_in_log.find(part.path);
    if (is_in_log && (logged == rows_in_log.end() || logged->second != part.rows))
      state.altered_parts.insert(part.path);
  }
  if (state.lost_parts.empty()) return;

  // A listing takes time, so it can have a manifest and lack the parts that were written before it.
  const OutputListing again = list_output(storage, state.folder);
  for (const std::string& path : state.lost_parts) {
    if (has_part(again, path) != has_part(state.listing, path)) throw Superseded(state.folder);
  }
}

}  // namespace

bool has_part(const OutputListing& listing, const std::string& path) {
  return std::ranges::binary_search(listing.parts, path, {}, &ListedPart::relative_path);
}

OutputState list_output_state(const std::string& folder, std::optional<FolderFormat> wanted,
                              Storage& storage, const DeltaLogHooks& delta) {
  OutputState state{.folder = folder, .listing = list_output(storage, folder)};
  const OutputListing& listing = state.listing;
  const bool is_plain = !listing.is_delta && (!listing.parts.empty() || listing.has_generations());
  if ((listing.is_delta && wanted == FolderFormat::kParquet) ||
      (is_plain && wanted == FolderFormat::kDelta)) {
    throw OutputError(
        "{} is {} and stays so; leave out --output-format, or choose another --output", folder,
        is_plain ? "a plain folder of parts" : "a Delta table");
  }
  if (!listing.is_delta && wanted != FolderFormat::kDelta) return state;
  if (!delta.read) {
    throw OutputError(
        "this program cannot use the Delta table {} without Python; use the `stoker` command of "
        "the Python package, with the package deltalake",
        folder);
  }
  state.format = FolderFormat::kDelta;
  if (listing.is_delta) state.snapshot = delta.read(folder);
  return state;
}

void read_manifests(OutputState& state, Storage& storage, const Notify& notify) {
  const OutputListing& listing = state.listing;
  const Generation committed = listing.committed();
  const Generation latest = listing.latest();
  if (committed.number > 0 && !is_plan(committed)) {
    check_base_parts(state, state.base.emplace(read_listed_manifest(state, committed, storage)),
                     storage);
  } else if (committed.number == 0 && state.format == FolderFormat::kParquet) {
    adopt_parts(state, storage, notify);
  }
  if (latest.number > committed.number || is_plan(committed)) {
    Manifest pending = read_listed_manifest(state, latest, storage);
    // Some programs that copy a folder leave out its empty files, and so the marker.
    if (pending.overwrites || pending.base == committed || (committed.number == 0 && !pending.work))
      state.pending = std::move(pending);
  }
  if (committed.number > 0 || state.pending || !listing.has_generations()) return;
  require_same_manifests(state, storage);
  throw OutputError(
      "{} has parts, but not the files named _stoker-* that say which of them count; restore "
      "those, or start again with --overwrite",
      state.folder);
}

}  // namespace stoker
