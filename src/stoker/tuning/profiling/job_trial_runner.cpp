#include "stoker/tuning/profiling/job_trial_runner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <new>
#include <numbers>
#include <utility>

#include <arrow/type.h>

#include "stoker/backend/devices.h"
#include "stoker/backend/make_backend.h"
#include "stoker/backend/trivial_backend.h"
#include "stoker/base/clock.h"
#include "stoker/base/cores.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/telemetry/measured_run.h"
#include "stoker/options/named_models.h"
#include "stoker/tuning/analysis/search_space.h"
#include "stoker/tuning/profiling/cpu_meter.h"
#include "stoker/tuning/profiling/recorded_batches.h"
#include "stoker/tuning/profiling/replay.h"
#include "stoker/tuning/profiling/sample_streams.h"

namespace stoker::tuning {
namespace {

/// Thrown through the pipeline, to end a trial.
struct OutOfPatience : std::exception {};

/// Whether a loaded model takes the change without being loaded again.
bool is_arrangement(const Change& change) {
  return change.name == "threads" || change.name == "memory_limit" ||
         std::ranges::count(kTunables, change.name, &Tunable::name) > 0;
}

JobOptions without_tunables(JobOptions options) {
  for (const Tunable& tunable : kTunables) (options.*tunable.member).reset();
  options.memory_limit.reset();
  return options;
}

/// What the model ran, in tokens or else in rows.
double model_units(const Metrics& metrics) {
  const int64_t rows = metrics.rows - metrics.null_rows - metrics.reused_rows - metrics.failed_rows;
  return static_cast<double>(metrics.tokens > 0 ? metrics.tokens : std::max<int64_t>(rows, 0));
}

bool has_usable_gpu() {
  return std::ranges::any_of(list_devices().gpus,
                             [](const GpuListing& gpu) { return !gpu.problem; });
}

class JobTrialRunner final : public TrialRunner {
 public:
  JobTrialRunner(const JobOptions& options, const JobContext& context, double sampling_seconds)
      : context_(context), job_(options, context) {
    if (options.limit) {
      throw UsageError("--limit is for a run; the measurements take their own sample of the input");
    }
    if (job_.input->files().empty()) {
      throw UsageError("a pipe can be read only once, so it cannot be measured; save some of it");
    }
    watch_.lap();
    const PendingWork work = find_pending_work(job_.definition(), job_.storage);
    version_of(job_);
    facts_.load_seconds = job_.stats.load_seconds + watch_.seconds();
    sample_ = sample_input(job_, work, sampling_seconds);
    facts_.input = sample_.profile;
    facts_.given = options;
    facts_.in_force = options_in_force(job_.stats);
    facts_.by_default = default_settings();
    facts_.backend = job_.stats.main_backend();
    facts_.cores = available_cores();
    facts_.has_unused_gpu = options.device.kind == DeviceChoice::Kind::kCpu && has_usable_gpu();
    const std::vector<std::string> read = job_.input->columns(0);
    facts_.carries_other_columns = std::ranges::any_of(
        job_.input->carried_schema()->field_names(),
        [&](const std::string& name) { return std::ranges::count(read, name) == 0; });
    facts_.input_open_seconds = job_.input_seconds;
  }

  const JobFacts& facts() const override { return facts_; }
  double seconds() const override { return watch_.seconds(); }
  std::optional<double> measure_peak() override {
    return job_.predictor->backends().front()->measure_peak();
  }

  Measurement measure(const TrialPlan& plan) override {
    const CancellationScope cancellable(context_.cancellation);
    if (plan.kind == TrialKind::kModelAlone) return run_model_alone(plan.most_seconds);
    if (plan.changes.empty()) return run_job_sample(plan);
    try {
      return run_job_sample(plan);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      return {.failure = error.what()};
    } catch (const std::bad_alloc&) {
      return {.failure = "out of memory"};
    }
  }

 private:
  JobOptions default_settings() {
    const JobOptions plain = without_tunables(job_.options);
    try {
      const Predictor predictor(*job_.predictor, plain, rearranged(job_, plain));
      return options_in_force(initial_stats(job_, predictor, plain));
    } catch (const DeviceError&) {
      return options_in_force(
          job_.stats);  // The tunable options given are what lets the model fit.
    }
  }

  static Backends rearranged(const Job& job, const JobOptions& options) {
    std::vector<RearrangeRequest> requests;
    for (const ModelOptions& model : models_of(options))
      requests.push_back({*job.predictor->backends()[requests.size()], model});
    return rearrange_backends(requests, options);
  }

  /// Of a run of the job's input through another predictor.
  static JobStats initial_stats(const Job& job, const Predictor& predictor,
                                const JobOptions& options) {
    JobStats stats = job.stats;
    stats.options = options;
    stats.settings = predictor.resolve(options);
    stats.settings.lists_images = job.stats.settings.lists_images;
    for (size_t model = 0; model < stats.settings.models.size(); ++model)
      stats.settings.models[model].columns = job.input->columns(model);
    return stats;
  }

  /// The job with those of the changes that take opening it again.
  const Job& job_for(Changes changes) {
    std::erase_if(changes, is_arrangement);
    if (changes.empty()) return job_;
    const bool keeps_model = std::ranges::none_of(changes, [](const Change& change) {
      return option_named(change.name).scope == Option::Scope::kModel;
    });
    const JobContext quiet{.hooks = context_.hooks,
                           .cancellation = context_.cancellation,
                           .notify = silence_,
                           .predictor = keeps_model ? job_.predictor : nullptr,
                           .storage = job_.storage};
    const JobOptions options = changed(facts_.given, changes);
    return others_.try_emplace(flags_text(changes), options, quiet).first->second;
  }

  /// Null unless the job writes a folder of parts.
  const InputVersion* version_of(const Job& job) {
    if (!writes_parts(job.options)) return nullptr;
    return &versions_.try_emplace(&job, job.definition()).first->second;
  }

  int token_width() const {
    const Model& model = job_.predictor->models().front()->model();
    return model.task == TaskKind::kNer ? model.output_width : 0;
  }

  std::shared_ptr<const Backend> backend_for(const TrialPlan& plan, const Job& job,
                                             const JobOptions& options,
                                             RecordedBatches& recording) const {
    const BackendInfo& info = job.stats.main_backend();
    if (plan.kind == TrialKind::kTrivial) {
      if (info.is_external() || info.floats->per_token)
        return make_playback_backend(info, token_width(), recorded_);
      return make_trivial_backend(info.floats->width, /*per_token=*/false,
                                  {without_tunables(options), without_tunables(options)});
    }
    const auto backend = rearranged(job, options).front();
    return plan.records ? make_recording_backend(backend, token_width(), recording) : backend;
  }

  /// Such a trial is of the job's own rows in their order, and its rate needs no correction.
  bool is_whole_job(const TrialPlan& plan) const {
    const InputProfile& input = facts_.input;
    return plan.rows >= input.rows && !input.is_shard && input.resumed_rows == 0;
  }

  /// Makes a `resampled` input for them, unless the sample is too small for that.
  TrialRows rows_for(const TrialPlan& plan, int workers,
                     std::optional<ResampledInput>& resampled) const {
    const InputProfile& input = facts_.input;
    if (is_whole_job(plan)) {
      return {.start = {.bytes_per_row = input.bytes / input.rows},
              .rows = std::numeric_limits<int64_t>::max() / 2};
    }
    // Any few rounds in a row are spread evenly from 0 to 1.
    const double spread = std::fmod(0.5 + plan.round * std::numbers::phi, 1);
    TrialRows trial{.start = sample_.start_at(spread),
                    .rows = std::llround(std::max(std::min(plan.rows, input.rows), 1.0)),
                    .workers = plan.rows >= input.rows ? 1 : workers};
    if (ResampledInput::can_make(sample_, trial.rows)) {
      trial.resampled = &resampled.emplace(sample_, trial.rows, spread);
    }
    return trial;
  }

  /// The model's work for a row of the trial, over that for the input's mean row.
  double model_weight_of(const TrialRows& trial, const Metrics& metrics) const {
    if (model_units(metrics) == 0) return 0;
    const auto rows = static_cast<double>(metrics.rows);
    if (!trial.resampled) return model_units(metrics) / rows / sample_.model_units_per_row;
    // Reads at once can overshoot, and the rows beyond those asked for bring no work.
    const double asked_share = std::min(static_cast<double>(trial.rows) / rows, 1.0);
    return asked_share * trial.resampled->work_per_row() / sample_.work_per_row;
  }

  Measurement run_job_sample(const TrialPlan& plan) {
    const Job& job = job_for(plan.changes);
    JobOptions options = changed(job.options, plan.changes);
    // A budget for the whole input is none for a sample.
    if (blames_rows(options.max_errors)) options.max_errors = {100, /*is_percentage=*/true};

    RecordedBatches recording;
    const Predictor predictor(*job.predictor, options,
                              {backend_for(plan, job, options, recording)});
    Measurement measurement{.stats = initial_stats(job, predictor, options)};
    JobStats& stats = measurement.stats;
    const auto has_shrunk = [&](const char* name, std::optional<int> JobOptions::* tunable) {
      return has_change(plan.changes, name) && options_in_force(stats).*tunable < options.*tunable;
    };
    if (has_shrunk("lanes", &JobOptions::lanes) ||
        has_shrunk("batch_tokens", &JobOptions::batch_tokens)) {
      return {.failure = "the device has too little memory"};
    }

    std::optional<ResampledInput> resampled;
    TrialRows trial = rows_for(plan, stats.settings.limits.workers, resampled);
    trial.version = version_of(job);
    const auto streams = open_sample_streams(job, trial);
    const CpuMeter meter;
    const auto watch_time = [&](const JobStats& so_far) {
      if (so_far.run_seconds > plan.most_seconds) throw OutOfPatience();
    };
    try {
      run_measured(predictor, *streams,
                   predictor.plan_run(stats.settings, *job.input->carried_schema(), options.prefix),
                   context_.cancellation, watch_time, stats);
    } catch (const OutOfPatience&) {
      measurement.cut_short = true;
    }
    measurement.cpu = meter.use();

    const Metrics& metrics = stats.metrics;
    const double model_weight = is_whole_job(plan) ? 1 : model_weight_of(trial, metrics);
    if (!is_whole_job(plan)) {
      const double io_weight = sample_.io_weight(streams->input_bytes_per_row());
      measurement.row_weight = row_weight(metrics, model_weight, io_weight);
    }
    if (plan.records && !recording.batches.empty()) {
      recorded_ = std::move(recording);
      rows_per_recorded_unit_ = metrics.rows * model_weight / std::max(model_units(metrics), 1.0);
    }
    stats.options.max_errors = job.options.max_errors;
    return measurement;
  }

  Measurement run_model_alone(double seconds) const {
    const Backend& backend = *job_.predictor->backends().front();
    const bool is_native = !backend.info().is_external() && !job_.options.trivial;
    if (recorded_.batches.empty()) return {};
    Measurement measurement =
        replay(backend, recorded_.batches, *facts_.in_force.threads, seconds,
               is_native ? &job_.predictor->models().front()->model().transformer : nullptr,
               context_.cancellation);
    const Metrics& metrics = measurement.stats.metrics;
    measurement.row_weight = rows_per_recorded_unit_ * model_units(metrics) / metrics.rows;
    return measurement;
  }

  const JobContext& context_;
  const Notify silence_ = [](std::string_view) {};
  Job job_;
  std::map<std::string, Job> others_;  ///< By their flags.
  Stopwatch watch_;
  JobFacts facts_;
  std::map<const Job*, InputVersion> versions_;
  InputSample sample_;
  RecordedBatches recorded_;
  double rows_per_recorded_unit_ = 0;  ///< Of the input, for each of the `model_units`.
};

}  // namespace

std::unique_ptr<TrialRunner> open_trial_runner(const JobOptions& options, const JobContext& context,
                                               double sampling_seconds) {
  const CancellationScope cancellable(context.cancellation);
  JobOptions complete = options;
  if (complete.output.empty()) complete.output = kStandardStream;
  check_required_options(complete);
  if (!options.output.empty()) check_output_options(options);
  return std::make_unique<JobTrialRunner>(options, context, sampling_seconds);
}

}  // namespace stoker::tuning
