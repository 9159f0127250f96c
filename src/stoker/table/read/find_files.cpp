#include "stoker/table/read/find_files.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <unordered_set>
#include <utility>

#include <arrow/scalar.h>
#include <fnmatch.h>

#include "stoker/base/strings.h"
#include "stoker/table/read/delta_table.h"
#include "stoker/table/read/file_names.h"

namespace stoker {
namespace {

/// Links that lead back into a folder would otherwise give its files over and over.
constexpr int kMaxFolderDepth = 32;

constexpr std::string_view kFormatHint =
    "if it is Parquet, Arrow, CSV, JSON or text, give --input-format, and if it is a workbook or "
    "is packed other than by gzip or zstd, convert it first";

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

bool is_pipe_path(const std::string& path) {
  if (path == "-") return true;
  std::error_code ignored;
  return !is_url(path) && std::filesystem::is_other(path, ignored);
}

/// One spelling of a path, as its names.
std::vector<std::string> full_names(const std::string& path) {
  std::vector<std::string> names =
      split(is_url(path) ? path : std::filesystem::absolute(path).lexically_normal().native(), '/');
  std::erase(names, "");
  return names;
}

std::string joined(std::span<const std::string> names) {
  std::string path;
  for (const std::string& name : names) path += path.empty() ? name : "/" + name;
  return path;
}

class FileFinder {
 public:
  explicit FileFinder(const ReadContext& context)
      : context_(context),
        storage_(*context.storage),
        given_format_(context.settings.input_format == InputFormat::kJson
                          ? InputFormat::kJsonLines
                          : context.settings.input_format) {}

  InputFormat given_format() const { return given_format_; }

  bool is_folder(const std::string& path) {
    const std::optional<FileEntry> entry = storage_.find(path);
    return entry && entry->is_folder;
  }

  bool is_delta_table(const std::string& folder) { return is_folder(join_path(folder, kDeltaLog)); }

  void add(const std::string& input) {
    std::vector<FileEntry> entries;
    const std::optional<FileEntry> entry = storage_.find(input);
    if (entry && !entry->is_folder) {
      InputFormat format =
          given_format_ == InputFormat::kAuto ? format_of_name(input) : given_format_;
      // As in Twitter's archive. In a folder, a script is more likely a program.
      if (format == InputFormat::kAuto && without_packing_suffix(input).ends_with(".js")) {
        format = InputFormat::kJsonLines;
      }
      if (format == InputFormat::kAuto) {
        throw UsageError("cannot tell the format of {} from its name; {}", input, kFormatHint);
      }
      return take({*entry}, folder_of(input), format);
    }

    std::string root = input;
    if (entry) {
      refuse_inside_delta_table(root);
      walk(root, 0, entries);
    } else if (has_wildcard(input)) {
      const size_t slash = input.rfind('/', input.find_first_of("*?["));
      root = slash == std::string::npos ? "." : input.substr(0, std::max<size_t>(slash, 1));
      if (is_folder(root)) match(root, split(input.substr(slash + 1), '/'), 0, entries);
      if (entries.empty()) throw InputError("no file matches {}", input);
    } else {
      throw InputError("{} does not exist", input);
    }
    const InputFormat format = choose_format(input, entries);
    take(entries, root, format);
  }

  /// Gives each file its path from the deepest folder that holds all the inputs.
  std::vector<FoundFile> finish() {
    for (FoundFile& found : files_) {
      found.file.relative_path = joined(
          std::span<const std::string>(full_names(found.file.path)).subspan(common_->size()));
    }
    if (repeats_ > 0)
      context_.notify(fmt::format("reading once {} files that are named twice", repeats_));
    return std::move(files_);
  }

 private:
  std::vector<FileEntry> list(const std::string& folder, int depth) {
    context_.throw_if_cancelled();
    if (depth > kMaxFolderDepth) {
      throw InputError("{} is more than {} folders deep; does a link lead back into the input?",
                       folder, kMaxFolderDepth);
    }
    std::vector<FileEntry> entries = storage_.list(folder);
    for (const FileEntry& entry : entries) {
      if (entry.is_folder && file_name_of(entry.path) == kDeltaLog) refuse_delta_table(folder);
    }
    return entries;
  }

  void walk(const std::string& folder, int depth, std::vector<FileEntry>& files) {
    for (FileEntry& entry : list(folder, depth)) {
      if (!is_hidden_name(file_name_of(entry.path))) collect(std::move(entry), depth, files);
    }
  }

  void collect(FileEntry entry, int depth, std::vector<FileEntry>& files) {
    if (entry.is_folder) return walk(entry.path, depth + 1, files);
    files.push_back(std::move(entry));
  }

  /// `**` stands for any number of folders. Only a pattern that is itself hidden finds hidden
  /// names.
  void match(const std::string& folder, std::span<const std::string> patterns, int depth,
             std::vector<FileEntry>& files) {
    while (!patterns.empty() && patterns.front().empty()) patterns = patterns.subspan(1);
    if (patterns.empty() || (patterns.size() == 1 && patterns[0] == "**")) {
      return walk(folder, depth, files);
    }
    const bool at_any_depth = patterns[0] == "**";
    const std::string& pattern = patterns[at_any_depth ? 1 : 0];
    const auto rest = patterns.subspan(at_any_depth ? 2 : 1);

    for (FileEntry& entry : list(folder, depth)) {
      const std::string name(file_name_of(entry.path));
      if (is_hidden_name(name) && !is_hidden_name(pattern)) continue;
      const bool matches = pattern.empty() || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      if (matches && rest.empty()) {
        collect(std::move(entry), depth, files);
      } else if (entry.is_folder) {
        if (matches) match(entry.path, rest, depth + 1, files);
        if (at_any_depth) match(entry.path, patterns, depth + 1, files);
      }
    }
  }

  /// Where pictures and tables lie side by side, the model decides.
  bool means_pictures(const std::vector<FileEntry>& entries) const {
    if (given_format_ != InputFormat::kAuto) return false;
    bool has_pictures = false;
    bool has_tables = false;
    for (const FileEntry& entry : entries) {
      const InputFormat format = format_of_name(entry.path);
      if (format != InputFormat::kAuto)
        (format == InputFormat::kImage ? has_pictures : has_tables) = true;
    }
    return has_pictures && (!has_tables || (context_.takes_pictures && context_.takes_pictures()));
  }

  /// The one format of a folder's or a pattern's files. The others are taken out of `entries`.
  InputFormat choose_format(const std::string& input, std::vector<FileEntry>& entries) const {
    const auto format_of = [](const FileEntry& entry) { return format_of_name(entry.path); };
    if (entries.empty()) throw InputError("{} holds no files", input);

    InputFormat format = means_pictures(entries) ? InputFormat::kImage : given_format_;
    const bool is_chosen = format != InputFormat::kAuto;
    const FileEntry* first = nullptr;
    for (const FileEntry& entry : entries) {
      const InputFormat named = format_of(entry);
      if (is_chosen || named == InputFormat::kAuto || named == InputFormat::kImage) continue;
      if (!first) format = format_of(*(first = &entry));
      if (format_of(entry) != format) {
        throw InputError(
            "{} has files of several formats, such as {} and {}; choose one with --input-format or "
            "with a pattern",
            input, first->path, entry.path);
      }
    }
    if (format == InputFormat::kAuto) {
      throw UsageError("cannot tell the format of the files of {}, such as {}; {}", input,
                       entries.front().path, kFormatHint);
    }

    // If no name has the format that was given, the names do not tell and all the files have it.
    const auto is_other = [&](const FileEntry& entry) { return format_of(entry) != format; };
    if (!std::ranges::all_of(entries, is_other)) {
      check_packed_files(entries, format);
      pass_over(entries, is_other, fmt::format("not named as {}", name_of(format)));
    }
    // As Spark does. A link that leads nowhere is listed as empty too, and is a loss.
    if (is_columnar(format)) {
      pass_over(entries, [&](const FileEntry& entry) { return is_empty(entry); }, "of 0 bytes");
    } else if (format != InputFormat::kImage) {
      for (const FileEntry& entry : entries) is_empty(entry);
    }
    return format;
  }

  /// Rows would be lost with a file that stoker cannot unpack, and doubled by one that it can and
  /// that lies beside its unpacked copy.
  void check_packed_files(const std::vector<FileEntry>& entries, InputFormat format) const {
    std::unordered_set<std::string_view> paths;
    for (const FileEntry& entry : entries) paths.insert(entry.path);
    bool has_warned = false;
    for (const FileEntry& entry : entries) {
      const std::string_view unpacked = without_packing_suffix(entry.path);
      if (unpacked == entry.path || format_of_name(unpacked) != format) continue;
      const bool is_read = format_of_name(entry.path) == format;
      if (!is_read && !paths.contains(unpacked)) {
        throw InputError(
            "{} is packed other than by gzip or zstd; unpack it, or leave it out with a pattern",
            entry.path);
      }
      if (is_read && paths.contains(unpacked) && !std::exchange(has_warned, true)) {
        context_.notify(
            fmt::format("reading both {} and {}; if one is a copy, leave it out with a pattern",
                        unpacked, entry.path));
      }
    }
  }

  bool is_empty(const FileEntry& entry) const {
    if (entry.size > 0) return false;
    if (!storage_.find(entry.path)) throw InputError("{} is a link that leads nowhere", entry.path);
    return true;
  }

  template <class Test>
  void pass_over(std::vector<FileEntry>& entries, const Test& test, std::string_view why) const {
    const auto first = std::ranges::find_if(entries, test);
    if (first == entries.end()) return;
    const std::string example = first->path;
    const size_t count = std::erase_if(entries, test);
    context_.notify(count == 1
                        ? fmt::format("passing over {}, a file {}", example, why)
                        : fmt::format("passing over {} files {}, such as {}", count, why, example));
  }

  /// `key=value` folders below `root` become columns.
  void take(const std::vector<FileEntry>& entries, const std::string& root, InputFormat format) {
    if (format == InputFormat::kParquet) refuse_inside_delta_table(root);
    const std::vector<std::string> root_names = full_names(root);
    if (!common_) common_ = root_names;
    common_->erase(std::ranges::mismatch(*common_, root_names).in1, common_->end());

    for (const FileEntry& entry : entries) {
      const std::vector<std::string> names = full_names(entry.path);
      if (!taken_.insert(joined(names)).second) {
        ++repeats_;
        continue;
      }
      FoundFile& found = files_.emplace_back();
      found.file = {.path = entry.path, .relative_path = {}, .size = entry.size};
      found.format = format;
      for (size_t index = root_names.size(); index + 1 < names.size(); ++index) {
        if (const std::optional<FolderKey> key = parse_folder_key(names[index])) {
          found.constants.push_back({key->key, key->value ? arrow::MakeScalar(*key->value)
                                                          : arrow::MakeNullScalar(arrow::utf8())});
        }
      }
    }
  }

  /// Looks at `folder`, and on upwards through `key=value` folders.
  void refuse_inside_delta_table(std::string folder) {
    if (!is_url(folder)) folder = "/" + joined(full_names(folder));
    while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
    for (; outside_delta_.insert(folder).second; folder = folder_of(folder)) {
      if (is_delta_table(folder)) refuse_delta_table(folder);
      if (!parse_folder_key(file_name_of(folder))) break;
    }
  }

  [[noreturn]] static void refuse_delta_table(const std::string& folder) {
    throw InputError(
        "{} is a Delta table, whose files also hold deleted and overwritten rows; give that folder "
        "as the only --input",
        folder);
  }

  const ReadContext& context_;
  Storage& storage_;
  InputFormat given_format_;
  std::vector<FoundFile> files_;
  std::optional<std::vector<std::string>> common_;
  std::unordered_set<std::string> taken_;
  std::unordered_set<std::string> outside_delta_;
  int64_t repeats_ = 0;
};

}  // namespace

FoundInput find_input(const ReadContext& context, const OpenTable& open_table) {
  const std::vector<std::string>& inputs = context.settings.input;
  if (inputs.empty()) throw UsageError("--input is required");
  FileFinder finder(context);
  FoundInput found;

  if (const auto pipe = std::ranges::find_if(inputs, is_pipe_path); pipe != inputs.end()) {
    if (inputs.size() > 1) throw UsageError("the pipe {} must be the only --input", *pipe);
    InputFormat format = finder.given_format();
    if (format == InputFormat::kAuto) format = format_of_name(*pipe);
    if (format == InputFormat::kAuto) format = InputFormat::kJsonLines;
    const std::string name = *pipe == "-" ? "standard input" : *pipe;
    found.files.push_back({{name, name, 0}, format, {}});
    found.is_pipe = true;
    return found;
  }

  if (inputs.size() == 1 && finder.is_folder(inputs[0]) && finder.is_delta_table(inputs[0])) {
    return list_delta_table(inputs[0], open_table);
  }
  for (const std::string& input : inputs) finder.add(input);
  found.files = finder.finish();
  return found;
}

}  // namespace stoker
