#include "stoker/table/files/find_files.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>
#include <unordered_set>
#include <utility>

#include <arrow/scalar.h>
#include <fmt/ranges.h>

#include "stoker/base/strings.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/delta/delta_table.h"
#include "stoker/table/files/duplicates.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/files/folder_records.h"

namespace stoker {
namespace {

/// Links that lead back into a folder would otherwise give its files over and over.
constexpr int kMaxFolderDepth = 32;

constexpr std::string_view kFormatHint =
    "if it is Parquet, Arrow, CSV, JSON, text or a workbook, give --input-format, and if it is "
    "packed other than by gzip or zstd, unpack it first";

constexpr std::string_view kMarkerReason = "named as hidden or as a marker";

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

bool is_pipe_path(const std::string& path) {
  if (path == "-") return true;
  std::error_code ignored;
  return !is_url(path) && std::filesystem::is_other(path, ignored);
}

std::vector<std::string> names_in(std::string_view path) {
  std::vector<std::string> names = split(path, '/');
  std::erase(names, "");
  return names;
}

/// Whether the pattern matches the path or a folder above it. Both are given as their names.
bool pattern_reaches(std::span<const std::string> patterns, std::span<const std::string> names) {
  if (patterns.empty() || names.empty()) return patterns.empty();
  if (patterns[0] == "**") {
    return pattern_reaches(patterns.subspan(1), names) ||
           pattern_reaches(patterns, names.subspan(1));
  }
  return matches_name(patterns[0], names[0]) &&
         pattern_reaches(patterns.subspan(1), names.subspan(1));
}

/// The files that only a table's log can make sense of.
bool may_be_table_file(std::string_view path) {
  return format_of_name(path) == InputFormat::kParquet || path.ends_with(".orc") ||
         path.ends_with(".avro") || path.ends_with(".lance") ||
         file_name_of(path).find('.') == std::string_view::npos;
}

class FileFinder {
 public:
  FileFinder(const ReadContext& context, const FileChoice& choice)
      : context_(context),
        choice_(choice),
        storage_(*context.storage),
        records_(storage_),
        given_format_(context.options.input_format == InputFormat::kJson
                          ? InputFormat::kJsonLines
                          : context.options.input_format) {}

  InputFormat given_format() const { return given_format_; }

  bool is_folder(const std::string& path) {
    const std::optional<FileEntry> entry = storage_.find(path);
    return entry && entry->is_folder;
  }

  void add(const std::string& input) {
    const std::optional<FileEntry> entry = storage_.find(input);
    // Several inputs are often a pattern that the shell has expanded, which takes in markers.
    if (entry && context_.options.input.size() > 1) {
      const std::string name(file_name_of(full_path(input)));
      if (!name.starts_with('.') && is_marker(name, entry->is_folder)) {
        return pass_over(input, kMarkerReason);
      }
    }
    is_one_plain_path_ = entry && context_.options.input.size() == 1;
    if (entry && !entry->is_folder) return add_file(*entry);

    std::vector<FileEntry> entries;
    std::string root = input;
    std::vector<std::string> patterns;
    if (entry) {
      walk(root, 0, entries);
    } else if (has_wildcard(input)) {
      const size_t slash = input.rfind('/', input.find_first_of("*?["));
      root = slash == std::string::npos ? "." : input.substr(0, std::max<size_t>(slash, 1));
      patterns = split(input.substr(slash + 1), '/');
      if (is_folder(root)) match(root, patterns, 0, entries);
      if (entries.empty() && !((is_url(root) || is_folder(root)) && choice_.allows_no_match(input)))
        throw InputError("no file matches {}", input);
      std::erase(patterns, "");
    } else {
      if (is_url(input) && choice_.allows_no_match(input)) return;
      throw InputError("{} does not exist", input);
    }

    const bool has_files = !entries.empty();
    records_.look_above(root);
    for (const FileEntry& file : entries) refuse_table_file(root, file.path);
    std::erase_if(entries, [&](const FileEntry& file) { return is_left_out(file.path); });
    records_.refuse_missing(
        root, [&](std::string_view path) { return pattern_reaches(patterns, names_in(path)); });
    if (!has_files && !choice_.allows_no_files) throw InputError("{} holds no files", input);
    if (entries.empty()) return;

    const InputFormat format = choose_format(input, entries);
    take(entries, root, format,
         /*notes_underscores=*/std::ranges::none_of(patterns, [](const std::string& pattern) {
           return pattern.starts_with('_');
         }));
  }

  /// Gives each file its path from the deepest folder that holds all the inputs.
  FoundInput finish() {
    if (!common_ && !choice_.allows_no_files) {
      const PassedOver& left_out = *std::ranges::min_element(
          passed_over_, {}, [](const PassedOver& files) { return files.reason == kMarkerReason; });
      throw InputError("the input has only files {}, such as {}", left_out.reason,
                       left_out.example);
    }
    if (drop(find_linked_duplicates(files_), "reached again through a link")) {
      context_.changed_rules->note("a file that a link reaches again is read once");
    }
    const auto is_read = [](const FoundFile& file) {
      return !has_unsupported_compression(file.file.path);
    };
    const auto readable = std::ranges::count_if(files_, is_read);
    drop(find_compressed_duplicates(context_, files_), "found to be a compressed copy");
    if (std::ranges::count_if(files_, is_read) < readable) {
      context_.changed_rules->note("a compressed copy of a file is not read");
    }

    for (FoundFile& found : files_) {
      // A name such as a.parquet.snappy can tell of the compression inside the file.
      if (has_unsupported_compression(found.file.path) && given_format_ != InputFormat::kParquet &&
          format_of_name(without_compression_suffix(found.file.path)) == found.format) {
        throw InputError(
            "{} is packed other than by gzip or zstd; unpack it, or leave it out with a pattern",
            found.file.path);
      }
      const std::vector<std::string> names = names_in(full_path(found.file.path));
      found.file.relative_path =
          fmt::to_string(fmt::join(std::span(names).subspan(common_->size()), "/"));
    }
    for (const auto& [reason, files, example] : passed_over_) {
      if (reason == kMarkerReason) continue;
      context_.notify(
          files == 1 ? fmt::format("passing over {}, a file {}", example, reason)
                     : fmt::format("passing over {} files {}, such as {}", files, reason, example));
    }
    return {.files = std::move(files_), .passed_over = std::move(passed_over_)};
  }

 private:
  void add_file(const FileEntry& file) {
    const std::string folder = folder_of(file.path);
    InputFormat format = given_format_;
    if (format == InputFormat::kAuto)
      format = format_of_name(without_compression_suffix(file.path));
    // As in Twitter's archive. In a folder, a script is more likely a program.
    if (format == InputFormat::kAuto && without_compression_suffix(file.path).ends_with(".js")) {
      format = InputFormat::kJsonLines;
    }
    // A file that is named alone is meant whatever a manifest says.
    if (context_.options.input.size() > 1) records_.look_above(folder);
    if (format == InputFormat::kParquet) records_.refuse_table_file(folder, file.path);
    if (is_left_out(file.path)) return;
    if (format == InputFormat::kAuto) {
      throw UsageError("cannot tell the format of {} from its name; {}", file.path, kFormatHint);
    }
    take({file}, folder, format, /*notes_underscores=*/false);
  }

  std::vector<FileEntry> list(const std::string& folder, int depth) {
    context_.throw_if_cancelled();
    if (depth > kMaxFolderDepth) {
      throw InputError("{} is more than {} folders deep; does a link lead back into the input?",
                       folder, kMaxFolderDepth);
    }
    std::vector<FileEntry> entries = storage_.list(folder);
    records_.look_at(folder, entries);
    return entries;
  }

  void walk(const std::string& folder, int depth, std::vector<FileEntry>& files) {
    for (FileEntry& entry : list(folder, depth)) {
      if (is_marker(file_name_of(entry.path), entry.is_folder)) {
        pass_over(entry.path, kMarkerReason);
      } else {
        collect(std::move(entry), depth, files);
      }
    }
  }

  void collect(FileEntry entry, int depth, std::vector<FileEntry>& files) {
    if (entry.is_folder) return walk(entry.path, depth + 1, files);
    files.push_back(std::move(entry));
  }

  /// `**` stands for any number of folders. A marker is found only by a pattern that is one too.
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
      const bool matches = pattern.empty() || matches_name(pattern, name);
      const bool is_reached =
          (matches && rest.empty()) || (entry.is_folder && (matches || at_any_depth));
      if (!is_reached) continue;
      if (is_marker(name, entry.is_folder) && !(matches && is_marker(pattern, entry.is_folder))) {
        pass_over(entry.path, kMarkerReason);
      } else if (matches && rest.empty()) {
        collect(std::move(entry), depth, files);
      } else {
        if (matches) match(entry.path, rest, depth + 1, files);
        if (at_any_depth) match(entry.path, patterns, depth + 1, files);
      }
    }
  }

  void refuse_table_file(const std::string& root, const std::string& path) {
    if (given_format_ == InputFormat::kParquet || may_be_table_file(path)) {
      records_.refuse_table_file(root, path);
    }
  }

  /// Whether a log or a manifest leaves the file out, in which case it is counted.
  bool is_left_out(const std::string& path) {
    const std::optional<std::string> reason = records_.reason_to_leave_out(path);
    if (!reason) return false;
    pass_over(path, *reason);
    if (given_format_ != InputFormat::kAuto || format_of_name(path) != InputFormat::kAuto) {
      context_.changed_rules->note("a folder's log or manifest says which files count");
    }
    return true;
  }

  /// Where images and tables lie side by side, images are meant if every request takes them.
  bool means_images(const std::vector<FileEntry>& entries) const {
    if (given_format_ != InputFormat::kAuto) return false;
    bool has_images = false;
    bool has_tables = false;
    for (const FileEntry& entry : entries) {
      const InputFormat format = format_of_name(entry.path);
      if (format != InputFormat::kAuto)
        (format == InputFormat::kImage ? has_images : has_tables) = true;
    }
    const auto takes_images = [](const ColumnRequest& request) {
      return request.takes_images && request.takes_images();
    };
    return has_images &&
           (!has_tables || std::ranges::all_of(context_.options.requests, takes_images));
  }

  /// Takes out the files that describe a table of another format, such as `_schema.json`.
  void pass_over_descriptions(std::vector<FileEntry>& entries) {
    std::set<InputFormat> formats;
    for (const FileEntry& entry : entries) {
      if (!may_describe_table(file_name_of(entry.path))) formats.insert(format_of_name(entry.path));
    }
    formats.erase(InputFormat::kImage);
    if (given_format_ == InputFormat::kAuto) formats.erase(InputFormat::kAuto);
    if (formats.empty()) return;
    const auto is_description = [&](const FileEntry& entry) {
      const InputFormat format = format_of_name(entry.path);
      return may_describe_table(file_name_of(entry.path)) && format != given_format_ &&
             !formats.contains(format);
    };
    pass_over(entries, is_description, kMarkerReason);
  }

  /// The one format of a folder's or a pattern's files. The others are taken out of `entries`.
  InputFormat choose_format(const std::string& input, std::vector<FileEntry>& entries) {
    const auto format_of = [](const FileEntry& entry) { return format_of_name(entry.path); };
    pass_over_descriptions(entries);

    InputFormat format = means_images(entries) ? InputFormat::kImage : given_format_;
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
    // A file that stoker cannot unpack stays for now: it is refused unless it is a copy.
    const auto is_other = [&](const FileEntry& entry) {
      return format_of_name(without_compression_suffix(entry.path)) != format &&
             format_of(entry) != format;
    };
    if (!std::ranges::all_of(entries, is_other)) {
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

  bool is_empty(const FileEntry& entry) const {
    if (entry.size > 0) return false;
    if (!storage_.find(entry.path)) throw InputError("{} is a link that leads nowhere", entry.path);
    return true;
  }

  void pass_over(const std::string& path, std::string_view reason) {
    auto same = std::ranges::find(passed_over_, reason, &PassedOver::reason);
    if (same == passed_over_.end())
      same = passed_over_.insert(same, {std::string(reason), 0, path});
    ++same->files;
  }

  template <class Test>
  void pass_over(std::vector<FileEntry>& entries, const Test& test, std::string_view reason) {
    std::erase_if(entries, [&](const FileEntry& entry) {
      if (!test(entry)) return false;
      pass_over(entry.path, reason);
      return true;
    });
  }

  /// Takes the marked ones out of the files found. Returns whether there were any.
  bool drop(const std::vector<bool>& is_marked, std::string_view reason) {
    std::vector<FoundFile> kept;
    for (size_t index = 0; index < files_.size(); ++index) {
      if (is_marked[index]) {
        pass_over(files_[index].file.path, reason);
      } else {
        kept.push_back(std::move(files_[index]));
      }
    }
    files_.swap(kept);
    return files_.size() < kept.size();
  }

  bool is_carried(const std::string& key) const {
    const auto& keep = context_.options.keep;
    return !keep || std::ranges::count(*keep, fold_name(key), fold_name) > 0;
  }

  /// Each `key=value` folder in a file's full path becomes a column, so that the columns do not
  /// depend on where `root` ends. But one plain path is the table's own root, as it is to Spark: a
  /// job from in/day=1 to out/day=1 must not store the column that its output's folder stands for.
  void take(const std::vector<FileEntry>& entries, const std::string& root, InputFormat format,
            bool notes_underscores) {
    std::vector<std::string> root_names = names_in(full_path(root));
    const size_t root_depth = root_names.size();
    // The values of those above the root count in the fingerprint as part of the relative paths.
    const auto outer_key = std::ranges::find_if(root_names, [&](const std::string& name) {
      const std::optional<FolderKey> key = parse_folder_key(name);
      return key && !is_one_plain_path_ && is_carried(key->key);
    });
    if (outer_key != root_names.end()) {
      context_.changed_rules->note("every key=value folder in a file's path is a column");
      root_names.erase(outer_key, root_names.end());
    }
    if (!common_) common_ = root_names;
    common_->erase(std::ranges::mismatch(*common_, root_names).in1, common_->end());

    for (const FileEntry& entry : entries) {
      const std::vector<std::string> names = names_in(full_path(entry.path));
      if (!taken_.insert(fmt::to_string(fmt::join(names, "/"))).second) {
        pass_over(entry.path, "named again");
        continue;
      }
      FoundFile& found = files_.emplace_back();
      found.file = {.path = entry.path, .relative_path = {}, .size = entry.size};
      found.format = format;
      std::ptrdiff_t outer_keys = 0;
      for (size_t index = 0; index < names.size(); ++index) {
        const std::optional<FolderKey> key = parse_folder_key(names[index]);
        if (notes_underscores && index >= root_depth && names[index][0] == '_' && !key) {
          context_.changed_rules->note("a name that begins with _ is data unless it is a marker");
        }
        if (!key || index + 1 == names.size() || (is_one_plain_path_ && index < root_depth))
          continue;
        // A key above the root gives way to the same key further down.
        const auto outer = std::span(found.constants).first(outer_keys);
        const auto same = std::ranges::find(outer, key->key, &FileConstant::name);
        FileConstant& constant = same != outer.end() ? *same : found.constants.emplace_back();
        constant = {key->key, key->value ? arrow::MakeScalar(*key->value)
                                         : arrow::MakeNullScalar(arrow::utf8())};
        if (index < root_depth) outer_keys = std::ssize(found.constants);
      }
    }
  }

  const ReadContext& context_;
  const FileChoice& choice_;
  Storage& storage_;
  FolderRecords records_;
  InputFormat given_format_;
  bool is_one_plain_path_ = false;
  std::vector<FoundFile> files_;
  std::vector<PassedOver> passed_over_;
  std::optional<std::vector<std::string>> common_;
  std::unordered_set<std::string> taken_;
};

}  // namespace

DeltaIdentity FoundInput::delta_identity() const {
  if (!declared_schema) return {};
  DeltaIdentity identity{table_id, declared_schema->ToString()};
  for (const auto& [name, physical] : physical_names)
    identity.mapping += fmt::format("{}={}\n", name, physical);
  return identity;
}

FoundInput find_input(const ReadContext& context, const TableHooks& hooks,
                      const FileChoice& choice) {
  const std::vector<std::string>& inputs = context.options.input;
  if (inputs.empty()) throw UsageError("--input is required");
  FileFinder finder(context, choice);

  if (const auto pipe = std::ranges::find_if(inputs, is_pipe_path); pipe != inputs.end()) {
    if (inputs.size() > 1) throw UsageError("the pipe {} must be the only --input", *pipe);
    InputFormat format = finder.given_format();
    if (format == InputFormat::kAuto) format = format_of_name(*pipe);
    if (format == InputFormat::kAuto) format = InputFormat::kJsonLines;
    const std::string name = *pipe == "-" ? "standard input" : *pipe;
    return {.files = {{{name, name, 0}, format, {}}}, .is_pipe = true};
  }

  if (inputs.size() == 1 && finder.is_folder(inputs[0]) &&
      finder.is_folder(join_path(inputs[0], kDeltaLog))) {
    return list_delta_table(inputs[0], hooks);
  }
  for (const std::string& input : inputs) finder.add(input);
  return finder.finish();
}

}  // namespace stoker
