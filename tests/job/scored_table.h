#pragma once

// Real jobs over a small input that changes, with functions whose results are known. The jobs can
// be killed, run out of disk, and take turns with each other.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include "job/fake_delta_log.h"
#include "stoker/job/job.h"
#include "stoker/job/output/part_record.h"
#include "stoker/predictor/external_model.h"
#include "stoker/table/storage/local_pending_file.h"
#include "support/temporary_folder.h"

namespace stoker::test::scored {

namespace fs = std::filesystem;

inline constexpr int kNever = std::numeric_limits<int>::max();

/// By file, the numbers that its rows' texts spell.
using Files = std::map<std::string, std::vector<int>>;

/// A letter for each model. The first one's columns are m_*, and the second one's n_*.
using Models = std::string;

/// It tells which model was given which text.
inline int64_t score_of(char model, int text) { return int64_t{text} * 1000 + model; }

/// Each row's text and then its scores.
using Rows = std::multiset<std::vector<int64_t>>;

inline Rows rows_of(const Files& files, const Models& models) {
  Rows rows;
  for (const auto& [name, texts] : files) {
    for (const int text : texts) {
      std::vector<int64_t> row{text};
      for (const char model : models) row.push_back(score_of(model, text));
      rows.insert(row);
    }
  }
  return rows;
}

struct Layout {
  std::string name;
  FolderFormat format = FolderFormat::kParquet;
  std::string partition_by = {};  ///< "kind" is the input's, and "m_label" differs between runs.

  bool is_delta() const { return format == FolderFormat::kDelta; }
  bool may_be_version_1() const { return !is_delta() && partition_by.empty(); }
  friend void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }
};

struct Command {
  Models models = "a";
  bool incremental = true;
  bool overwrite = false;
  bool drops = false;
  std::optional<Shard> shard = {};
  std::optional<std::string> input = {};  ///< In place of the table's own.

  /// Counted in the changes that it makes to the output. From that one on, every operation fails,
  /// or with `fills_disk` every one that takes room.
  int fails_at = kNever;
  bool fills_disk = false;

  /// Its first manifest fails once, as when another run has taken the hidden file for a leftover.
  bool loses_manifest = false;
};

struct Outcome {
  bool complete = false;
  std::string error = {};
  bool was_failed = false;  ///< It came as far as `fails_at`.
  int operations = 0;       ///< On the output, but for the reads and writes of open files.
  bool lost_manifest = false;
  bool wrote_part = false;
  bool wrote_late_part = false;  ///< Beside `_SUCCESS`.
  bool wrote_version = false;
  std::set<int64_t> computed = {};  ///< Scores.
  std::set<std::string> opened_inputs = {};
};

/// Lets two runs take turns, each of so many operations on the output.
class Turns {
 public:
  /// After the last of the `lengths`, a run keeps its turn to its end.
  explicit Turns(std::vector<int> lengths) : lengths_(std::move(lengths)) {}

  void wait(int run) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return has_turn(run); });
  }

  void step(int run) {
    std::unique_lock lock(mutex_);
    for (;; ++turn_, changed_.notify_all()) {
      changed_.wait(lock, [&] { return has_turn(run); });
      if (is_alone_ || turn_ >= lengths_.size() || lengths_[turn_]-- > 0) return;
    }
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    is_alone_ = true;
    changed_.notify_all();
  }

 private:
  bool has_turn(int run) const { return is_alone_ || static_cast<int>(turn_ % 2) == run; }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int> lengths_;
  size_t turn_ = 0;
  bool is_alone_ = false;
};

class Table {
 public:
  explicit Table(Layout layout) : layout(std::move(layout)) {}

  const Layout layout;
  const TemporaryFolder folder;
  const std::string output = folder.path() / "out";
  FakeDeltaLog log;

  const Files& input() const { return input_; }

  void write(const std::string& name, const std::vector<int>& texts) {
    std::string lines = "text,kind\n";
    for (const int text : texts) lines += fmt::format("t{},k{}\n", text, text / 2 % 2);
    // Two writes may fall in one tick of the file system's clock.
    fs::last_write_time(folder.write("in/" + name, lines), time_ += std::chrono::seconds(1));
    input_[name] = texts;
  }

  void remove(const std::string& name) {
    fs::remove(folder.path() / "in" / name);
    input_.erase(name);
  }

  /// `step` is called before each of its operations on the output.
  Outcome run(const Command& command, const std::function<void()>& step = [] {}) {
    Run run(*this, command, step);
    const Hooks hooks = run.hooks();
    const Cancellation cancellation;
    const Notify notify = [](std::string_view) {};
    try {
      run.outcome.complete =
          run_job(options_of(command), {hooks, cancellation, notify, nullptr, run.storage})
              .complete;
    } catch (const Error& error) {
      run.outcome.error = error.what();
    }
    return run.outcome;
  }

  /// `before_second` is called when the first run's first turn is over.
  std::array<Outcome, 2> race(
      const std::array<Command, 2>& commands, std::vector<int> lengths,
      const std::function<void()>& before_second = [] {}) {
    Turns turns(std::move(lengths));
    const auto take_part = [&](int index) {
      const std::unique_ptr<Turns, decltype(std::mem_fn(&Turns::leave))> leaves(
          &turns, std::mem_fn(&Turns::leave));
      turns.wait(index);
      if (index == 1) before_second();
      return run(commands[index], [&] { turns.step(index); });
    };
    auto second = std::async(std::launch::async, take_part, 1);
    return {take_part(0), second.get()};
  }

  /// The paths of its files, from the output folder.
  std::set<std::string> files() const {
    std::set<std::string> paths;
    std::error_code missing;
    for (const auto& entry : fs::recursive_directory_iterator(output, missing)) {
      if (entry.is_regular_file()) paths.insert(entry.path().native().substr(output.size() + 1));
    }
    return paths;
  }

  std::set<std::string> parts() const {
    std::set<std::string> paths = files();
    std::erase_if(paths, [](const auto& path) { return !file_name_of(path).starts_with("part-"); });
    return paths;
  }

  Rows read_parts() const {
    Rows rows;
    for (const std::string& path : parts()) add_rows(path, rows);
    return rows;
  }

  /// The scores in the parts that have all of their files.
  std::set<int64_t> finished_scores() const {
    std::map<std::string, std::vector<std::string>> by_name;
    for (const std::string& path : parts()) by_name[fs::path(path).filename()].push_back(path);
    Rows rows;
    for (const auto& [name, paths] : by_name) {
      if (read_part_record(*make_storage(), output + "/" + paths[0]).files != std::ssize(paths))
        continue;
      for (const std::string& path : paths) add_rows(path, rows);
    }
    std::set<int64_t> scores;
    for (const std::vector<int64_t>& row : rows) scores.insert(row.begin() + 1, row.end());
    return scores;
  }

  Rows read_version(const DeltaSnapshot& version) const {
    Rows rows;
    for (const DeltaFile& file : version.files) {
      std::error_code missing;
      EXPECT_EQ(fs::file_size(output + "/" + file.path, missing), file.size) << file.path;
      if (!missing) add_rows(file.path, rows);
    }
    return rows;
  }

  /// What a reader gets, unless there is no table yet or no `_SUCCESS`.
  std::optional<Rows> read() const {
    if (!log.versions.empty()) return read_version(log.versions.back());
    return fs::exists(output + "/_SUCCESS") ? std::optional(read_parts()) : std::nullopt;
  }

  /// As Delta's OPTIMIZE does, for a table with no partitions.
  void optimize() {
    const DeltaSnapshot last = log.versions.back();
    DeltaCommit commit{.layout = {}, .read_version = last.version, .generation = last.generation};
    std::vector<std::shared_ptr<arrow::Table>> tables;
    for (const DeltaFile& file : last.files) {
      tables.push_back(read_file(file.path));
      commit.removed.push_back(file.path);
    }
    const auto all = arrow::ConcatenateTables(tables).ValueOrDie();
    const std::string name = fmt::format("optimized-{}.parquet", last.version);
    const auto file = arrow::io::FileOutputStream::Open(output + "/" + name).ValueOrDie();
    ASSERT_TRUE(parquet::arrow::WriteTable(*all, arrow::default_memory_pool(), file).ok());
    commit.added = {{name, file->Tell().ValueOrDie(), all->num_rows()}};
    ASSERT_TRUE(log.commit(output, commit));
  }

  /// Returns a function that puts the output back as it is now.
  std::function<void()> save() {
    const fs::path copy = folder.path() / "saved";
    fs::remove_all(copy);
    fs::copy(output, copy, fs::copy_options::recursive);
    return [this, copy, versions = log.versions] {
      fs::remove_all(output);
      fs::copy(copy, output, fs::copy_options::recursive);
      log.versions = versions;
    };
  }

 private:
  struct Run {
    Run(Table& table, const Command& command, const std::function<void()>& step)
        : table(table), command(command), step(step), number(table.runs_++) {
      storage->watch = std::bind_front(&Run::watch, this);
    }

    bool watch(std::string_view operation, const std::string& path) {
      const bool is_output = path.starts_with(table.output);
      const bool is_step =
          is_output && operation != "read" && operation != "write" && operation != "published";
      if (is_step) step();
      const std::lock_guard lock(mutex);
      outcome.operations += is_step;
      const std::string_view name = file_name_of(path);
      if (operation == "open" && !is_output) outcome.opened_inputs.emplace(name);
      if (operation == "published") {
        outcome.wrote_part |= name.starts_with("part-");
        outcome.wrote_late_part |=
            name.starts_with("part-") && fs::exists(table.output + "/_SUCCESS");
        outcome.wrote_version |= name.starts_with("_stoker-") && name[13] % 2 == 0;
        return true;
      }
      if (command.loses_manifest && operation == "publish" && name.starts_with("_stoker-") &&
          !std::exchange(outcome.lost_manifest, true))
        return false;
      const bool adds = operation == "publish" || operation == "commit";
      if ((adds || operation == "remove") && changes++ == command.fails_at) {
        outcome.was_failed = true;
        if (operation == "publish" && !command.fills_disk)
          std::ofstream(hidden_path_for(path)) << "PAR1";
      }
      const bool takes_room = adds || operation == "create" || operation == "write";
      return !outcome.was_failed || (command.fills_disk && !takes_room);
    }

    NamedColumns call(char model, const arrow::RecordBatch& inputs) {
      const arrow::StringArray texts(inputs.column_data(0));
      std::vector<int64_t> scores;
      std::vector<int64_t> labels;
      const std::lock_guard lock(mutex);
      for (int64_t row = 0; row < texts.length(); ++row) {
        const int text = std::stoi(texts.GetString(row).substr(1));
        outcome.computed.insert(scores.emplace_back(score_of(model, text)));
        labels.push_back((text + number) / 2 % 2);
      }
      const auto column = [&](const std::vector<int64_t>& values) {
        return std::make_shared<arrow::Int64Array>(texts.length(),
                                                   arrow::Buffer::FromVector(values));
      };
      return {{"score", column(scores)}, {"label", column(labels)}};
    }

    Hooks hooks() {
      Hooks hooks;
      hooks.tables.delta_log = table.log.hooks(*storage);
      hooks.load_function = [this](const ModelOptions& options, const auto&, const auto&) {
        LoadedFunction loaded;
        loaded.function.devices = {"cpu"};
        loaded.function.open_lane = [](int, int, int) {};
        loaded.function.call = [this, model = options.model.back()](int, const auto& inputs, int) {
          return call(model, *inputs);
        };
        loaded.model.task = TaskKind::kAuto;
        loaded.input_names = {"text"};
        return loaded;
      };
      return hooks;
    }

    Table& table;
    const Command& command;
    const std::function<void()>& step;
    const int number;
    const std::shared_ptr<WatchedStorage> storage = std::make_shared<WatchedStorage>();
    std::mutex mutex;
    Outcome outcome;
    int changes = 0;
  };

  JobOptions options_of(const Command& command) const {
    JobOptions options;
    for (const char model : command.models)
      options.models.push_back({options.models.empty() ? "m" : "n", fmt::format("fake:{}", model)});
    options.version = "1";
    options.returns = {{"score:int64", "label:int64"}};
    options.batch_format = BatchFormat::kArrow;
    options.threads = 1;
    options.input = {command.input.value_or(folder.path() / "in")};
    options.output = output;
    options.part_rows = 3;
    options.partitions = 2;
    if (layout.is_delta()) options.output_format = layout.format;
    if (!layout.partition_by.empty()) options.partition_by = std::vector{layout.partition_by};
    options.incremental = command.incremental;
    options.overwrite = command.overwrite;
    if (command.incremental)
      options.missing_files = command.drops ? MissingFiles::kDrop : MissingFiles::kKeep;
    options.shard = command.shard;
    return options;
  }

  std::shared_ptr<arrow::Table> read_file(const std::string& path) const {
    const auto file = arrow::io::ReadableFile::Open(output + "/" + path).ValueOrDie();
    const auto reader = parquet::arrow::OpenFile(file, arrow::default_memory_pool()).ValueOrDie();
    return reader->GetRecordBatchReader().ValueOrDie()->ToTable().ValueOrDie();
  }

  void add_rows(const std::string& path, Rows& rows) const {
    const auto table = read_file(path);
    for (int64_t index = 0; index < table->num_rows(); ++index) {
      std::vector<int64_t> row;
      for (const char* name : {"text", "m_score", "n_score"}) {
        const auto column = table->GetColumnByName(name);
        if (!column) continue;
        const std::string value = column->GetScalar(index).ValueOrDie()->ToString();
        row.push_back(std::stoll(value.substr(row.empty() ? 1 : 0)));
      }
      if (layout.partition_by == "kind") {
        EXPECT_EQ(folder_of(path), fmt::format("kind=k{}", row[0] / 2 % 2));
      }
      rows.insert(row);
    }
  }

  Files input_;
  fs::file_time_type time_ = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::atomic<int> runs_ = 0;
};

}  // namespace stoker::test::scored
