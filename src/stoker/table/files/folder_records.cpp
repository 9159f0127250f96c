#include "stoker/table/files/folder_records.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "stoker/base/error.h"
#include "stoker/table/delta/delta_table.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

constexpr std::string_view kDeltaKind = "a Delta table";

/// What makes a folder a table: an entry of this name which, if there is a pattern, holds a match.
struct TableSign {
  std::string_view name;
  const char* pattern;
  std::string_view kind;
};

constexpr auto kTableSigns = std::to_array<TableSign>({
    {kDeltaLog, nullptr, kDeltaKind},
    {".hoodie", nullptr, "a Hudi table"},
    {".hoodie_partition_metadata", nullptr, "a partition of a Hudi table"},
    {".hoodie_partition_metadata.parquet", nullptr, "a partition of a Hudi table"},
    {"metadata", "*.metadata.json*", "an Iceberg table"},
    {"snapshot", "snapshot-[0-9]*", "a Paimon table"},
    {"_versions", "*.manifest", "a Lance table"},
    {"_symlink_format_manifest", nullptr, "a table that is read through _symlink_format_manifest"},
});

/// Whether a table may keep files in a folder of this name: a partition, by key or by date, a
/// bucket, or a short random prefix.
bool may_be_inside_table(std::string_view name) {
  return parse_folder_key(name) || name == "data" || name.starts_with("bucket-") ||
         name.size() <= 2 || name.find_first_not_of("0123456789-") == std::string_view::npos;
}

/// Hive pads the numbers of its transactions to seven digits.
bool is_hive_transaction(const std::string& name) {
  const std::string number = "[0-9][0-9][0-9][0-9][0-9][0-9][0-9]";
  return matches_name("base_" + number, name) || matches_name("base_" + number + "_v*", name) ||
         matches_name("*delta_" + number + "_" + number + "*", name);
}

/// Nothing at the root of the file system or of a bucket.
std::optional<std::string> folder_above(const std::string& full) {
  std::string above = folder_of(full);
  if (above == full || above.ends_with(":/") || above.ends_with(':')) return std::nullopt;
  return above;
}

/// A user may have the right to read the input and not the folders around it.
template <class Look>
auto if_allowed(const Look& look) -> decltype(look()) {
  try {
    return look();
  } catch (const InputError&) {
    return {};
  }
}

[[noreturn]] void refuse_table_folder(const std::string& folder, std::string_view kind) {
  throw InputError("{} is {}, whose files also hold deleted and overwritten rows; {}", folder, kind,
                   kind == kDeltaKind
                       ? "give that folder as the only --input"
                       : "stoker cannot read its log, so export the table to Parquet first");
}

}  // namespace

std::string_view FolderRecords::table_kind(const std::string& folder,
                                           const std::vector<FileEntry>* entries) {
  const auto [known, is_new] = table_kinds_.try_emplace(folder);
  if (!is_new) return known->second;
  std::array<bool, kTableSigns.size()> has_sign{};
  for_each_file(kTableSigns.size(), !entries && is_url(folder), [&](size_t index) {
    const TableSign& sign = kTableSigns[index];
    const std::string path = join_path(folder, sign.name);
    const auto is_sign = [&](const FileEntry& entry) {
      return file_name_of(entry.path) == sign.name;
    };
    const auto fits = [&](const FileEntry& entry) {
      return matches_name(sign.pattern, std::string(file_name_of(entry.path)));
    };
    has_sign[index] = if_allowed([&] {
      return (entries ? std::ranges::any_of(*entries, is_sign) : storage_.find(path).has_value()) &&
             (!sign.pattern || std::ranges::any_of(storage_.list(path), fits));
    });
  });
  const size_t first = std::ranges::find(has_sign, true) - has_sign.begin();
  if (first < kTableSigns.size()) known->second = kTableSigns[first].kind;
  return known->second;
}

void FolderRecords::look_at(const std::string& folder, const std::vector<FileEntry>& entries) {
  const std::string full = full_path(folder);
  if (!listed_folders_.insert(full).second) return;
  table_kind(full, &entries);
  std::vector<InputManifest> manifests = read_manifests(storage_, folder, entries);
  if (!manifests.empty()) manifests_[full] = std::move(manifests);
}

void FolderRecords::look_above(const std::string& folder) {
  for (std::optional<std::string> at = full_path(folder); at; at = folder_above(*at)) {
    if (!listed_folders_.contains(*at)) {
      look_at(*at, if_allowed([&] { return storage_.list(*at); }));
    }
    if (!parse_folder_key(file_name_of(*at))) break;
  }
}

void FolderRecords::refuse_table_file(const std::string& root, const std::string& file) {
  if (matches_name("ducklake-*-*-*-*-*.parquet", std::string(file_name_of(file)))) {
    refuse_table_folder(folder_of(file), "a DuckLake table");
  }
  const std::string folder = folder_of(file);
  if (folder == outside_tables_) return;
  refuse_table_above(full_path(folder), full_path(root).size());
  if (!is_url(folder)) {
    std::error_code error;
    const std::string real = std::filesystem::canonical(folder, error);
    if (!error) refuse_table_above(real, real.size());
    // Hudi's partitions can have any name.
    for (auto at = folder_above(real); !error && at; at = folder_above(*at)) {
      if (std::filesystem::exists(join_path(*at, ".hoodie"), error))
        refuse_table_folder(*at, "a Hudi table");
    }
  }
  outside_tables_ = folder;
}

void FolderRecords::refuse_table_above(const std::string& folder, size_t root_length) {
  for (std::optional<std::string> at = folder; at; at = folder_above(*at)) {
    const std::string name(file_name_of(*at));
    const bool is_below_root = at->size() > root_length;
    if (is_below_root && is_hive_transaction(name)) {
      refuse_table_folder(folder_of(*at), "a transactional Hive table");
    }
    const std::string_view kind = table_kind(*at, nullptr);
    if (!kind.empty()) refuse_table_folder(*at, kind);
    if (!is_below_root && !may_be_inside_table(name)) break;
  }
}

std::optional<std::string> FolderRecords::reason_to_leave_out(const std::string& file) {
  if (manifests_.empty()) return std::nullopt;
  const std::string full = full_path(file);
  for (std::optional<std::string> at = folder_above(full); at; at = folder_above(*at)) {
    const auto found = manifests_.find(*at);
    if (found == manifests_.end()) continue;
    const std::string path = full.substr(join_path(*at, "").size());
    const auto lists = [&](const InputManifest& manifest) { return manifest.files.contains(path); };
    if (std::ranges::any_of(found->second, lists)) {
      seen_files_.insert(full);
      return std::nullopt;
    }
    for (const InputManifest& manifest : found->second) {
      if (manifest.leaves_out(path)) return manifest.reason;
    }
  }
  return std::nullopt;
}

void FolderRecords::refuse_missing(const std::string& root,
                                   const std::function<bool(std::string_view)>& reaches) const {
  const std::string prefix = join_path(full_path(root), "");
  for (const auto& [folder, manifests] : manifests_) {
    const std::string base = join_path(folder, "");
    const std::string from = prefix.starts_with(base) ? prefix.substr(base.size()) : "";
    for (const InputManifest& manifest : manifests) {
      for (auto path = manifest.files.lower_bound(from); path != manifest.files.end(); ++path) {
        const std::string file = base + *path;
        if (!file.starts_with(prefix)) break;
        if (seen_files_.contains(file) || !reaches(file.substr(prefix.size())) ||
            storage_.find(file)) {
          continue;
        }
        throw InputError(
            "{} is missing, although {} lists it; restore it, or leave it out with a pattern", file,
            manifest.source);
      }
    }
  }
}

}  // namespace stoker
