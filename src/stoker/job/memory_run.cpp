#include "stoker/job/memory_run.h"

#include <algorithm>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <pthread.h>

#include "stoker/base/blocking.h"
#include "stoker/base/forks.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/transformed.h"
#include "stoker/job/job.h"
#include "stoker/job/telemetry/measured_run.h"

namespace stoker {
namespace {

constexpr std::chrono::milliseconds kCancellationPoll{100};

/// Notes in `settings` which columns each model reads.
MemoryColumns choose_columns(std::shared_ptr<arrow::Schema> schema, const InputOptions& input,
                             Settings& settings) {
  const std::vector<ModelOptions> models = transformed(settings.models, &ModelSettings::options);
  MemoryColumns columns(std::move(schema), read_options(input, models, [&](size_t model) {
                          return settings.models[model].takes_images();
                        }));
  for (size_t model = 0; model < models.size(); ++model)
    settings.models[model].columns = columns.input_names(model);
  return columns;
}

}  // namespace

template <class Condition>
std::unique_lock<std::mutex> MemoryRun::lock_when(const Condition& condition) {
  if (std::unique_lock lock(mutex_); condition()) return lock;
  {
    // The condition stays true meanwhile: only this thread can undo it.
    const BlockingScope blocking;
    std::unique_lock lock(mutex_);
    while (!condition()) {
      cancellation_.throw_if_requested();
      throw_if_thread_cancelled();
      pipeline_may_go_on_.wait_for(lock, kCancellationPoll);
    }
  }
  return std::unique_lock(mutex_);
}

/// Gives the fed batches in slices. Progress is counted in rows, as one stored byte each.
class MemoryRun::Source final : public RowSource {
 public:
  explicit Source(MemoryRun& run) : run_(run) {}

  std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
    if (rows_left_ == 0 && !load()) return std::nullopt;
    const int64_t first = batch_.carried->num_rows() - rows_left_;
    arrow::ArrayVector columns = batch_.carried->columns();
    for (const RequestedColumns& input : batch_.inputs) {
      for (const auto& column : input.columns) {
        if (std::ranges::count(columns, column) == 0) columns.push_back(column);
      }
    }
    const int64_t count = rows_that_fit(columns, first, std::min(max_rows, rows_left_), max_bytes);
    rows_left_ -= count;

    // A column that several read stays one array, so that its memory is counted once.
    InputRows rows;
    rows.carried = batch_.carried->Slice(first, count);
    arrow::ArrayVector slices = rows.carried->columns();
    while (slices.size() < columns.size())
      slices.push_back(columns[slices.size()]->Slice(first, count));
    rows.inputs = batch_.inputs;
    for (RequestedColumns& input : rows.inputs) {
      for (auto& column : input.columns)
        column = slices[std::ranges::find(columns, column) - columns.begin()];
    }
    rows.stored_bytes = count;
    return rows;
  }

 private:
  bool load() {
    batch_ = {};
    const auto lock = run_.lock_when([this] { return !run_.fed_.empty() || run_.input_ended_; });
    if (run_.fed_.empty()) return false;
    batch_ = std::move(run_.fed_.front());
    run_.fed_.pop_front();
    if (run_.fed_.empty()) run_.drained_.notify_all();
    rows_left_ = batch_.carried->num_rows();
    return true;
  }

  MemoryRun& run_;
  InputRows batch_;
  int64_t rows_left_ = 0;
};

class MemoryRun::Sink final : public RowSink {
 public:
  explicit Sink(MemoryRun& run) : run_(run) {}

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    const bool as_ready = run_.delivery_ == Delivery::kAsReady;
    const auto lock = run_.lock_when([&] { return !as_ready || run_.results_.empty(); });
    run_.results_.push_back(rows);
    if (as_ready) run_.results_due_.notify_all();
  }

  void close() override {}

 private:
  MemoryRun& run_;
};

MemoryRun::MemoryRun(std::shared_ptr<const Predictor> predictor, const JobOptions& options,
                     std::shared_ptr<arrow::Schema> input_schema, int64_t expected_rows,
                     Delivery delivery)
    : stats_(initial_stats(*predictor, options)),
      columns_(choose_columns(std::move(input_schema), options, stats_.settings)),
      delivery_(delivery) {
  stats_.pending_bytes = expected_rows;
  const arrow::Schema& carried = *columns_.carried_schema();
  RunOptions run = predictor->plan_run(stats_.settings, carried, options.prefix);
  output_schema_ = run.output_schema = run.output_schema->WithMetadata(carried.metadata());
  supervisor_ = std::thread(&MemoryRun::supervise, this, std::move(predictor), std::move(run));
}

MemoryRun::~MemoryRun() { stop(); }

bool MemoryRun::learn_from(const Predictor& predictor, const JobOptions& options,
                           const arrow::RecordBatch& batch) {
  Settings settings = initial_stats(predictor, options).settings;
  const InputRows rows = choose_columns(batch.schema(), options, settings).select(batch);
  return predictor.learn_from(rows, settings);
}

void MemoryRun::supervise(std::shared_ptr<const Predictor> predictor, RunOptions options) {
  pthread_setname_np(pthread_self(), "stoker-run");
  const auto publish = [this](const JobStats& latest) {
    const std::lock_guard lock(mutex_);
    stats_ = latest;
  };
  std::exception_ptr failure;
  try {
    JobStats latest = stats();
    SingleStream stream;
    stream.source = std::make_unique<Source>(*this);
    stream.sink = std::make_unique<Sink>(*this);
    run_measured(*predictor, stream, std::move(options), cancellation_, publish, latest);
    latest.complete = true;
    publish(latest);
  } catch (...) {
    failure = std::current_exception();
  }
  predictor.reset();

  const std::lock_guard lock(mutex_);
  ended_ = true;
  failure_ = std::move(failure);
  drained_.notify_all();
  results_due_.notify_all();
}

bool MemoryRun::feed(const arrow::RecordBatch& batch) {
  const ForkScope unsafe(ForkScope::Kind::kUnsafe);
  InputRows rows = columns_.select(batch);
  const std::lock_guard lock(mutex_);
  if (batch.num_rows() > 0 && !ended_) fed_.push_back(std::move(rows));
  pipeline_may_go_on_.notify_all();
  return !ended_;
}

bool MemoryRun::wait_until_drained() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [this] { return fed_.empty() || ended_; });
  return !ended_;
}

bool MemoryRun::wait_until_read(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return drained_.wait_for(lock, timeout, [this] { return fed_.empty() || ended_; });
}

void MemoryRun::end_input() {
  const std::lock_guard lock(mutex_);
  input_ended_ = true;
  pipeline_may_go_on_.notify_all();
}

bool MemoryRun::wait_for_results(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return results_due_.wait_for(lock, timeout, [this] {
    return ended_ || (delivery_ == Delivery::kAsReady && !results_.empty());
  });
}

arrow::RecordBatchVector MemoryRun::take() {
  const std::lock_guard lock(mutex_);
  if (failure_ && (results_.empty() || delivery_ == Delivery::kAtEnd)) {
    std::rethrow_exception(failure_);
  }
  pipeline_may_go_on_.notify_all();
  return std::exchange(results_, {});
}

void MemoryRun::stop() {
  cancellation_.request();
  {
    const std::lock_guard lock(mutex_);
    pipeline_may_go_on_.notify_all();
  }
  std::call_once(joined_, [this] { supervisor_.join(); });

  std::deque<InputRows> unread;
  arrow::RecordBatchVector untaken;
  std::exception_ptr failure;  // A user's exception refers to the model that raised it.
  const std::lock_guard lock(mutex_);
  unread.swap(fed_);
  untaken.swap(results_);
  if (!untaken.empty() || failure_) {
    failure = std::exchange(failure_, std::make_exception_ptr(Cancelled()));
  }
}

JobStats MemoryRun::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

}  // namespace stoker
