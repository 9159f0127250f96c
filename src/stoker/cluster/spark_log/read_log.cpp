#include "stoker/cluster/spark_log/read_log.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "stoker/base/number_text.h"
#include "stoker/cluster/spark_log/events.h"
#include "stoker/cluster/spark_log/log_files.h"
#include "stoker/table/text/record_cursor.h"

namespace stoker::cluster {
namespace {

/// Only the plan of an enormous query is longer.
constexpr size_t kMostEventBytes = size_t{32} << 20;

constexpr size_t kLogStartBytes = 4096;

/// A file for the byte sources to read. It has no rows.
class StoredBytes final : public TableFile {
 public:
  using TableFile::TableFile;

  std::shared_ptr<arrow::Schema> read_schema() const override { return nullptr; }
  std::vector<Cut> find_cuts(const std::vector<int64_t>&, int64_t) const override { return {}; }
  std::unique_ptr<ExtentReader> read(Extent, const Selection&) const override { return nullptr; }
};

/// Ends where its source fails, as the log of a driver that was killed does in mid-frame.
class TruncatingSource final : public ByteSource {
 public:
  TruncatingSource(std::unique_ptr<ByteSource> source, std::vector<std::string>& warnings)
      : source_(std::move(source)), warnings_(warnings) {}

  std::optional<size_t> read(std::span<char> out, std::chrono::milliseconds patience) override {
    try {
      return source_->read(out, patience);
    } catch (const InputError& error) {
      warnings_.push_back(fmt::format("{}; the rest of it is left out", error.what()));
      return std::nullopt;
    }
  }

  int64_t stored_bytes() const override { return source_->stored_bytes(); }

 private:
  std::unique_ptr<ByteSource> source_;
  std::vector<std::string>& warnings_;
};

/// Lines. Of one that is too long, the row is empty and the rest lies between rows.
class EventScanner final : public RecordScanner {
 public:
  explicit EventScanner(std::string_view start) : lines_(start, false) {}

  std::optional<Record> scan(std::string_view text, bool is_all) override {
    const bool is_full = text.size() >= kMostEventBytes;
    std::optional<Record> record = lines_.scan(text.substr(0, kMostEventBytes), is_all || is_full);
    if (!record) return record;
    const bool is_cut = is_full && record->lines == 0;
    if (is_cut) record->content = text.substr(0, 0);
    if (std::exchange(is_inside_line_, is_cut)) record->is_row = false;
    return record;
  }

  Entry entry() const override { return Entry::kImpossible; }

 private:
  LineScanner lines_;
  bool is_inside_line_ = false;
};

/// Follows the numbers with which Databricks begins each part of a log.
class RolloverCheck {
 public:
  /// Returns whether the part is new. Throws InputError if it is another application's.
  bool admit(const Rollover& part, const std::string& path, EventLogParser& events,
             std::vector<std::string>& warnings) {
    if (last_ && part.context != last_->context) {
      throw InputError("{} and {} are parts of different logs, by their \"SparkContext Id\"",
                       last_path_, path);
    }
    const int64_t expected = last_ ? last_->number + 1 : 0;
    if (part.number < expected) {
      warnings.push_back(
          fmt::format("{} repeats an earlier part of the log, and is left out", path));
      return false;
    }
    if (part.number > expected) {
      warnings.push_back(fmt::format(
          "the log lacks {} before {}; that time is left out. Name the folder of all the parts",
          count_of(part.number - expected, "part"), path));
      events.skip_time();
    }
    last_ = part;
    last_path_ = path;
    return true;
  }

 private:
  std::optional<Rollover> last_;
  std::string last_path_;
};

void read_log_file(const ReadContext& context, const std::string& path, EventLogParser& events,
                   RolloverCheck& rollovers, std::vector<std::string>& warnings) {
  // Its size is taken only now, since the last file of a running application grows.
  InputFile stored;
  stored.path = path;
  stored.size = context.storage->find(path).value_or(FileEntry{}).size;
  const StoredBytes file(context, stored);
  RecordCursor cursor(file, std::make_unique<TruncatingSource>(open_bytes(file), warnings), {});
  if (cursor.peek(kLogStartBytes).starts_with(kByteOrderMark))
    cursor.advance(kByteOrderMark.size());
  const std::string_view start = cursor.peek(kLogStartBytes);
  if (start.starts_with("PK\x03\x04")) {
    throw InputError("{} is a zip archive, as the history server gives; unzip it first", path);
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    throw InputError("{} was saved as UTF-16; give the log as Spark wrote it, in UTF-8", path);
  }

  constexpr int64_t kMostDamagedAtStart = 100;
  EventScanner scanner(start);
  int64_t damaged = 0;
  int64_t first_damaged = 0;
  for (int64_t line = 1; const std::optional<Record> record = cursor.next(scanner);
       line = cursor.place().line) {
    if (!record->is_row) continue;
    if (events.add(record->content)) {
      const std::optional<Rollover> part = events.take_rollover();
      if (part && !rollovers.admit(*part, path, events, warnings)) break;
      continue;
    }
    if (damaged++ == 0) first_damaged = line;
    if (!events.has_any() && (damaged == kMostDamagedAtStart || record->content.empty())) break;
  }
  if (damaged == 0) return;
  if (!events.has_any()) {
    throw InputError("{} is not a Spark event log: line {} is not a JSON object with an \"Event\"",
                     path, first_damaged);
  }
  warnings.push_back(fmt::format("{} line {} is damaged or longer than {} MiB; {} left out", path,
                                 first_damaged, kMostEventBytes >> 20,
                                 damaged == 1 ? "it is" : count_of(damaged, "such line") + " are"));
}

}  // namespace

SparkHistory read_spark_log(const std::string& path, const Cancellation& cancellation) {
  const std::shared_ptr<Storage> storage = make_storage();
  LogFiles log = find_log_files(*storage, path);
  const ReadContext context{
      .options = {}, .storage = storage, .notify = {}, .cancellation = cancellation, .pipe = {}};
  EventLogParser events;
  RolloverCheck rollovers;
  for (const LogPart& part : log.parts) {
    if (part.follows_gap) events.skip_time();
    read_log_file(context, part.path, events, rollovers, log.warnings);
  }

  SparkHistory history = std::move(events).finish();
  const auto has_ended_task = [](const LoggedStage& stage) {
    return std::ranges::any_of(
        stage.tasks, [](const LoggedTask& task) { return task.outcome != TaskOutcome::kCutOff; });
  };
  if (std::ranges::none_of(history.stages, has_ended_task)) {
    std::string_view why = history.has_ended ? "the application ran none"
                                             : "the application has not got that far, or this is "
                                               "only a part of its log";
    if (!log.warnings.empty()) why = log.warnings.front();
    throw InputError("{} shows no task that ended, with its stage and executor: {}", path, why);
  }
  history.warnings.insert(history.warnings.begin(), log.warnings.begin(), log.warnings.end());
  if (!history.has_ended) {
    history.warnings.push_back(fmt::format(
        "{} has no end{}; time after its last event is not counted", path,
        history.is_databricks ? ", as is usual on Databricks"
                              : ": the application is still running, or its driver died"));
  }
  return history;
}

}  // namespace stoker::cluster
