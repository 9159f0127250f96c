#include "stoker/pipeline/run.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "stoker/pipeline/error_budget.h"
#include "stoker/pipeline/length_counts.h"
#include "stoker/pipeline/span_log.h"

namespace stoker {
namespace {

constexpr std::chrono::milliseconds kTick{10};
constexpr double kProgressSeconds = 0.1;
constexpr size_t kFailureReasonsKept = 5;

/// Batches read ahead of the workers, so that none waits for a read.
constexpr int kSpareUnprepared = 2;

/// With this many finished batches for each busy sink, writing is behind.
constexpr int kBacklogPerSink = 3;

void count_lengths(const PreparedRows& rows, LengthCounts& counts) {
  if (token_count(rows.sequences) == 0) return;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    if (rows.has_sequences(row)) counts.add(rows.tokens_of(row));
  }
}

}  // namespace

Run::Run(const Means& means, Streams& streams, const RunOptions& options)
    : means_(means),
      streams_(streams),
      options_(options),
      in_sequence_(streams.writes_in_sequence()),
      reuse_(options.reuse_bytes > 0 ? std::make_unique<ReuseCache>(options.reuse_bytes) : nullptr),
      intake_(streams, means.limits, means.backend, means.task.passes_per_row()),
      packer_(means.backend),
      streams_to_close_(streams.count()),
      clock_(means.limits.threads, means.backend.lanes, means.backend.cores_per_lane > 0) {}

Metrics Run::supervise(const Cancellation& cancellation) {
  std::unique_lock lock(means_.scheduler.mutex());
  means_.scheduler.add(*this);
  Stopwatch since_tick;
  Stopwatch since_progress;
  while (!ended()) {
    if (cancellation.requested()) on_failure(std::make_exception_ptr(Cancelled()));
    means_.scheduler.dispatch();
    if (end_.wait_for(lock, kTick, [this] { return ended(); })) break;
    tick(since_tick.lap());
    if (since_progress.seconds() >= kProgressSeconds) {
      since_progress.lap();
      report_progress(lock);
    }
  }
  means_.scheduler.remove(*this);
  if (failure_) std::rethrow_exception(failure_);
  return metrics_now();
}

void Run::tick(double seconds) {
  const bool short_of_rows = !packer_.fills(1);
  if (short_of_rows && !packer_.empty()) part_filled_seconds_ += seconds;
  intake_.observe(seconds,
                  short_of_rows && to_prepare_.empty() && means_.scheduler.has_spare_capacity());
}

void Run::report_progress(std::unique_lock<std::mutex>& lock) {
  if (!options_.on_progress || failure_) return;
  try {
    const Metrics metrics = metrics_now();
    lock.unlock();
    options_.on_progress(metrics);
    lock.lock();
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    on_failure(std::current_exception());
  }
}

std::optional<Step> Run::next_helper_step() {
  if (failure_) return std::nullopt;
  // Later stages first: they free the memory that reading needs.
  for (const auto next :
       {&Run::write_step, &Run::finish_step, &Run::prepare_step, &Run::read_step}) {
    if (std::optional<Step> step = (this->*next)()) {
      ++running_steps_;
      ++running_[step->stage];
      return step;
    }
  }
  helpers_idle_ = true;
  return std::nullopt;
}

std::optional<Step> Run::read_step() {
  if (packer_.fills(means_.limits.prefetch)) return std::nullopt;
  if (unprepared() - kSpareUnprepared >= means_.limits.workers) return std::nullopt;
  std::optional<Admission> admitted = intake_.admit(metrics_.seconds);
  if (!admitted) return std::nullopt;

  const auto read = std::make_shared<Admission>(std::move(*admitted));
  return Step{
      Stage::kRead,
      [this, read](Lane*) { read_batch(*read->batch, streams_, read->max_rows, read->max_bytes); },
      [this, read] {
        --running_[Stage::kRead];
        const StreamState& stream = *read->batch->stream;
        if (read->batch->rows > 0) to_prepare_.push_back(read->batch.get());
        intake_.after_read(std::move(read->batch));
        note_if_writable(stream);
      }};
}

std::optional<Step> Run::prepare_step() {
  if (to_prepare_.empty() || running_[Stage::kPrepare] >= means_.limits.workers) {
    return std::nullopt;
  }
  Batch* batch = to_prepare_.front();
  to_prepare_.pop_front();
  return Step{Stage::kPrepare,
              [this, batch](Lane*) {
                prepare_batch(*batch, means_.preparers, reuse_.get(), means_.backend);
              },
              [this, batch] {
                --running_[Stage::kPrepare];
                intake_.after_prepare(*batch);
                if (batch->unrun_sequences > 0) {
                  packer_.push(*batch);
                } else {
                  count_computed(*batch, 1);
                  to_finish_.push_back(batch);
                }
              }};
}

std::optional<Step> Run::next_lane_step() {
  if (failure_ || packer_.empty()) return std::nullopt;
  const bool more_on_its_way = unprepared() > 0;
  const bool last = intake_.all_read() && !more_on_its_way;
  if (!last && !packer_.fills(1)) {
    // With nothing else to do, the rows here hold the memory that further rows would need.
    const bool stuck = running_steps_ == 0 && helpers_idle_;
    const bool stalled = !more_on_its_way && part_filled_seconds_ > means_.limits.patience_seconds;
    if (!stuck && !stalled) return std::nullopt;
  }

  const auto slices =
      std::make_shared<const std::vector<Slice>>(last ? packer_.take_last() : packer_.take());
  const auto result_bytes = std::make_shared<int64_t>(0);
  Step step{
      Stage::kPack,
      [this, slices, result_bytes](Lane* lane) { *result_bytes = run_on_lane(*lane, *slices); },
      [this, slices, result_bytes] {
        if (*result_bytes > 0) intake_.expect_results_of(*result_bytes);
        for (const Slice& slice : *slices) {
          count_computed(*slice.batch,
                         static_cast<double>(slice.count) / slice.batch->prepared.sequence_count());
          slice.batch->unrun_sequences -= slice.count;
          if (slice.batch->unrun_sequences == 0) to_finish_.push_back(slice.batch);
        }
      }};
  part_filled_seconds_ = 0;
  ++metrics_.model_batches;
  ++running_steps_;
  return step;
}

int64_t Run::run_on_lane(Lane& lane, std::span<const Slice> slices) {
  const ModelBatch packed = gather(slices);

  // A lane's thread keeps its buffer, so as not to fault the pages in for every batch.
  thread_local std::shared_ptr<arrow::Buffer> spare;
  ModelOutputs outputs(means_.backend.floats, packed, spare);
  if (means_.backend.floats) spare = outputs.floats();

  // A single slice's floats go straight to their place.
  const bool is_direct = means_.backend.floats && slices.size() == 1;
  switch_stage(Stage::kPack, Stage::kModel, packed);
  lane.run(packed,
           is_direct
               ? outputs_of(slices.front())
               : outputs.span(packed, 0, sequence_count(packed), blames_rows(options_.max_errors)),
           stop_);
  switch_stage(Stage::kModel, Stage::kPack);
  const int64_t result_bytes = outputs.result_bytes();
  if (!is_direct) scatter(outputs, packed, slices);
  return result_bytes;
}

void Run::switch_stage(Stage from, Stage to, const ModelBatch& entering) {
  const std::lock_guard lock(means_.scheduler.mutex());
  on_activity(Scheduler::this_thread(), from, Activity::kComputing, Activity::kNone);
  clock_.change(to, Activity::kNone, Activity::kComputing);
  if (!options_.spans) return;
  options_.spans->enter({.begin = metrics_.seconds,
                         .thread = Scheduler::this_thread(),
                         .stage = to,
                         .activity = Activity::kComputing,
                         .sequences = sequence_count(entering),
                         .tokens = token_count(entering)});
}

std::optional<Step> Run::finish_step() {
  const auto ready = std::ranges::find_if(
      to_finish_, [](const Batch* batch) { return !batch->reuse || batch->reuse->can_assemble(); });
  if (ready == to_finish_.end()) return std::nullopt;
  Batch* batch = *ready;
  to_finish_.erase(ready);
  return Step{Stage::kFinish,
              [this, batch](Lane*) { finish_batch(*batch, means_.task, reuse_.get(), options_); },
              [this, batch] {
                --running_[Stage::kFinish];
                batch->finished = true;
                ++batch->stream->backlog;
                ++backlog_;
                note_if_writable(*batch->stream);
              }};
}

std::optional<Step> Run::write_step() {
  if (writable_.empty() || running_[Stage::kWrite] >= means_.limits.open_streams) {
    return std::nullopt;
  }
  const size_t index = *writable_.begin();
  if (in_sequence_ && index != intake_.streams().begin()->first) return std::nullopt;
  writable_.erase(index);
  StreamState& stream = intake_.streams().at(index);
  stream.writing = true;
  if (stream.batches.empty()) return close_step(stream);

  Batch* batch = stream.batches.front().get();
  count_rows(*batch);
  check_failures_so_far(metrics_, options_.max_errors, options_.expected_bytes);
  return Step{Stage::kWrite, [this, batch](Lane*) { write_batch(*batch, streams_); },
              [this, &stream] {
                --running_[Stage::kWrite];
                --backlog_;
                stream.writing = false;
                intake_.after_write(stream);
                note_if_writable(stream);
              }};
}

Step Run::close_step(StreamState& stream) {
  // Before the last sink closes, so that a run past its budget never leaves a whole output.
  if (--streams_to_close_ == 0) check_failures_at_end(metrics_, options_.max_errors);
  return Step{Stage::kWrite, [this, &stream](Lane*) { close_sink(stream, streams_); },
              [this, &stream] {
                --running_[Stage::kWrite];
                intake_.after_close(stream);
              }};
}

void Run::note_if_writable(const StreamState& stream) {
  const bool has_work =
      stream.batches.empty() ? stream.exhausted : stream.batches.front()->finished;
  if (has_work && !stream.writing) writable_.insert(stream.index);
}

void Run::count_computed(const Batch& batch, double share) {
  metrics_.computed_rows += share * batch.rows;
  metrics_.computed_bytes += share * batch.input.stored_bytes;
}

void Run::count_rows(const Batch& batch) {
  metrics_.rows += batch.rows;
  metrics_.null_rows += batch.null_rows;
  metrics_.failed_rows += std::ssize(batch.errors);
  metrics_.truncated_rows += batch.truncated_rows;
  metrics_.reused_rows += batch.reused_rows();
  metrics_.tokens += token_count(batch.prepared.sequences);
  metrics_.stored_bytes += batch.input.stored_bytes;
  if (options_.row_lengths) count_lengths(batch.prepared, *options_.row_lengths);
  std::vector<std::string>& reasons = metrics_.failure_reasons;
  for (const RowError& error : batch.errors) {
    if (reasons.size() == kFailureReasonsKept) break;
    if (std::ranges::count(reasons, error.reason) == 0) reasons.push_back(error.reason);
  }
}

void Run::on_activity(int thread, Stage stage, Activity from, Activity to) noexcept {
  metrics_now();
  clock_.change(stage, from, to);
  if (!options_.spans) return;
  options_.spans->enter(
      {.begin = metrics_.seconds, .thread = thread, .stage = stage, .activity = to});
}

void Run::on_step_end() noexcept {
  --running_steps_;
  helpers_idle_ = false;
  if (ended()) end_.notify_one();
}

void Run::on_failure(std::exception_ptr failure) noexcept {
  if (!failure_) failure_ = std::move(failure);
  stop_.request();
  if (ended()) end_.notify_one();
}

bool Run::ended() const { return running_steps_ == 0 && (failure_ || intake_.all_closed()); }

int Run::unprepared() const {
  return static_cast<int>(to_prepare_.size()) + running_[Stage::kPrepare];
}

/// The stage that keeps batches from the lanes: one that work is piling up for, or else the
/// earliest that is running.
Stage Run::holdup() const {
  const int sinks = running_[Stage::kWrite];
  if (sinks > 0 && backlog_ >= kBacklogPerSink * sinks) return Stage::kWrite;
  if (!to_prepare_.empty()) return Stage::kPrepare;
  for (const Stage stage : {Stage::kRead, Stage::kPrepare, Stage::kWrite, Stage::kFinish}) {
    if (running_[stage] > 0) return stage;
  }
  return Stage::kModel;
}

const Metrics& Run::metrics_now() {
  const double seconds = since_advance_.lap();
  clock_.advance(seconds, holdup());
  metrics_.seconds += seconds;
  metrics_.stages = clock_.times();
  metrics_.peak_queued_bytes = intake_.peak_bytes();
  metrics_.peak_open_streams = intake_.peak_sources();
  return metrics_;
}

}  // namespace stoker
