#include "stoker/job/update/adoption.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

#include "stoker/base/transformed.h"
#include "stoker/job/update/written_parts.h"
#include "stoker/options/option.h"

namespace stoker {
namespace {

/// Each reads up to 32 MiB of samples.
constexpr int kMostGuesses = 16;

/// Shards may have read copies of a file, or read it before and after an edit.
int number_of_file(const SourceFile& file, std::map<std::string, int>& numbers, Manifest& base) {
  const auto [entry, is_new] = numbers.try_emplace(file.name, base.files.size());
  if (is_new) base.files.push_back(file);
  if (!base.files[entry->second].has_version_of(file)) base.files[entry->second].modified_ns = -1;
  return entry->second;
}

std::optional<std::vector<size_t>> find_held_files(const Fingerprint& stored,
                                                   const FoundInput& found,
                                                   const std::vector<SourceFile>& versions,
                                                   Storage& storage) {
  const auto description = stored.find("input");
  if (description == stored.end()) return std::nullopt;
  size_t count = 0;
  int64_t bytes = 0;
  std::string word;
  std::istringstream(description->second) >> count >> word >> bytes;
  if (count == 0 || count > versions.size()) return std::nullopt;

  std::set<std::vector<size_t>> guesses;
  const auto guess = [&](std::vector<size_t> order) {
    order.resize(count);
    std::ranges::sort(order);
    int64_t sum = 0;
    for (const size_t file : order) sum += versions[file].size;
    if (sum == bytes) guesses.insert(std::move(order));
  };
  std::vector<size_t> all(versions.size());
  std::iota(all.begin(), all.end(), 0);
  guess(all);
  guess({all.rbegin(), all.rend()});
  for (const auto time : {&SourceFile::modified_ns, &SourceFile::changed_ns}) {
    std::vector<size_t> oldest_first = all;
    std::ranges::stable_sort(oldest_first, {}, [&](size_t file) { return versions[file].*time; });
    guess(oldest_first);
  }
  int64_t surplus = -bytes;
  for (const SourceFile& file : versions) surplus += file.size;
  for (size_t added = 0; all.size() == count + 1 && added < all.size(); ++added) {
    if (versions[added].size != surplus || guesses.size() == kMostGuesses) continue;
    std::vector<size_t> others = all;
    std::erase(others, added);
    guess(others);
  }

  const bool are_images = found.files.front().format == InputFormat::kImage;
  for (const std::vector<size_t>& held : guesses) {
    const auto files = transformed(held, [&](size_t file) { return found.files[file].file; });
    if (input_description(files, are_images, storage) == description->second) return held;
  }
  return std::nullopt;
}

}  // namespace

void adopt_parts(OutputState& state, Storage& storage, const Notify& notify) {
  std::vector<ListedPart> listed = state.listing.parts;
  std::erase_if(listed, [](const ListedPart& part) { return part.name.generation > 0; });
  for (const ListedPart& part : listed) {
    if (part.name.job_id == listed.front().name.job_id) continue;
    refuse_different_job(
        state.folder,
        fmt::format("{} and {} are of two jobs", listed.front().relative_path, part.relative_path));
  }
  WrittenParts parts = read_written_parts(listed, state.folder, storage, notify);
  if (parts.empty()) return;
  const PartRecord first = parts.begin()->second.front().record;
  const bool is_indexed = read_indexes(parts, state.folder, storage) == nullptr;
  // Without the number of partitions, the last ones could be missing unnoticed.
  state.is_partial = !tile(parts, first.partitions.value_or(parts.rbegin()->first.partition + 1));

  Manifest& base = state.base.emplace();
  if (is_indexed) {
    base.table = parts.begin()->second.front().index.value().table;
  } else {
    state.unindexed = first.job;
    base.table = split_fingerprint(first.job);
    base.table.salt = listed.front().name.job_id;
  }
  std::map<std::string, int> numbers;
  for (auto& [start, files] : parts) {
    WrittenFile& written = files.front();
    StoredPart& part = base.parts.emplace_back(written.as_stored());
    if (!is_indexed) {
      part.runs = {{kDroppedFile, part.rows}};
      part.retries.clear();
      continue;
    }
    for (FileRun& run : part.runs)
      run.file = number_of_file(written.index.value().files[run.file], numbers, base);
    written.index.reset();
  }
}

std::optional<std::vector<size_t>> adopt_input(const Fingerprint& stored, const FoundInput& found,
                                               const std::vector<SourceFile>& versions,
                                               const JobOptions& options, Storage& storage,
                                               Manifest& base) {
  base.table.delta_input = found.delta_identity();
  std::optional<std::vector<size_t>> held = find_held_files(stored, found, versions, storage);
  if (held) base.files = transformed(*held, [&](size_t file) { return versions[file]; });
  if (held || found.declared_schema || options.missing_files == MissingFiles::kDrop) return held;
  throw InputError(
      "{} does not record which file each row came from, and some of its input has changed or "
      "gone; restore that input, or give --incremental --missing-files drop to replace all of its "
      "rows by those of the input as it is now",
      options.output);
}

ReadOptions divided_as(const Fingerprint& stored, ReadOptions reading) {
  JobOptions given;
  for (const char* name : {"partitions", "max_partition_bytes"}) {
    const Option& option = option_named(name);
    if (const auto entry = stored.find(option.flag()); entry != stored.end())
      option.set(given, {entry->second});
  }
  reading.partitions = given.partitions;
  reading.max_partition_bytes = given.max_partition_bytes;
  return reading;
}

}  // namespace stoker
