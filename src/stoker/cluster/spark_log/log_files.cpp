#include "stoker/cluster/spark_log/log_files.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "stoker/base/error.h"

namespace stoker::cluster {
namespace {

constexpr std::string_view kCompacted = ".compact";

/// From Databricks' log destination: <cluster>/eventlog/<cluster>_<address>/<context>/.
constexpr int kMostLogDepth = 4;
constexpr int kMostLogListings = 200;
constexpr size_t kMostNamedLogs = 10;

/// The 12 of `events_12_app-1.zstd`.
std::optional<int> rolling_index(std::string_view name) {
  constexpr std::string_view kPrefix = "events_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  int index = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
  name.remove_prefix(end - name.data());
  return error == std::errc() && name.starts_with('_') ? std::optional(index) : std::nullopt;
}

void refuse_other_codecs(std::string_view path) {
  std::string_view name = path;
  for (const std::string_view state : {std::string_view(".inprogress"), kCompacted}) {
    if (name.ends_with(state)) name.remove_suffix(state.size());
  }
  for (const std::string_view suffix : {".lz4", ".lzf", ".snappy"}) {
    if (!name.ends_with(suffix)) continue;
    throw InputError(
        "{} is compressed with Spark's {} codec, and only plain, zstd and gzip logs can be read; "
        "run the job with spark.eventLog.compression.codec=zstd",
        path, suffix.substr(1));
  }
}

/// A compacted file stands for all those up to its own index.
LogFiles in_rolling_order(const std::string& folder,
                          std::vector<std::pair<int, std::string>> numbered) {
  std::ranges::sort(numbered);
  LogFiles log;
  int64_t previous = 0;
  for (const auto& [index, path] : numbered) {
    const bool follows_gap = index > previous + 1 && !path.ends_with(kCompacted);
    if (path.ends_with(kCompacted)) {
      log = {{}, {fmt::format("{} was compacted, which drops the jobs that had ended", path)}};
    } else if (index == previous && !log.parts.empty()) {
      throw InputError("{} and {} are the same part of the log; move one away",
                       log.parts.back().path, path);
    } else if (follows_gap) {
      log.warnings.push_back(fmt::format("{} lacks the file events_{}_*", folder, previous + 1));
    }
    refuse_other_codecs(path);
    log.parts.push_back({path, follows_gap});
    previous = index;
  }
  return log;
}

/// Databricks writes to `eventlog`, and moves that to `eventlog-2026-01-05--14-30.gz` at times.
/// Gives a key that sorts them by age, and is the same for a part and its unpacked copy.
std::optional<std::string> databricks_part_key(std::string_view name) {
  constexpr std::string_view kStamped = "eventlog-0000-00-00--00-00";
  if (name.ends_with(".gz")) name.remove_suffix(3);
  if (name == "eventlog") return "newest";
  const auto fits = [](char wanted, char found) {
    return wanted == '0' ? found >= '0' && found <= '9' : wanted == found;
  };
  if (!std::ranges::equal(kStamped, name.substr(0, kStamped.size()), fits)) return std::nullopt;
  return std::string(name);
}

std::vector<FileEntry> visible_entries(Storage& storage, const std::string& folder) {
  std::vector<FileEntry> entries = storage.list(folder);
  std::erase_if(entries,
                [](const FileEntry& entry) { return file_name_of(entry.path).starts_with('.'); });
  return entries;
}

/// Nothing unless the entries are the parts of one log.
std::optional<LogFiles> rolled_log(const std::string& folder,
                                   const std::vector<FileEntry>& entries) {
  std::vector<std::pair<int, std::string>> numbered;
  std::map<std::string, std::string> stamped;
  for (const FileEntry& entry : entries) {
    if (entry.is_folder) continue;
    const std::string_view name = file_name_of(entry.path);
    if (const auto index = rolling_index(name)) numbered.emplace_back(*index, entry.path);
    if (const auto key = databricks_part_key(name)) stamped.emplace(*key, entry.path);
  }
  if (!numbered.empty()) return in_rolling_order(folder, std::move(numbered));
  if (stamped.empty()) return std::nullopt;
  LogFiles log;
  for (const auto& [key, path] : stamped) log.parts.push_back({path});
  return log;
}

/// Looks for rolled logs down to `depth` folders below this one, until it has one more than can
/// be named. A Databricks cluster's folder has `driver` and `executor` beside `eventlog`.
void find_rolled_logs(Storage& storage, const std::string& folder,
                      const std::vector<FileEntry>& entries, int depth, int& listings_left,
                      std::vector<std::pair<std::string, LogFiles>>& found) {
  if (std::optional<LogFiles> log = rolled_log(folder, entries)) {
    found.emplace_back(folder, std::move(*log));
    return;
  }
  const auto is_events = [](const FileEntry& entry) {
    return file_name_of(entry.path) == "eventlog";
  };
  const bool is_cluster = std::ranges::any_of(entries, is_events);
  for (const FileEntry& entry : entries) {
    if (depth == 0 || !entry.is_folder || (is_cluster && !is_events(entry))) continue;
    if (found.size() > kMostNamedLogs || --listings_left < 0) return;
    find_rolled_logs(storage, entry.path, visible_entries(storage, entry.path), depth - 1,
                     listings_left, found);
  }
}

LogFiles single_log(const std::string& path) {
  refuse_other_codecs(path);
  return {{{path}}, {}};
}

}  // namespace

LogFiles find_log_files(Storage& storage, const std::string& path) {
  const std::optional<FileEntry> given = storage.find(path);
  if (!given) throw InputError("--spark-event-log {} does not exist", path);
  if (!given->is_folder) return single_log(given->path);

  const std::vector<FileEntry> entries = visible_entries(storage, given->path);
  if (std::optional<LogFiles> log = rolled_log(given->path, entries)) return std::move(*log);
  if (entries.size() == 1 && !entries.front().is_folder) return single_log(entries.front().path);

  std::vector<std::pair<std::string, LogFiles>> found;
  int listings_left = kMostLogListings;
  find_rolled_logs(storage, given->path, entries, kMostLogDepth, listings_left, found);
  if (found.size() > 1) {
    std::string names;
    for (const auto& [folder, log] :
         std::span(found).first(std::min(found.size(), kMostNamedLogs))) {
      names += (names.empty() ? "" : ", ") + folder;
    }
    const bool has_more = found.size() > kMostNamedLogs || listings_left < 0;
    throw InputError("{} holds {}{} logs; name one of them: {}", path, has_more ? "at least " : "",
                     found.size(), names);
  }
  // A file beside a rolled log may be another application's.
  const bool is_alone = std::ranges::all_of(entries, &FileEntry::is_folder) && listings_left >= 0;
  if (!found.empty() && is_alone) return std::move(found.front().second);
  if (entries.size() <= 1) throw InputError("{} holds no Spark event log", path);
  throw InputError("{} holds {} entries; name one application's log, such as {}", path,
                   entries.size(), found.empty() ? entries.back().path : found.front().first);
}

}  // namespace stoker::cluster
