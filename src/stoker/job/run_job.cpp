// A job's run, from opening it to its statistics. An update may take several rounds.

#include <algorithm>

#include "stoker/base/clock.h"
#include "stoker/job/job.h"
#include "stoker/job/telemetry/measured_run.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/job/telemetry/trace.h"
#include "stoker/job/update/update.h"
#include "stoker/options/option.h"

namespace stoker {
namespace {

/// Each round but the last has lost to another run, which has therefore got further.
constexpr int kMostRounds = 12;

/// Fills in `stats` as far as it gets.
void run_round(const Job& job, Destination& destination, const JobContext& context,
               const JobObserver& observer, JobStats& stats) {
  stats.resumed_rows = destination.resumed_rows();
  stats.pending_bytes = destination.pending_bytes();
  observer.on_start(stats);
  const bool prepares = observer.role == JobRole::kPrepare;
  if (prepares && !destination.writes_to_prepare()) return;

  const Stopwatch running;
  run_measured(*job.predictor, destination, job.run_options, context.cancellation,
               observer.on_progress, stats);
  if (prepares) return;
  if (stats.recording) stats.recording->partition_bytes = job.input->partition_bytes();
  observer.on_completing();
  const Stopwatch completing;
  job.input_storage->require_unchanged();
  stats.complete = destination.complete();
  stats.completing_seconds = completing.seconds();
  stats.metrics.seconds += stats.completing_seconds;
  stats.metrics.stages[Stage::kWrite].limiting_seconds += stats.completing_seconds;
  stats.run_seconds = running.seconds();
}

/// The counts are summed. The stages' times and the charts are those of the round with more rows.
JobStats sum_of_rounds(JobStats earlier, JobStats later) {
  const int64_t resumed_rows = std::max<int64_t>(later.resumed_rows - earlier.metrics.rows, 0);
  const bool complete = later.complete;
  const bool leaves_changes = later.leaves_changes;
  later.input_changes = earlier.input_changes;
  if (earlier.metrics.rows > later.metrics.rows) std::swap(earlier, later);
  later.metrics.add_counts(earlier.metrics);
  later.load_seconds += earlier.load_seconds;
  later.run_seconds += earlier.run_seconds;
  if (later.cpu_seconds) *later.cpu_seconds += earlier.cpu_seconds.value_or(0);
  later.resumed_rows = resumed_rows;
  later.complete = complete;
  later.leaves_changes = leaves_changes;
  return later;
}

JobStats run_update(const JobOptions& asked, JobContext context, const JobObserver& observer) {
  JobOptions options = asked;
  UpdateHistory history;
  std::unique_ptr<Job> with_models;
  std::optional<JobStats> total;
  const auto list_manifests = [&] {
    return list_output(*context.storage, options.output, Listed::kManifests);
  };
  Stopwatch loading;
  for (int round = 1;; ++round) {
    std::unique_ptr<Job> job;
    std::optional<JobStats> stats;
    bool is_superseded = false;
    const auto is_last = [&] { return round == kMostRounds || history.has_read_pipe; };
    // A run that has got further may have removed a part or a folder that this one was using.
    const auto is_overtaken = [&, before = list_manifests()] {
      const OutputListing now = list_manifests();
      return now.latest() != std::max(before.latest(), history.last_plan) ||
             (now.committed() != before.committed() && now.committed() != history.last_plan);
    };
    bool is_completing = false;
    JobObserver noting = observer;
    noting.on_completing = [&] {
      is_completing = true;
      observer.on_completing();
    };
    try {
      Update update(options, context.storage, context.hooks, context.notify, observer.role,
                    history);
      job = std::make_unique<Job>(options, context, &update);
      const std::unique_ptr<Destination> destination = update.open(job->definition());
      stats = job->stats;
      stats->options = asked;
      if (options.incremental) stats->input_changes = update.changes();
      stats->leaves_changes = update.leaves_changes();
      stats->load_seconds = loading.seconds();
      run_round(*job, *destination, context, noting, *stats);
    } catch (const Superseded&) {
      if (is_last()) throw;
      is_superseded = true;
    } catch (const InputError&) {
      if (is_last() || !is_overtaken()) throw;
      is_superseded = true;
    } catch (const OutputError&) {
      if (is_last() || is_completing || !is_overtaken()) throw;
      is_superseded = true;
    }
    if (job && !context.predictor) context.predictor = (with_models = std::move(job))->predictor;
    if (stats) {
      loading.lap();
      total = total ? sum_of_rounds(std::move(*total), std::move(*stats)) : std::move(*stats);
    }
    if (is_superseded) continue;
    if (!total.value().complete || !total->leaves_changes) return std::move(*total);

    // Other shards may have ended long ago, so this one does the rest alone.
    context.notify("the unfinished run is complete; going on with what has changed since it began");
    options.overwrite = false;
    options.shard.reset();
    history = {};
  }
}

JobStats run_once(const JobOptions& options, const JobContext& context,
                  const JobObserver& observer) {
  const Stopwatch loading;
  const Job job(options, context);
  const auto destination =
      open_destination(job.definition(), job.storage, context.notify, observer.role);
  JobStats stats = job.stats;
  stats.load_seconds = loading.seconds();
  run_round(job, *destination, context, observer, stats);
  return stats;
}

}  // namespace

JobStats run_job(const JobOptions& options, const JobContext& context,
                 const JobObserver& observer) {
  const CancellationScope cancellable(context.cancellation);
  check_required_options(options);
  check_output_options(options);
  JobStats stats = is_updated_by_manifest(options, *context.storage)
                       ? run_update(options, context, observer)
                       : run_once(options, context, observer);
  if (options.stats) write_side_file({"--stats", *options.stats}, stats_json(stats));
  if (options.trace) write_side_file({"--trace", *options.trace}, trace_json(stats));
  return stats;
}

}  // namespace stoker
