#include "stoker/job/output/output_listing.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <ranges>

#include "stoker/table/delta/delta_table.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

constexpr std::string_view kManifestPrefix = "_stoker-";
constexpr std::string_view kManifestSuffix = ".parquet";
constexpr std::string_view kCommitSuffix = ".committed";

/// A link that leads back into the folder would be followed for ever.
constexpr int kMostKeyFolders = 32;

std::optional<Generation> parse_generation(std::string_view name, std::string_view suffix) {
  if (!name.starts_with(kManifestPrefix) || !name.ends_with(suffix)) return std::nullopt;
  name.remove_suffix(suffix.size());
  Generation generation{.id = std::string(name.substr(name.rfind('-') + 1))};
  std::from_chars(name.begin() + kManifestPrefix.size(), name.end(), generation.number);
  if (generation.number <= 0 ||
      manifest_name(generation) != std::string(name).append(kManifestSuffix))
    return std::nullopt;
  return generation;
}

bool is_own_name(std::string_view name) {
  return name == kSuccessMarker || parse_part_name(name) ||
         parse_generation(name, kManifestSuffix) || parse_generation(name, kCommitSuffix);
}

struct FolderToList {
  std::string relative_path = {};  ///< Empty for the output itself, or else with a last slash.

  /// The output, a Delta table's `_stoker`, or the folder of the rows whose keys are all null. A
  /// manifest anywhere else is that of another output, which lies inside this one.
  bool may_hold_manifests = true;
};

void add_file(FileEntry file, const FolderToList& folder, OutputListing& listing) {
  const std::string name(file_name_of(file.path));
  const bool is_top = folder.relative_path.empty();
  const auto manifest = parse_generation(name, kManifestSuffix);
  const auto marker = parse_generation(name, kCommitSuffix);
  const auto part = parse_part_name(name);
  // Azure shows a blob as empty while it is being copied into place.
  if (manifest && file.size == 0 && is_url(file.path)) return;

  if (part && (is_top || part->generation > 0)) {
    listing.parts.push_back({*part, folder.relative_path + name, file.size});
  } else if (manifest && folder.may_hold_manifests) {
    listing.manifests[*manifest] = std::move(file.path);
  } else if (marker && folder.may_hold_manifests) {
    listing.commit_markers[*marker] = std::move(file.path);
  } else if (name == kSuccessMarker && is_top) {
    listing.marked_complete = true;
  } else if (const auto intended = intended_name_of(name)) {
    if (is_own_name(*intended)) listing.leftovers.push_back(std::move(file.path));
  } else if (is_own_name(name) || (name.find_first_of("._") != 0 &&
                                   (name.ends_with(".parquet") || (!is_top && file.size > 0)))) {
    listing.foreign.push_back(std::move(file.path));
  }
}

}  // namespace

std::string manifest_name(const Generation& generation) {
  return fmt::format("{}{:06}-{}{}", kManifestPrefix, generation.number, generation.id,
                     kManifestSuffix);
}

std::string commit_marker_path(const std::string& manifest_path) {
  return manifest_path.substr(0, manifest_path.size() - kManifestSuffix.size())
      .append(kCommitSuffix);
}

bool OutputListing::has_generations() const {
  return !manifests.empty() || !commit_markers.empty() ||
         std::ranges::any_of(parts,
                             [](const ListedPart& part) { return part.name.generation > 0; });
}

Generation OutputListing::latest() const {
  return std::max(manifests.empty() ? Generation() : manifests.rbegin()->first, committed());
}

Generation OutputListing::committed() const {
  return commit_markers.empty() ? Generation() : commit_markers.rbegin()->first;
}

std::vector<ListedPart> OutputListing::parts_of(const Generation& plan) const {
  std::vector<ListedPart> own;
  std::ranges::copy_if(parts, std::back_inserter(own), [&](const ListedPart& part) {
    return part.name.generation == plan.number && part.name.job_id == plan.id;
  });
  return own;
}

OutputListing list_output(Storage& storage, const std::string& folder, Listed listed) {
  const std::optional<FileEntry> existing = storage.find(folder);
  if (!existing) return {};
  if (!existing->is_folder) {
    throw OutputError(
        "{} is a file, not a folder; --output takes a folder, a .parquet, .arrow, .csv or .jsonl "
        "file, or - for standard output",
        folder);
  }
  OutputListing listing{.exists = true};
  std::vector<FolderToList> level(1);
  for (int depth = 0; !level.empty(); ++depth) {
    if (depth > kMostKeyFolders) throw OutputError("{} has a link that leads back into it", folder);
    std::vector<std::vector<FileEntry>> entries(level.size());
    for_each_file(level.size(), is_url(folder), [&](size_t index) {
      const std::string path = depth == 0 ? folder : join_path(folder, level[index].relative_path);
      try {
        entries[index] = storage.list(path);
      } catch (const InputError&) {
        if (depth == 0 || storage.find(path)) throw;  // Or else another run found it empty.
      }
    });
    std::vector<FolderToList> next;
    for (size_t index = 0; index < level.size(); ++index) {
      const FolderToList& parent = level[index];
      for (FileEntry& entry : entries[index]) {
        const std::string name(file_name_of(entry.path));
        const std::optional<FolderKey> key = parse_folder_key(name);
        if (!entry.is_folder) {
          add_file(std::move(entry), parent, listing);
        } else if (name == kDeltaLog || name == kManifestFolder) {
          if (depth > 0) listing.foreign.push_back(std::move(entry.path));
          if (depth == 0) listing.is_delta = true;
          if (depth == 0 && name == kManifestFolder) next.push_back({name + '/'});
        } else if (key && (listed == Listed::kAll || !key->value)) {
          next.push_back(
              {parent.relative_path + name + '/', parent.may_hold_manifests && !key->value});
          listing.folders.push_back(std::move(entry.path));
        }
      }
    }
    level = std::move(next);
  }
  std::ranges::sort(listing.parts, {}, &ListedPart::relative_path);
  return listing;
}

void refuse_foreign_files(const OutputListing& listing, const std::string& folder) {
  if (listing.foreign.empty()) return;
  throw OutputError(
      "{} holds {}, which is not a part that stoker wrote for it, so --overwrite does not remove "
      "it, and readers would mix it with the results; move it, or choose another --output",
      folder, listing.foreign.front().substr(join_path(folder, "").size()));
}

void refuse_different_job(const std::string& folder, std::string_view reason) {
  throw OutputError(
      "{} holds the results of a different job ({}); undo the change to carry on with them, "
      "replace them with --overwrite, or choose another --output",
      folder, reason);
}

void refuse_without_incremental(const std::string& folder, std::string_view reason) {
  throw OutputError(
      "{} holds the results of a different job ({}); bring them up to date with --incremental, "
      "replace them with --overwrite, or choose another --output",
      folder, reason);
}

void remove_files(Storage& storage, const std::vector<std::string>& paths) {
  for_each_file(paths.size(), !paths.empty() && is_url(paths.front()),
                [&](size_t index) { storage.remove(paths[index]); });
}

void remove_empty_folders(Storage& storage, const OutputListing& listing) {
  for (const std::string& folder : listing.folders | std::views::reverse) {
    if (!is_url(folder) && !std::filesystem::is_symlink(folder)) storage.remove(folder);
  }
}

}  // namespace stoker
