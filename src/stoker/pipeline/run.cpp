#include "stoker/pipeline/run.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <arrow/record_batch.h>

#include "stoker/pipeline/error_budget.h"
#include "stoker/pipeline/join.h"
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

/// A model waits this many times its patience for a full batch while the others keep the lanes
/// busy.
constexpr int kPatienceBesideOthers = 10;

void count_lengths(const Batch& batch, LengthCounts& counts) {
  const auto tokens = [](const BranchRows& rows) { return rows.counts.tokens; };
  const PreparedRows& rows = std::ranges::max_element(batch.branches, {}, tokens)->prepared;
  if (token_count(rows.sequences) == 0) return;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    if (rows.has_sequences(row)) counts.add(rows.tokens_of(row));
  }
}

double share_of_rows(const Slice& slice) {
  return static_cast<double>(slice.count) / slice.rows->prepared.sequence_count();
}

}  // namespace

Metrics run_pipeline(Scheduler& scheduler, const PipelineLimits& limits, Streams& streams,
                     const RunOptions& options, const Cancellation& cancellation) {
  return Run(scheduler, limits, streams, options).supervise(cancellation);
}

/// One model batch, and what running it showed.
struct Run::LaneWork {
  size_t branch = 0;
  std::vector<Slice> slices;
  double seconds = 0;
  int64_t result_bytes = 0;
};

Run::Run(Scheduler& scheduler, const PipelineLimits& limits, Streams& streams,
         const RunOptions& options)
    : scheduler_(scheduler),
      limits_(limits),
      streams_(streams),
      options_(options),
      in_sequence_(streams.writes_in_sequence()),
      preparers_(options.preparers ? options.preparers
                                   : std::make_shared<PreparerPool>(options.branches)),
      intake_(streams, limits, branches_),
      streams_to_close_(streams.count()),
      clock_(limits.threads, scheduler.groups()) {
  for (const Branch& branch : options.branches)
    branches_.emplace_back(branch, scheduler.backends()[branch.model]->info());
  metrics_.models.resize(branches_.size());
}

Metrics Run::supervise(const Cancellation& cancellation) {
  std::unique_lock lock(scheduler_.mutex());
  scheduler_.add(*this);
  Stopwatch since_tick;
  Stopwatch since_progress;
  while (!ended()) {
    if (cancellation.requested()) on_failure(std::make_exception_ptr(Cancelled()));
    scheduler_.dispatch();
    if (end_.wait_for(lock, kTick, [this] { return ended(); })) break;
    tick(since_tick.lap());
    if (since_progress.seconds() >= kProgressSeconds) {
      since_progress.lap();
      report_progress(lock);
    }
  }
  scheduler_.remove(*this);
  if (failure_) std::rethrow_exception(failure_);
  return metrics_now();
}

void Run::tick(double seconds) {
  const bool short_of_rows = !any_branch_fills(1);
  for (BranchState& branch : branches_) {
    if (branch.packer.empty()) continue;
    branch.waited_seconds += seconds;
    if (short_of_rows) branch.part_filled_seconds += seconds;
  }
  intake_.observe(seconds, short_of_rows && to_prepare_.empty() && scheduler_.has_spare_capacity());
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
  if (any_branch_fills(limits_.prefetch)) return std::nullopt;
  if (unprepared() - kSpareUnprepared >= limits_.workers) return std::nullopt;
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
  if (to_prepare_.empty() || running_[Stage::kPrepare] >= limits_.workers) {
    return std::nullopt;
  }
  Batch* batch = to_prepare_.front();
  to_prepare_.pop_front();
  for (size_t branch = 0; branch < branches_.size(); ++branch)
    batch->branches.push_back({.batch = batch, .branch = branch});
  return Step{Stage::kPrepare,
              [this, batch](Lane*) {
                preparers_->lend(
                    [&](Preparers& preparers) { prepare_batch(*batch, branches_, preparers); });
              },
              [this, batch] {
                --running_[Stage::kPrepare];
                intake_.after_prepare(*batch);
                for (BranchRows& rows : batch->branches) {
                  if (rows.unrun_sequences > 0) {
                    branches_[rows.branch].packer.push(rows);
                  } else {
                    branches_[rows.branch].taken_rows += batch->rows;
                    count_computed(rows, 1);
                    to_finish_.push_back(&rows);
                  }
                }
              }};
}

/// A model with little to compute, as for a column of repeats or nulls, would otherwise keep all
/// the others' results from the output.
bool Run::is_overdue(const BranchState& branch) const {
  return branches_.size() > 1 &&
         branch.waited_seconds > kPatienceBesideOthers * limits_.patience_seconds;
}

bool Run::has_lane_step(const LaneGroup& group) { return choose_branch(group) != nullptr; }

/// Of the group's branches that have a batch to run, the one that is furthest behind, since a row
/// holds its memory until the last model is done with it.
BranchState* Run::choose_branch(const LaneGroup& group) {
  if (failure_) return nullptr;
  // With nothing else to do, the rows here hold the memory that further rows would need.
  const bool stuck = running_steps_ == 0 && helpers_idle_ && !any_branch_fills(1);
  const auto urgency = [this](const BranchState& branch) {
    return std::pair(is_overdue(branch) ? branch.waited_seconds : 0, -branch.taken_rows);
  };
  BranchState* chosen = nullptr;
  for (BranchState& branch : branches_) {
    if (branch.packer.empty() || std::ranges::count(group.models, branch.model) == 0) continue;
    const bool stalled = unprepared() == 0 && branch.part_filled_seconds > limits_.patience_seconds;
    if (!branch.packer.fills(1) && !all_prepared() && !stuck && !stalled && !is_overdue(branch))
      continue;
    if (!chosen || urgency(branch) > urgency(*chosen)) chosen = &branch;
  }
  return chosen;
}

std::optional<Step> Run::next_lane_step(const LaneGroup& group) {
  BranchState* branch = choose_branch(group);
  if (!branch) return std::nullopt;
  // While other models have batches for these lanes, the lanes need not share this one's out.
  const bool last =
      all_prepared() && std::ranges::count_if(branches_, [&](const BranchState& each) {
                          return !each.packer.empty() &&
                                 std::ranges::count(group.models, each.model) > 0;
                        }) == 1;
  const bool was_full = branch->packer.fills(1);
  const auto work = std::make_shared<LaneWork>(
      LaneWork{static_cast<size_t>(branch - branches_.data()),
               last ? branch->packer.take_last() : branch->packer.take()});
  Step step{Stage::kPack, [this, work](Lane* lane) { run_on_lane(*lane, *work); },
            [this, work, lanes = group.backend.usable_lanes(limits_.threads)] {
              if (work->result_bytes > 0)
                branches_[work->branch].cost.expect_results_of(work->result_bytes);
              metrics_.models[work->branch].model_seconds += work->seconds / lanes;
              for (const Slice& slice : work->slices) {
                count_computed(*slice.rows, share_of_rows(slice));
                slice.rows->unrun_sequences -= slice.count;
                if (slice.rows->unrun_sequences == 0) to_finish_.push_back(slice.rows);
              }
            },
            branch->model};
  for (const Slice& slice : work->slices)
    branch->taken_rows += share_of_rows(slice) * slice.rows->batch->rows;
  branch->part_filled_seconds = 0;
  // A model that pads takes a part-filled queue in several batches, which must not each wait anew.
  if (was_full || branch->packer.empty()) branch->waited_seconds = 0;
  ++metrics_.models[work->branch].model_batches;
  ++metrics_.model_batches;
  ++running_steps_;
  return step;
}

void Run::run_on_lane(Lane& lane, LaneWork& work) {
  const BranchState& branch = branches_[work.branch];
  const ModelBatch packed = gather(work.slices);

  // A lane's thread keeps its buffer, so as not to fault the pages in for every batch.
  thread_local std::shared_ptr<arrow::Buffer> spare;
  ModelOutputs outputs(branch.backend.floats, packed, spare);
  if (branch.backend.floats) spare = outputs.floats();
  // A single slice's floats go straight to their place.
  const bool is_direct = branch.backend.floats && work.slices.size() == 1;
  const ResultSpan results =
      is_direct ? outputs_of(work.slices.front())
                : outputs.span(packed, 0, sequence_count(packed), blames_rows(options_.max_errors));

  switch_stage(Stage::kPack, Stage::kModel, work.slices, branch.model);
  const Stopwatch running;
  naming_model(branch.name, [&] { lane.run(packed, results, stop_); });
  work.seconds = running.seconds();
  switch_stage(Stage::kModel, Stage::kPack);
  work.result_bytes = outputs.result_bytes();
  if (!is_direct) scatter(outputs, packed, work.slices);
}

void Run::switch_stage(Stage from, Stage to, std::span<const Slice> entering, int model) {
  const std::lock_guard lock(scheduler_.mutex());
  const int thread = Scheduler::this_thread();
  on_activity(thread, from, Activity::kComputing, Activity::kNone);
  clock_.change(thread, to, Activity::kNone, Activity::kComputing);
  if (!options_.spans) return;
  int sequences = 0;
  int tokens = 0;
  for (const Slice& slice : entering) {
    sequences += slice.count;
    tokens += slice.tokens();
  }
  options_.spans->enter({.begin = metrics_.seconds,
                         .thread = thread,
                         .stage = to,
                         .activity = Activity::kComputing,
                         .sequences = sequences,
                         .tokens = tokens,
                         .model = model});
}

/// Each branch is finished apart. Two may plan their reuse in different orders, so a step for all
/// of a batch's branches could wait for a batch that waits for it.
std::optional<Step> Run::finish_step() {
  const auto ready = std::ranges::find_if(to_finish_, [](const BranchRows* rows) {
    return !rows->reuse || rows->reuse->can_assemble();
  });
  if (ready == to_finish_.end()) return std::nullopt;
  BranchRows* rows = *ready;
  to_finish_.erase(ready);
  return Step{Stage::kFinish,
              [this, rows](Lane*) {
                finish_rows(*rows, branches_[rows->branch]);
                Batch& batch = *rows->batch;
                if (++batch.branches_with_results == branches_.size())
                  join_branches(batch, options_);
              },
              [this, &batch = *rows->batch] {
                --running_[Stage::kFinish];
                if (++batch.finished_branches < branches_.size()) return;
                ++batch.stream->backlog;
                ++backlog_;
                note_if_writable(*batch.stream);
              }};
}

std::optional<Step> Run::write_step() {
  if (writable_.empty() || running_[Stage::kWrite] >= limits_.open_streams) {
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
      stream.batches.empty() ? stream.exhausted : stream.batches.front()->is_finished();
  if (has_work && !stream.writing) writable_.insert(stream.index);
}

void Run::count_computed(const BranchRows& rows, double share) {
  share /= static_cast<double>(branches_.size());
  metrics_.computed_rows += share * rows.batch->rows;
  metrics_.computed_bytes += share * rows.batch->input.stored_bytes;
}

void Run::count_rows(const Batch& batch) {
  metrics_.rows += batch.rows;
  metrics_.add(batch.counts);
  metrics_.stored_bytes += batch.input.stored_bytes;
  for (const BranchRows& rows : batch.branches) metrics_.models[rows.branch].add(rows.counts);
  if (options_.row_lengths) count_lengths(batch, *options_.row_lengths);
  std::vector<std::string>& reasons = metrics_.failure_reasons;
  for (const RowError& error : batch.errors) {
    if (reasons.size() == kFailureReasonsKept) break;
    if (std::ranges::count(reasons, error.reason) == 0) reasons.push_back(error.reason);
  }
}

void Run::on_activity(int thread, Stage stage, Activity from, Activity to) noexcept {
  metrics_now();
  clock_.change(thread, stage, from, to);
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

bool Run::any_branch_fills(int model_batches) const {
  return std::ranges::any_of(
      branches_, [&](const BranchState& branch) { return branch.packer.fills(model_batches); });
}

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
