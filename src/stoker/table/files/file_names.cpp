#include "stoker/table/files/file_names.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <arrow/util/string.h>
#include <fnmatch.h>

#include "stoker/table/storage/storage.h"
#include "stoker/table/text/text_file.h"

namespace stoker {

std::string_view without_compression_suffix(std::string_view path) {
  const std::string name = arrow::internal::AsciiToLower(file_name_of(path));
  for (const std::string_view suffix : {".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4",
                                        ".snappy", ".deflate", ".br", ".zip", ".7z"}) {
    if (name.ends_with(suffix)) return path.substr(0, path.size() - suffix.size());
  }
  return path;
}

std::string compression_suffix_of(std::string_view path) {
  return arrow::internal::AsciiToLower(path.substr(without_compression_suffix(path).size()));
}

bool has_unsupported_compression(std::string_view path) {
  const std::string suffix = compression_suffix_of(path);
  return !suffix.empty() && !suffix.starts_with(".gz") && !suffix.starts_with(".zst");
}

InputFormat format_of_name(std::string_view path) {
  std::string name = arrow::internal::AsciiToLower(file_name_of(path));
  for (const std::string_view suffix : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }

  using enum InputFormat;
  const auto is_any = [&](std::initializer_list<std::string_view> extensions) {
    return std::ranges::any_of(extensions, [&](auto one) { return name.ends_with(one); });
  };
  if (is_any({".parquet", ".pq"})) return kParquet;
  if (is_any({".arrow", ".arrows", ".feather", ".ipc"})) return kArrow;
  if (is_any({".csv"})) return kCsv;
  if (is_any({".tsv", ".tab"})) return kTsv;
  if (is_any({".jsonl", ".ndjson", ".json"})) return kJsonLines;
  if (is_any({".txt"})) return kText;
  if (is_any({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})) return kWorkbook;
  // Images that stoker cannot decode count too, so that they are error rows and not left out.
  if (is_any({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff",
              ".avif", ".heic", ".heif"})) {
    return kImage;
  }
  return kAuto;
}

bool is_marker(std::string_view name, bool is_folder) {
  constexpr auto kFolders = std::to_array<std::string_view>(
      {"_temporary", "_spark_metadata", "_delta_log", "_symlink_format_manifest", "_metadata",
       "_logs", "_checkpoint", "_checkpoints", "_schemas", "_impala_insert_staging", "_tmp",
       "_stoker", "__MACOSX", "__pycache__", "__magic", "@eaDir", "$RECYCLE.BIN"});
  constexpr auto kFiles = std::to_array<std::string_view>(
      {"_metadata.json", "_manifest.json", "_schema.json", "Thumbs.db", "desktop.ini"});
  for (const std::string_view start :
       {".", "~$", "_tmp.", "_task_tmp.", "_SCRATCH", "_SUCCESS", "_stoker-"}) {
    if (name.starts_with(start)) return true;
  }
  if (name.ends_with("._COPYING_") || name.ends_with("_$folder$")) return true;
  if (is_folder) return std::ranges::count(kFolders, name) > 0;
  // As _started_22 and _common_metadata are. Data has an extension.
  return (name.starts_with('_') && name.find_first_of(".=") == std::string_view::npos) ||
         std::ranges::count(kFiles, name) > 0;
}

bool may_describe_table(std::string_view name) {
  return (name.starts_with('_') && (name.ends_with(".json") || name.ends_with(".txt"))) ||
         name == "dataset_info.json" || name == "dataset_dict.json" || name == "state.json";
}

bool matches_name(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string full_path(const std::string& path) {
  std::string full =
      is_url(path) ? path : std::filesystem::absolute(path).lexically_normal().native();
  while (full.size() > 1 && full.ends_with('/')) full.pop_back();
  return full;
}

std::optional<FolderKey> parse_folder_key(std::string_view name) {
  // Hive escapes these in a key. They are in the names of mounts and of saved web pages.
  const size_t equals = name.find_first_of("=:?");
  if (equals == std::string_view::npos || equals == 0 || name[equals] != '=') return std::nullopt;
  FolderKey folder{escape_invalid_utf8(percent_decoded(name.substr(0, equals))), std::nullopt};
  const std::string_view value = name.substr(equals + 1);
  if (value != "__HIVE_DEFAULT_PARTITION__") {
    folder.value = escape_invalid_utf8(percent_decoded(value));
  }
  return folder;
}

}  // namespace stoker
