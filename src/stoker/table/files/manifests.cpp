#include "stoker/table/files/manifests.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include <arrow/io/interfaces.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <simdjson.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/files/file_names.h"

namespace stoker {
namespace {

std::string read_record(Storage& storage, const std::string& path, int64_t max_bytes = INT64_MAX) {
  const auto file = storage.open(path);
  std::string text(std::min(unwrap<InputError>(file->GetSize(), path), max_bytes), '\0');
  check<InputError>(file->ReadAt(0, std::ssize(text), false, text.data()).status(), path);
  return text;
}

[[noreturn]] void refuse_damaged_record(const std::string& path, std::string_view writer) {
  throw InputError(
      "{} is not as {} writes it, so which files of its folder count is unknown; restore it, or "
      "copy the files to read to another folder",
      path, writer);
}

/// The strings in the array `key` of the JSON object `text`, or those under `member` in the array's
/// objects. Nothing if `text` is anything else.
std::optional<std::vector<std::string>> strings_in_record(const std::string& text,
                                                          std::string_view key,
                                                          std::string_view member = {}) {
  simdjson::dom::parser parser;
  simdjson::dom::array items;
  if (parser.parse(text)[key].get(items) != simdjson::SUCCESS) return std::nullopt;
  std::vector<std::string> strings;
  for (const simdjson::dom::element item : items) {
    std::string_view value;
    if ((member.empty() ? item.get(value) : item[member].get(value)) != simdjson::SUCCESS) {
      return std::nullopt;
    }
    strings.emplace_back(value);
  }
  return strings;
}

/// Turns the absolute addresses in a record into paths from its folder, which may have been moved,
/// mounted elsewhere or downloaded since they were written.
class AddressResolver {
 public:
  AddressResolver(Storage& storage, const std::string& folder)
      : storage_(storage), folder_(folder) {}

  std::string path_of(const std::string& address) {
    if (root_ && address.starts_with(*root_)) return address.substr(root_->size());

    // Below the root there are only key=value folders, but the root may be one too.
    std::vector<size_t> starts = {address.rfind('/') + 1};
    while (starts.back() > 1) {
      const size_t start = address.rfind('/', starts.back() - 2) + 1;
      if (!parse_folder_key(address.substr(start, starts.back() - 1 - start))) break;
      starts.push_back(start);
    }
    for (size_t index = starts.size(); index-- > 0;) {
      if (!storage_.find(join_path(folder_, address.substr(starts[index])))) continue;
      root_ = address.substr(0, starts[index]);
      return address.substr(starts[index]);
    }
    return address.substr(starts.back());
  }

 private:
  Storage& storage_;
  const std::string& folder_;
  std::optional<std::string> root_;
};

/// The files of the log's batches, from the last compacted one, which holds all before it.
std::vector<std::string> streaming_batches(Storage& storage, const std::string& log) {
  std::map<int64_t, std::string> batches;
  int64_t next = 0;
  for (const FileEntry& entry : storage.list(log)) {
    const std::string_view name = file_name_of(entry.path);
    int64_t batch = 0;
    const auto [end, error] = std::from_chars(name.begin(), name.end(), batch);
    const std::string_view suffix(end, name.end());
    if (error != std::errc() || (!suffix.empty() && suffix != ".compact")) continue;
    batches[batch] = entry.path;
    if (!suffix.empty()) next = std::max(next, batch);
  }
  std::vector<std::string> paths;
  for (auto at = batches.lower_bound(next); at != batches.end(); ++at) {
    if (at->first - next != std::ssize(paths)) {
      throw InputError("Spark's streaming log {} lacks batch {}, so which files count is unknown",
                       log, next + std::ssize(paths));
    }
    paths.push_back(at->second);
  }
  return paths;
}

/// A batch is the line "v1" and then a JSON object for each file.
InputManifest read_streaming_log(Storage& storage, const std::string& folder,
                                 const std::string& log) {
  InputManifest manifest{.source = log, .reason = "that Spark's streaming log does not list"};
  AddressResolver resolver(storage, folder);
  simdjson::dom::parser parser;
  for (const std::string& batch : streaming_batches(storage, log)) {
    const std::vector<std::string> lines = split(read_record(storage, batch), '\n');
    if (lines[0] != "v1") {
      refuse_damaged_record(batch, "Spark");
    }
    for (size_t index = 1; index < lines.size(); ++index) {
      if (lines[index].empty()) continue;
      const auto entry = parser.parse(lines[index]);
      std::string_view address;
      if (entry["path"].get(address) != simdjson::SUCCESS) refuse_damaged_record(batch, "Spark");
      std::string path = resolver.path_of(percent_decoded(address));
      std::string_view action;
      if (entry["action"].get(action) == simdjson::SUCCESS && action == "delete") {
        manifest.files.erase(path);
      } else {
        manifest.files.insert(std::move(path));
      }
    }
  }
  return manifest;
}

/// The id in a name such as part-00000-tid-22-1f0c-c000.csv, or "".
std::string transaction_of(std::string_view name) {
  constexpr std::string_view kTag = "-tid-";
  const size_t tag = name.find(kTag);
  if (tag == std::string_view::npos) return {};
  name.remove_prefix(tag + kTag.size());
  return std::string(name.substr(0, name.find_first_of("-.")));
}

/// A transaction writes `_started_ID`, its files, and then `_committed_ID` with the names that it
/// added and removed. VACUUM removes old markers, so a file whose transaction has none counts.
std::optional<InputManifest> read_commit_markers(Storage& storage, const std::string& folder,
                                                 const std::vector<FileEntry>& entries) {
  constexpr std::string_view kStarted = "_started_";
  constexpr std::string_view kCommitted = "_committed_";
  InputManifest manifest{.source = join_path(folder, "_committed_*"),
                         .reason = "that Databricks did not commit or has replaced"};
  std::set<std::string> marked;
  std::set<std::string> removed;
  std::map<std::string, std::string> empty_markers;  // By transaction.
  for (const FileEntry& entry : entries) {
    const std::string_view name = file_name_of(entry.path);
    if (!is_marker(name, entry.is_folder) || entry.is_folder) continue;
    if (name.starts_with(kStarted)) marked.emplace(name.substr(kStarted.size()));
    if (!name.starts_with(kCommitted)) continue;
    const std::string& transaction = *marked.emplace(name.substr(kCommitted.size())).first;
    if (entry.size == 0) {
      empty_markers[transaction] = entry.path;
      continue;
    }
    const std::string text = read_record(storage, entry.path);
    const auto added = strings_in_record(text, "added");
    if (!added) refuse_damaged_record(entry.path, "Databricks");
    manifest.files.insert(added->begin(), added->end());
    if (const auto gone = strings_in_record(text, "removed")) {
      removed.insert(gone->begin(), gone->end());
    }
  }
  if (marked.empty()) return std::nullopt;
  for (const std::string& name : removed) manifest.files.erase(name);

  std::set<std::string> left_out;
  bool has_renamed = false;
  for (const FileEntry& entry : entries) {
    const std::string name(file_name_of(entry.path));
    if (entry.is_folder || is_marker(name, false)) continue;
    const std::string transaction = transaction_of(name);
    const bool is_committed = manifest.files.contains(name) || empty_markers.contains(transaction);
    if (removed.contains(name) || (marked.contains(transaction) && !is_committed)) {
      left_out.insert(name);
      continue;
    }
    has_renamed |= transaction.empty() && !is_committed;
    // An empty marker does not say whether its transaction replaced this file.
    for (const auto& [other, marker] : empty_markers) {
      if (other != transaction) refuse_damaged_record(marker, "Databricks");
    }
  }
  // People often give a part a name of their own, and leave the markers as they are.
  if (has_renamed) manifest.files.clear();
  manifest.leaves_out = [left_out = std::move(left_out)](const std::string& path) {
    return left_out.contains(path);
  };
  return manifest;
}

/// UNLOAD names the manifest and the files by one prefix, and leaves those of earlier runs there.
std::optional<InputManifest> read_redshift_manifest(Storage& storage, const std::string& folder,
                                                    const std::string& path, std::string prefix) {
  // Other files have such names too, and can be large.
  if (read_record(storage, path, 256).find("\"entries\"") == std::string::npos) return std::nullopt;
  const auto addresses = strings_in_record(read_record(storage, path), "entries", "url");
  if (!addresses) return std::nullopt;
  InputManifest manifest{.source = path, .reason = "that Redshift's manifest does not list"};
  AddressResolver resolver(storage, folder);
  for (const std::string& address : *addresses) {
    if (!manifest.files.insert(resolver.path_of(address)).first->starts_with(prefix)) prefix = "";
  }
  manifest.leaves_out = [prefix](const std::string& other) { return other.starts_with(prefix); };
  return manifest;
}

/// `save_to_disk` lists a dataset's files in state.json. `map` and `filter` leave theirs beside
/// them, as they do in the cache of `load_dataset`, which has no such list.
InputManifest read_dataset_state(Storage& storage, const std::string& folder) {
  InputManifest manifest{.source = join_path(folder, "state.json"),
                         .reason = "beside those of a Hugging Face dataset"};
  const std::string state =
      storage.find(manifest.source) ? read_record(storage, manifest.source) : "";
  const auto files = strings_in_record(state, "_data_files", "filename");
  if (files) manifest.files.insert(files->begin(), files->end());
  if (const auto indices = strings_in_record(state, "_indices_data_files", "filename");
      indices && !indices->empty()) {
    throw InputError("{} selects rows through {}; save the dataset again after flatten_indices()",
                     manifest.source, indices->front());
  }
  manifest.leaves_out = [is_listed = files.has_value()](const std::string& path) {
    return path.ends_with(".arrow") && path.find('/') == std::string::npos &&
           (is_listed || path.starts_with("cache-"));
  };
  return manifest;
}

std::shared_ptr<parquet::FileMetaData> footer_if_parquet(Storage& storage,
                                                         const std::string& path) {
  try {
    return parquet::ReadMetaData(storage.open(path));
  } catch (const parquet::ParquetException&) {
    return nullptr;
  }
}

/// Some programs read through `_metadata`, and others add files without bringing it up to date. So
/// where it disagrees with the folder, either could be right.
std::optional<InputManifest> read_parquet_summary(Storage& storage, const std::string& folder,
                                                  const std::string& source) {
  const auto summary = footer_if_parquet(storage, source);
  if (!summary || summary->num_columns() == 0) return std::nullopt;
  InputManifest manifest{.source = source, .reason = {}};
  try {
    for (int group = 0; group < summary->num_row_groups(); ++group) {
      manifest.files.insert(summary->RowGroup(group)->ColumnChunk(0)->file_path());
    }
  } catch (const parquet::ParquetException&) {
    refuse_damaged_record(source, "Parquet");
  }
  if (manifest.files.empty() || manifest.files.contains("")) return std::nullopt;
  manifest.leaves_out = [&storage, folder, source](const std::string& path) {
    if (format_of_name(path) != InputFormat::kParquet) return false;
    const auto footer = footer_if_parquet(storage, join_path(folder, path));
    if (!footer || footer->num_rows() == 0) return false;
    throw InputError("{} does not list {}; remove the one of them that is out of date", source,
                     join_path(folder, path));
  };
  return manifest;
}

}  // namespace

std::vector<InputManifest> read_manifests(Storage& storage, const std::string& folder,
                                          const std::vector<FileEntry>& entries) {
  constexpr std::string_view kManifest = "manifest";
  std::vector<InputManifest> manifests;
  const auto add = [&](std::optional<InputManifest> manifest) {
    if (manifest) manifests.push_back(std::move(*manifest));
  };
  for (const FileEntry& entry : entries) {
    const std::string_view name = file_name_of(entry.path);
    if (entry.is_folder) {
      if (name == "_spark_metadata") add(read_streaming_log(storage, folder, entry.path));
    } else if (entry.size == 0) {
      continue;
    } else if (name == "dataset_info.json") {
      add(read_dataset_state(storage, folder));
    } else if (name == "_metadata") {
      add(read_parquet_summary(storage, folder, entry.path));
    } else if (name.ends_with(kManifest)) {
      const std::string prefix(name.substr(0, name.size() - kManifest.size()));
      add(read_redshift_manifest(storage, folder, entry.path, prefix));
    } else if (name.ends_with("manifest.json")) {
      // A table of addresses can have that name and form, so it must list a file that is here.
      std::optional<InputManifest> manifest =
          read_redshift_manifest(storage, folder, entry.path, "");
      const auto is_here = [&](const std::string& file) {
        return storage.find(join_path(folder, file)).has_value();
      };
      if (manifest && std::ranges::any_of(manifest->files, is_here)) add(std::move(manifest));
    }
  }
  add(read_commit_markers(storage, folder, entries));
  return manifests;
}

}  // namespace stoker
