#include "stoker/job/update/file_comparison.h"

#include <algorithm>
#include <random>
#include <ranges>
#include <unordered_map>

#include <fmt/ranges.h>

#include "stoker/base/number_text.h"
#include "stoker/base/strings.h"
#include "stoker/job/output/output_path.h"
#include "stoker/table/files/file_names.h"

namespace stoker {
namespace {

std::vector<int64_t> rows_by_file(const Manifest& manifest) {
  std::vector<int64_t> rows(manifest.files.size());
  for (const StoredPart& part : manifest.parts) {
    for (const FileRun& run : part.runs) {
      if (run.file != kDroppedFile) rows[run.file] += run.rows;
    }
  }
  return rows;
}

/// By file of the input, the stored file for which `key` gives the same.
std::vector<std::optional<int>> match_files(const std::vector<SourceFile>& stored,
                                            const std::vector<SourceFile>& found, const auto& key) {
  std::unordered_map<std::string, int> by_key;
  // Of two with one name, the later came from the later input.
  for (int file = 0; file < std::ssize(stored); ++file) by_key[key(stored[file])] = file;
  std::vector<std::optional<int>> numbers(found.size());
  for (size_t file = 0; file < found.size(); ++file) {
    if (const auto same = by_key.extract(key(found[file]))) numbers[file] = same.mapped();
  }
  return numbers;
}

/// Whether the files that have the names of stored ones, in another folder, are those files. They
/// may as well be another day's `part-0.parquet`, and files without rows are alike on any day.
bool has_input_moved(const Manifest& manifest, const FoundInput& found,
                     const std::vector<std::optional<int>>& by_name, Storage& storage) {
  constexpr int kMostSamples = 32;
  const std::vector<int64_t> rows = rows_by_file(manifest);
  int samples = 0;
  int sample_votes = 0;
  int64_t size_votes = 0;
  for (size_t file = 0; file < by_name.size(); ++file) {
    const std::optional<int> number = by_name[file];
    if (!number || (rows[*number] == 0 && !manifest.work)) continue;
    const SourceFile& before = manifest.files[*number];
    const InputFile& now = found.files[file].file;
    size_votes += before.size == now.size ? 1 : -1;
    // A sample is there to unmask a file that has the same size by chance.
    if (before.sample.empty() || ++samples > kMostSamples) continue;
    sample_votes += before.size == now.size && before.sample == sample_of(now, storage) ? 1 : -1;
  }
  return samples > 0 ? sample_votes > 0 : size_votes > 0;
}

std::vector<std::optional<int>> match_files(const Manifest& manifest, const FoundInput& found,
                                            const std::vector<SourceFile>& versions,
                                            Storage& storage) {
  if (manifest.table.delta_input.table_id != found.table_id)
    return std::vector<std::optional<int>>(versions.size());
  auto by_path = match_files(manifest.files, versions, std::mem_fn(&SourceFile::path));
  if (found.declared_schema || std::ranges::any_of(by_path, &std::optional<int>::has_value))
    return by_path;
  auto by_name = match_files(manifest.files, versions, std::mem_fn(&SourceFile::name));
  return has_input_moved(manifest, found, by_name, storage) ? by_name : by_path;
}

void find_retries(const Manifest& manifest, Storage& storage, FileComparison& comparison) {
  for (const StoredPart& part : manifest.parts) {
    if (part.retries.empty()) continue;
    const std::vector<int> files = part.row_files();
    for (const Retry& retry : part.retries) {
      throw_if_thread_cancelled();
      FileComparison::Stored& file = comparison.stored[files[retry.row]];
      file.has_raised |=
          retry.image.empty() && manifest.files[files[retry.row]].retries < kMostRetries;
      file.has_retry = file.has_retry || file.has_raised || has_new_image(retry, storage);
    }
  }
}

/// Whether the file's rows would now have more or other values from its path: an image's path is a
/// column, and so are the key=value folders in a name.
bool has_new_path_values(const SourceFile& before, const SourceFile& now, bool is_image) {
  if (before.path() != now.path()) return is_image;
  return std::ranges::any_of(
      split(now.name.substr(0, now.name.size() - std::min(before.name.size(), now.name.size())),
            '/'),
      [](const std::string& folder) { return parse_folder_key(folder).has_value(); });
}

void count_file(const SourceFile& file, int64_t stored_rows, FileCount& count) {
  if (count.files++ == 0) count.example = printable(file.path());
  count.bytes += std::max<int64_t>(file.size, 0);
  count.stored_rows += stored_rows;
}

std::string files_text(const FileCount& count, std::string_view noun) {
  return fmt::format("{} ({}{})", count_of(count.files, noun), count.files > 1 ? "such as " : "",
                     count.example);
}

}  // namespace

std::vector<SourceFile> describe_files(const FoundInput& found, StableStorage& storage) {
  if (found.is_pipe)
    return {{.root = {}, .name = "standard input", .modified_ns = std::random_device()()}};
  std::vector<SourceFile> versions;
  if (found.files.empty()) return versions;
  const SourceFiles sources(storage, found.files.front().file, found.declared_schema != nullptr);
  versions.reserve(found.files.size());
  for (const FoundFile& file : found.files) versions.push_back(sources.describe(file.file));
  return versions;
}

FileChoice allowing_emptied_input(const Manifest& manifest) {
  const auto was_read = [&files = manifest.files](const std::string& input) {
    return files.empty() ||
           std::ranges::any_of(files | std::views::reverse, [&](const SourceFile& file) {
             return !file.root.empty() && would_be_read(input, file.path());
           });
  };
  return {.allows_no_files = true, .allows_no_match = was_read};
}

FileComparison compare_files(const Manifest& manifest, const FoundInput& found,
                             const std::vector<SourceFile>& versions, const JobOptions& options,
                             Storage& storage) {
  FileComparison comparison{.stored = std::vector<FileComparison::Stored>(manifest.files.size()),
                            .numbers = match_files(manifest, found, versions, storage),
                            .changes = {}};
  // The images are not the input's files, which `storage` holds to one version.
  if (options.incremental) find_retries(manifest, *make_storage(), comparison);
  const std::vector<int64_t> rows = rows_by_file(manifest);

  InputChanges& changes = comparison.changes;
  const bool has_new_columns =
      manifest.table.schema && manifest.table.delta_input != found.delta_identity();
  for (size_t file = 0; file < versions.size(); ++file) {
    const std::optional<int> number = comparison.numbers[file];
    if (!number) {
      count_file(versions[file], 0, changes.added);
      continue;
    }
    FileComparison::Stored& stored = comparison.stored[*number];
    stored.found = file;
    const SourceFile& before = manifest.files[*number];
    stored.is_changed = has_new_columns || !before.has_version_of(versions[file]) ||
                        (options.incremental &&
                         has_new_path_values(before, versions[file], manifest.table.lists_images));
    FileCount& unchanged = stored.has_retry ? changes.retried : changes.unchanged;
    count_file(versions[file], rows[*number], stored.is_changed ? changes.changed : unchanged);
  }

  const bool mirrors =
      found.declared_schema && manifest.table.delta_input.table_id == found.table_id;
  const bool drops_all = options.missing_files == MissingFiles::kDrop;
  comparison.drops_by_flag = drops_all;
  changes.drops_missing = mirrors || drops_all;
  for (size_t file = 0; file < manifest.files.size(); ++file) {
    const SourceFile& source = manifest.files[file];
    if (comparison.stored[file].found) continue;
    comparison.stored[file].is_dropped = drops_all || (mirrors && !source.is_kept);
    count_file(source, rows[file], source.is_kept ? changes.kept : changes.missing);
  }

  if (changes.missing.files > 0 && !changes.drops_missing && !options.missing_files) {
    const int64_t dropped_rows = changes.missing.stored_rows + changes.kept.stored_rows;
    changes.refusal = fmt::format(
        "the input no longer has {} that {} was made from; if they were cleared away once read, "
        "--missing-files keep leaves their rows, and if the input was rewritten or pruned, "
        "--missing-files drop removes {}{}",
        files_text(changes.missing, "file"), options.output, count_of(dropped_rows, "row"),
        changes.kept.files > 0 ? ", those that were kept earlier included" : "");
  } else if (changes.missing.files > 0 && mirrors && options.missing_files == MissingFiles::kKeep) {
    changes.refusal =
        "a Delta input is mirrored, since its files are rewritten and their rows would double; "
        "leave out --missing-files keep";
  }
  return comparison;
}

bool has_new_image(const Retry& retry, Storage& storage) {
  const std::string stamp = retry.image.empty() ? "" : stamp_image(retry.image, storage);
  return !stamp.empty() && stamp != retry.image_stamp;
}

std::string describe_changes(const InputChanges& changes) {
  std::vector<std::string> texts;
  for (const auto& [count, noun] : {std::pair{&changes.added, "new file"},
                                    {&changes.changed, "changed file"},
                                    {&changes.missing, "missing file"}}) {
    if (count->files > 0) texts.push_back(files_text(*count, noun));
  }
  if (changes.retried.files > 0)
    texts.push_back("rows to try again in " + files_text(changes.retried, "file"));
  return fmt::format("the input has {}", fmt::join(texts, ", "));
}

}  // namespace stoker
