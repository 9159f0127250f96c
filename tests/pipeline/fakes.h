#pragma once

// Sources, a task, a back end and sinks that do next to nothing, and record what was asked of them.
// A row is its id. Its sequences are made of that id, and its result is the sum of their tokens.

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <gtest/gtest.h>

#include "stoker/base/blocking.h"
#include "stoker/base/clock.h"
#include "stoker/pipeline/join.h"
#include "stoker/pipeline/pipeline.h"
#include "stoker/pipeline/preparer_pool.h"
#include "stoker/runtime/scheduler.h"

namespace stoker::test {

enum class Place { kOpenSource, kRead, kPrepare, kLane, kFinish, kOpenSink, kWrite, kClose };

/// A count that remembers its highest value.
class Gauge {
 public:
  void add(int64_t amount) {
    const int64_t now = value_ += amount;
    for (int64_t seen = peak_; seen < now && !peak_.compare_exchange_weak(seen, now);) {
    }
  }
  int64_t value() const { return value_; }
  int64_t peak() const { return peak_; }

 private:
  std::atomic<int64_t> value_ = 0;
  std::atomic<int64_t> peak_ = 0;
};

inline void nap(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

/// Waits as a source on a pipe does, until `ready`. The test fails if that takes too long.
inline void block_until(const std::function<bool()>& ready) {
  const BlockingScope blocking;
  for (const Stopwatch waited; !ready(); nap(0.001)) {
    throw_if_thread_cancelled();
    if (waited.seconds() > 20) throw std::runtime_error("waited in vain");
  }
}

struct WrittenRow {
  int32_t id = 0;
  int32_t sum = 0;
  std::string error;
  bool operator==(const WrittenRow&) const = default;
};

/// What the fakes do.
struct Script {
  std::vector<int> stream_rows;  ///< Ids run on from one stream to the next.
  bool in_sequence = false;
  std::optional<int64_t> piece_bytes;
  int rows_per_read = 1 << 20;

  /// Model m reads `input(id + m)`. A row's `sum` is that of each model's result times m + 1.
  int models = 1;

  /// What the task reads of a row, and takes for its id.
  std::function<int(int id)> input = [](int id) { return id; };

  /// The result that a row comes with from an earlier run, if any.
  std::function<std::optional<int>(int id, int model)> stored = [](int, int) {
    return std::optional<int>();
  };

  std::function<std::vector<int>(int id)> lengths = [](int) { return std::vector{4}; };
  std::function<bool(int id, Place)> fails = [](int, Place) { return false; };

  /// Called at the start of each piece of work. `stream` is 0 in the task and the back end.
  std::function<void(Place, size_t stream)> at = [](Place, size_t) {};
  std::function<void(int lane)> at_open_lane = [](int) {};
};

inline std::shared_ptr<arrow::Array> int32_column(std::vector<int32_t> values) {
  const auto rows = std::ssize(values);
  return std::make_shared<arrow::Int32Array>(rows, arrow::Buffer::FromVector(std::move(values)));
}

class FakeTask : public Task {
 public:
  FakeTask(const Script& script, int width) : script_(script), width_(width) {}

  arrow::FieldVector result_fields() const override { return {field("sum", arrow::int32())}; }

  std::unique_ptr<Preparer> make_preparer(SharedEncoders&) const override {
    ++preparers_made;
    return std::make_unique<FakePreparer>(script_);
  }

  FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const override {
    script_.at(Place::kFinish, 0);
    FinishedRows finished;
    std::vector<int32_t> sums(rows.rows());
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const int first = rows.first_sequence[row];
      const int end = rows.first_sequence[row + 1];
      for (int64_t s = first; s < end; ++s) {
        sums[row] += static_cast<int32_t>(outputs.floats()->data_as<float>()[(s + 1) * width_ - 1]);
      }
      if (first < end &&
          script_.fails(rows.tokens().ids[rows.tokens().offsets[first]], Place::kFinish)) {
        finished.errors.push_back({row, "unfinished"});
      }
    }
    finished.columns = {int32_column(std::move(sums))};
    return finished;
  }

  mutable std::atomic<int> preparers_made = 0;

 private:
  struct FakePreparer : Preparer {
    explicit FakePreparer(const Script& script) : script(script) {}

    PreparedRows prepare(const arrow::ArrayVector& inputs) override {
      script.at(Place::kPrepare, 0);
      PreparedRows rows;
      TokenBatch& tokens = rows.tokens();
      for (int64_t row = 0; row < inputs[0]->length(); ++row) {
        const int id = static_cast<const arrow::Int32Array&>(*inputs[0]).Value(row);
        for (const int length : script.lengths(id)) {
          tokens.ids.insert(tokens.ids.end(), length, id);
          tokens.offsets.push_back(static_cast<int32_t>(tokens.ids.size()));
        }
        rows.first_sequence.push_back(tokens.sequences());
        if (script.fails(id, Place::kPrepare)) rows.errors.push_back({row, "unprepared"});
        if (id % 10 == 0) rows.truncated_rows.push_back(row);
      }
      return rows;
    }

    const Script& script;
  };

  const Script& script_;
  int width_;
};

class FakeBackend : public Backend {
 public:
  FakeBackend(const Script& script, BackendInfo info) : script_(script) { info_ = std::move(info); }

  std::unique_ptr<Lane> open_lane(int index) const override {
    script_.at_open_lane(index);
    return std::make_unique<FakeLane>(*this);
  }

  /// The tokens of each batch so far, in the order in which they began.
  std::vector<int> batches() const {
    const std::lock_guard lock(mutex_);
    return batches_;
  }

 private:
  struct FakeLane : Lane {
    explicit FakeLane(const FakeBackend& backend) : backend(backend) {}

    void run(const ModelBatch& input, const ResultSpan& output, const Cancellation&) override {
      const auto& batch = std::get<TokenBatch>(input);
      const auto results = std::get<std::span<float>>(output);
      const BackendInfo& info = backend.info_;
      EXPECT_EQ(std::this_thread::get_id(), opener);
      EXPECT_TRUE(batch.tokens() <= info.batch_tokens || batch.sequences() == 1);
      EXPECT_GE(batch.sequences(), 1);
      EXPECT_LE(batch.sequences(), info.batch_size);
      ASSERT_EQ(std::ssize(results), int64_t{batch.sequences()} * info.floats->width);
      {
        const std::lock_guard lock(backend.mutex_);
        backend.batches_.push_back(batch.tokens());
      }
      backend.script_.at(Place::kLane, 0);
      for (int64_t s = 0; s < batch.sequences(); ++s) {
        results[(s + 1) * info.floats->width - 1] = std::accumulate(
            batch.ids.begin() + batch.offsets[s], batch.ids.begin() + batch.offsets[s + 1], 0);
      }
    }

    const FakeBackend& backend;
    std::thread::id opener = std::this_thread::get_id();
  };

  const Script& script_;
  mutable std::mutex mutex_;
  mutable std::vector<int> batches_;
};

class FakeStreams : public Streams {
 public:
  static constexpr int kStoredBytesPerRow = 10;

  explicit FakeStreams(const Script& script) : script_(script), written_(count()) {}

  static std::shared_ptr<arrow::Schema> schema() {
    return arrow::schema({field("id", arrow::int32())});
  }

  size_t count() const override { return script_.stream_rows.size(); }
  bool writes_in_sequence() const override { return script_.in_sequence; }
  std::optional<int64_t> largest_piece_bytes() const override { return script_.piece_bytes; }

  std::unique_ptr<RowSource> open_source(size_t stream) override {
    script_.at(Place::kOpenSource, stream);
    return std::make_unique<Source>(*this, stream);
  }

  std::unique_ptr<RowSink> open_sink(size_t stream) override {
    script_.at(Place::kOpenSink, stream);
    if (script_.in_sequence) {
      EXPECT_EQ(closed_sinks, stream);
    }
    return std::make_unique<Sink>(*this, stream);
  }

  /// Every stream's rows, end to end. Call it after the run.
  std::vector<WrittenRow> written() const {
    std::vector<WrittenRow> rows;
    for (const auto& stream : written_) rows.insert(rows.end(), stream.begin(), stream.end());
    return rows;
  }

  Gauge sources;
  Gauge sinks;
  Gauge rows_under_way;
  std::atomic<int64_t> written_rows = 0;
  std::atomic<size_t> closed_sinks = 0;

 private:
  struct Source : RowSource {
    Source(FakeStreams& owner, size_t stream) : owner(owner), stream(stream) {
      const std::vector<int>& sizes = owner.script_.stream_rows;
      id = std::accumulate(sizes.begin(), sizes.begin() + stream, 0);
      end = id + sizes[stream];
      owner.sources.add(1);
    }
    ~Source() override { owner.sources.add(-1); }

    std::optional<InputRows> next(int64_t max_rows, int64_t) override {
      const Script& script = owner.script_;
      script.at(Place::kRead, stream);
      const auto count = std::min<int64_t>({max_rows, script.rows_per_read, end - id});
      if (count == 0) return std::nullopt;
      InputRows rows;
      std::vector<int32_t> ids;
      for (int64_t row = 0; row < count; ++row, ++id) {
        ids.push_back(id);
        if (script.fails(id, Place::kRead))
          rows.errors.push_back({row, fmt::format("unread {}", id)});
      }
      rows.carried = arrow::RecordBatch::Make(schema(), count, {int32_column(ids)});
      for (int model = 0; model < script.models; ++model) {
        std::vector<int32_t> inputs = ids;
        for (int32_t& input : inputs) input = script.input(input + model);
        rows.inputs.push_back(
            {{inputs == ids ? rows.carried->column(0) : int32_column(std::move(inputs))}});
        StoredResults& stored = rows.inputs.back().stored;
        std::vector<int32_t> results;
        for (int64_t row = 0; row < count; ++row) {
          const std::optional<int> result = script.stored(ids[row], model);
          if (!result) continue;
          stored.rows.push_back(row);
          results.push_back(*result);
        }
        if (!results.empty()) stored.columns = {int32_column(std::move(results))};
      }
      rows.stored_bytes = count * kStoredBytesPerRow;
      owner.rows_under_way.add(count);
      return rows;
    }

    FakeStreams& owner;
    size_t stream;
    int id;
    int end;
  };

  struct Sink : RowSink {
    Sink(FakeStreams& owner, size_t stream) : owner(owner), stream(stream) { owner.sinks.add(1); }
    ~Sink() override { owner.sinks.add(-1); }

    void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
      owner.script_.at(Place::kWrite, stream);
      const arrow::Int32Array ids(rows->column_data(0));
      const int models = owner.script_.models;
      const arrow::StringArray errors(rows->column_data(1 + models));
      for (int64_t row = 0; row < rows->num_rows(); ++row) {
        EXPECT_EQ(errors.IsNull(row), errors.GetView(row).empty());
        int32_t sum = 0;
        for (int m = 1; m <= models; ++m)
          sum += m * rows->column_data(m)->GetValues<int32_t>(1)[row];
        owner.written_[stream].push_back({ids.Value(row), sum, errors.GetString(row)});
      }
      owner.rows_under_way.add(-rows->num_rows());
      owner.written_rows += rows->num_rows();
    }

    void close() override {
      owner.script_.at(Place::kClose, stream);
      ++owner.closed_sinks;
    }

    FakeStreams& owner;
    size_t stream;
  };

  const Script& script_;
  std::vector<std::vector<WrittenRow>> written_;
};

/// A pipeline of fakes. Set the members, and then run.
struct Rig {
  Rig() {
    info.lanes = 2;
    info.batch_tokens = 64;
    info.batch_size = 64;
    info.floats = {.width = 2};
  }

  Scheduler& scheduler() {
    if (built) return *built;
    std::vector<std::shared_ptr<const Backend>> all;
    for (int model = 0; model < script.models; ++model) {
      const BackendInfo& own = model == 0 ? info : other_infos.at(model - 1);
      task = std::make_shared<FakeTask>(script, own.floats->width);
      all.push_back(backends.emplace_back(std::make_shared<FakeBackend>(script, own)));
      options.branches.push_back({task, model, name_of(model)});
    }
    backend = backends.front();
    options.preparers = std::make_shared<PreparerPool>(options.branches);
    options.output_schema = make_output_schema(*FakeStreams::schema(), options.branches, "");
    built = std::make_unique<Scheduler>(all, limits.threads);
    return *built;
  }

  Metrics run() {
    streams = std::make_unique<FakeStreams>(script);
    scheduler();
    for (Branch& branch : options.branches) branch.reuse_bytes = reuse_bytes;
    return run_pipeline(*built, limits, *streams, options, cancellation);
  }

  std::string name_of(int model) const {
    return script.models == 1 ? "" : fmt::format("m{}", model);
  }

  /// What the script's rows come to, worked out one row at a time.
  std::vector<WrittenRow> expected() const {
    std::vector<WrittenRow> rows;
    const int count = std::accumulate(script.stream_rows.begin(), script.stream_rows.end(), 0);
    for (int id = 0; id < count; ++id) {
      WrittenRow row{id, 0, ""};
      for (int model = 0; model < script.models; ++model) {
        if (const std::optional<int> stored = script.stored(id, model)) {
          row.sum += (model + 1) * *stored;
          continue;
        }
        const int input = script.input(id + model);
        const std::vector<int> lengths = script.lengths(input);
        row.sum += (model + 1) * input * std::accumulate(lengths.begin(), lengths.end(), 0);
        std::string error;
        if (script.fails(input, Place::kFinish) && !lengths.empty()) error = "unfinished";
        if (script.fails(input, Place::kPrepare)) error = "unprepared";
        if (error.empty()) continue;
        row.error += (row.error.empty() ? "" : "; ") + name_of(model) +
                     (script.models == 1 ? "" : ": ") + error;
      }
      if (script.fails(id, Place::kRead)) row.error = fmt::format("unread {}", id);
      rows.push_back(row);
    }
    return rows;
  }

  Script script;
  BackendInfo info;
  std::vector<BackendInfo> other_infos;  ///< Of the models after the first.
  int64_t reuse_bytes = 0;

  /// The patience outlasts any test, so that a run which needs it to make progress hangs.
  PipelineLimits limits{.threads = 2,
                        .workers = 2,
                        .prefetch = 8,
                        .max_records_per_batch = 256,
                        .memory_limit = 64 << 20,
                        .open_streams = 4,
                        .patience_seconds = 1e9};
  RunOptions options;
  Cancellation cancellation;

  std::shared_ptr<FakeTask> task;
  std::shared_ptr<FakeBackend> backend;
  std::vector<std::shared_ptr<FakeBackend>> backends;
  std::unique_ptr<Scheduler> built;
  std::unique_ptr<FakeStreams> streams;
};

}  // namespace stoker::test
