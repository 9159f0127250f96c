#include "stoker/job/run.h"

#include "stoker/base/clock.h"
#include "stoker/job/opened_job.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/job/telemetry/side_files.h"
#include "stoker/job/telemetry/trace.h"
#include "stoker/options/option.h"

namespace stoker {

JobStats run_job(const JobOptions& asked, const Hooks& hooks, const Cancellation& cancellation,
                 const JobObserver& observer, LoadedModel* model) {
  const Stopwatch loading;
  const CancellationScope cancellable(cancellation);

  check_required_options(asked);
  check_output_options(asked);
  const OpenedJob opened(asked, {hooks, cancellation, observer.notify, model});
  const JobOptions& settings = opened.settings;
  JobStats stats = opened.stats;

  // Last, because --overwrite removes earlier results: by now nothing else can refuse the job.
  const JobDefinition job{
      .settings = settings,
      .model = opened.model->model(),
      .input = *opened.input,
      .precision = stats.backend.widened ? Precision::kFp16 : stats.backend.precision,
      .output_schema = opened.output_schema,
      .input_storage = opened.input_storage,
      .model_version = opened.model->version()};
  const auto destination = open_destination(job, opened.storage, observer.notify);

  stats.resumed_rows = destination->resumed_rows();
  stats.pending_bytes = destination->pending_bytes();
  stats.load_seconds = loading.seconds();
  observer.on_start(stats);
  if (observer.only_prepares) return stats;

  const Stopwatch running;
  opened.model->run(*destination, opened.output_schema, cancellation, observer.on_progress, stats);
  observer.on_completing();
  const Stopwatch completing;
  opened.input_storage->require_unchanged();
  stats.complete = destination->complete();
  stats.completing_seconds = completing.seconds();
  stats.metrics.seconds += stats.completing_seconds;
  stats.metrics.stages[Stage::kWrite].limiting_seconds += stats.completing_seconds;
  stats.run_seconds = running.seconds();
  if (stats.recording) stats.recording->partition_bytes = opened.input->partition_bytes();
  if (settings.stats) write_side_file({"--stats", *settings.stats}, stats_json(stats));
  if (settings.trace) {
    write_side_file({"--trace", *settings.trace},
                    trace_json(*stats.recording, stats.backend.lanes));
  }
  return stats;
}

}  // namespace stoker
