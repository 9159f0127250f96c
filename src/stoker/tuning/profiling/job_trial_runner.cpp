#include "stoker/tuning/profiling/job_trial_runner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <new>
#include <numbers>
#include <utility>
#include <vector>

#include <arrow/type.h>

#include "stoker/backend/devices.h"
#include "stoker/backend/make_backend.h"
#include "stoker/backend/trivial_backend.h"
#include "stoker/base/clock.h"
#include "stoker/base/cores.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/telemetry/measured_run.h"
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

/// What a model ran, in tokens or else in rows, of a run that has that many.
double model_units(int64_t rows, const RowCounts& counts) {
  const int64_t computed = rows - counts.null_rows - counts.reused_rows - counts.failed_rows;
  return static_cast<double>(counts.tokens > 0 ? counts.tokens : std::max<int64_t>(computed, 0));
}

bool carries_other_columns(const Job& job) {
  std::vector<std::string> others = job.input->carried_schema()->field_names();
  for (const ModelSettings& model : job.stats.settings.models) {
    for (const std::string& column : model.columns) std::erase(others, column);
  }
  return !others.empty();
}

/// Whether some model has fewer lanes or smaller batches than the changes ask for.
bool has_shrunk(const JobStats& stats, const Changes& changes) {
  for (size_t model = 0; model < stats.settings.models.size(); ++model) {
    const JobOptions in_force = options_in_force(stats, model);
    if (has_change(changes, "lanes") && in_force.lanes < stats.options.lanes) return true;
    if (has_change(changes, "batch_tokens") &&
        in_force.batch_tokens < stats.settings.models[model].options.batch_tokens) {
      return true;
    }
  }
  return false;
}

/// What a trial of the job left of one model, for the other kinds of trial.
struct ModelRecording {
  RecordedBatches batches;
  double rows_per_unit = 0;  ///< Of the input, for each of the `model_units`.
};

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
    facts_.models = model_facts();
    recorded_.resize(facts_.models.size());
    facts_.cores = available_cores();
    facts_.has_unused_gpu = options.device.kind == DeviceChoice::Kind::kCpu && has_usable_gpu();
    facts_.carries_other_columns = carries_other_columns(job_);
    facts_.input_open_seconds = job_.input_seconds;
  }

  const JobFacts& facts() const override { return facts_; }
  double seconds() const override { return watch_.seconds(); }
  std::optional<double> measure_peak() override {
    const Backend& first = *job_.predictor->backends().front();
    const bool are_alike = std::ranges::all_of(facts_.models, [&](const ModelFacts& model) {
      return model.backend.device == first.info().device &&
             model.backend.precision == first.info().precision;
    });
    return are_alike ? first.measure_peak() : std::nullopt;
  }

  Measurement measure(const TrialPlan& plan) override {
    const CancellationScope cancellable(context_.cancellation);
    if (plan.kind == TrialKind::kModelAlone) return run_models_alone(plan.most_seconds);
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
  std::vector<ModelFacts> model_facts() const {
    const JobStats by_default = default_stats();
    std::vector<ModelFacts> models(sample_.models.size());
    for (size_t index = 0; index < models.size(); ++index) {
      ModelFacts& model = models[index];
      model.in_force = options_in_force(job_.stats, index);
      model.by_default = options_in_force(by_default, index);
      model.backend = job_.stats.settings.models[index].backend;
      model.input = sample_.models[index].profile;
      const Model& loaded = job_.predictor->models()[index]->model();
      model.is_static = loaded.static_embeddings != nullptr;
      model.refuses_int8 = loaded.transformer.has_rms_norm();
      model.has_work = !sample_.models[index].rows.empty();
      if (!job_.stats.has_named_models()) continue;
      for (const auto& own : job_.options.models[index].options)
        model.own_options.insert(own.first);
    }
    return models;
  }

  JobStats default_stats() const {
    const JobOptions plain = without_tunables(job_.options);
    try {
      return job_.stats_for(Predictor(*job_.predictor, plain, rearranged(job_, plain)), plain);
    } catch (const DeviceError&) {
      return job_.stats;  // The tunable options given are what lets the models fit.
    }
  }

  static Backends rearranged(const Job& job, const JobOptions& options) {
    std::vector<RearrangeRequest> requests;
    for (const ModelOptions& model : applicable_options(options, job.predictor->models()))
      requests.push_back(
          {*job.predictor->backends()[requests.size()], part_of<ComputeOptions>(model)});
    return rearrange_backends(requests, options);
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

  int token_width(size_t index) const {
    const Model& model = job_.predictor->models()[index]->model();
    return model.task == TaskKind::kNer ? model.output_width : 0;
  }

  Backends trivial_backends(const JobOptions& options) const {
    const JobOptions plain = without_tunables(options);
    Backends backends(recorded_.size());
    for (size_t model = 0; model < backends.size(); ++model) {
      const BackendInfo& info = facts_.models[model].backend;
      backends[model] =
          info.is_external() || info.floats->per_token
              ? make_playback_backend(info, token_width(model), recorded_[model].batches)
              : make_trivial_backend(
                    info.floats->width, /*per_token=*/false,
                    {part_of<ComputeOptions>(plain), part_of<RuntimeOptions>(plain)});
    }
    return backends;
  }

  Backends backends_for(const TrialPlan& plan, const Job& job, const JobOptions& options,
                        std::vector<RecordedBatches>& recordings) const {
    if (plan.kind == TrialKind::kTrivial) return trivial_backends(options);
    Backends backends = rearranged(job, options);
    for (size_t model = 0; plan.records && model < backends.size(); ++model) {
      backends[model] =
          make_recording_backend(backends[model], token_width(model), recordings[model]);
    }
    return backends;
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

  /// A model's work for a row of the trial, over that for the input's mean row.
  double weight_of(size_t model, const TrialRows& trial, const Metrics& metrics) const {
    const double units = model_units(metrics.rows, metrics.models[model]);
    if (units == 0 || metrics.rows == 0 || !facts_.models[model].has_work) return 0;
    const ModelSample& sample = sample_.models[model];
    const auto rows = static_cast<double>(metrics.rows);
    if (!trial.resampled) return units / rows / sample.model_units_per_row;
    // Reads at once can overshoot, and the rows beyond those asked for bring no work.
    const double asked_share = std::min(static_cast<double>(trial.rows) / rows, 1.0);
    return asked_share * trial.resampled->work_per_row(model) / sample.work_per_row;
  }

  Measurement run_job_sample(const TrialPlan& plan) {
    const Job& job = job_for(plan.changes);
    JobOptions options = changed(job.options, plan.changes);
    // A budget for the whole input is none for a sample.
    if (blames_rows(options.max_errors)) options.max_errors = {100, /*is_percentage=*/true};

    std::vector<RecordedBatches> recordings(recorded_.size());
    const Predictor predictor(*job.predictor, options,
                              backends_for(plan, job, options, recordings));
    Measurement measurement{.stats = job.stats_for(predictor, options)};
    JobStats& stats = measurement.stats;
    if (has_shrunk(stats, plan.changes)) return {.failure = "the device has too little memory"};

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

    Metrics& metrics = stats.metrics;
    std::vector<double> weights(recorded_.size(), 1);
    if (!is_whole_job(plan)) {
      for (size_t model = 0; model < weights.size(); ++model)
        weights[model] = weight_of(model, trial, metrics);
      measurement.row_weight = row_weight(metrics, combined_weight(metrics, weights),
                                          sample_.io_weight(streams->input_bytes_per_row()));
    }
    if (plan.records) recorded_rows_ = metrics.rows;
    for (size_t model = 0; model < recordings.size(); ++model) {
      if (recordings[model].batches.empty()) continue;
      const double units = std::max(model_units(metrics.rows, metrics.models[model]), 1.0);
      recorded_[model] = {std::move(recordings[model]), metrics.rows * weights[model] / units};
    }
    stats.options.max_errors = job.options.max_errors;
    return measurement;
  }

  Measurement run_alone(size_t index, double seconds) const {
    const bool is_native = facts_.models[index].is_computed_natively();
    Measurement measurement =
        replay(*job_.predictor->backends()[index], recorded_[index].batches.batches,
               *facts_.in_force.threads, seconds,
               is_native ? &job_.predictor->models()[index]->model().transformer : nullptr,
               context_.cancellation);
    const Metrics& metrics = measurement.stats.metrics;
    measurement.row_weight =
        recorded_[index].rows_per_unit * model_units(metrics.rows, metrics) / metrics.rows;
    return measurement;
  }

  bool is_recorded(size_t model) const { return recorded_[model].rows_per_unit > 0; }

  /// A trial on the input's own rows can pass a model by, where its column is null. One that is
  /// small enough to be resampled has rows for every model.
  void record_batches_of(size_t model) {
    int64_t rows = recorded_rows_;
    while (!ResampledInput::can_make(sample_, rows)) rows /= 2;
    std::vector<ModelRecording> earlier =
        std::exchange(recorded_, std::vector<ModelRecording>(recorded_.size()));
    run_job_sample({.rows = static_cast<double>(rows), .records = true});
    earlier[model] = std::move(recorded_[model]);
    recorded_ = std::move(earlier);
  }

  /// Runs them in turn. Without one that has work, the rate would be too high, so there is none.
  Measurement run_models_alone(double seconds) {
    std::vector<ModelAlone> models;
    for (size_t index = 0; index < recorded_.size(); ++index) {
      if (!facts_.models[index].has_work) continue;
      if (!is_recorded(index)) record_batches_of(index);
      if (!is_recorded(index)) return {.failure = "the trials gave a model no batch"};
      models.push_back({run_alone(index, seconds / static_cast<double>(recorded_.size())),
                        facts_.models[index].backend.cores_per_lane > 0});
    }
    return combine_replays(models);
  }

  const JobContext& context_;
  const Notify silence_ = [](std::string_view) {};
  Job job_;
  std::map<std::string, Job> others_;  ///< By their flags.
  Stopwatch watch_;
  JobFacts facts_;
  std::map<const Job*, InputVersion> versions_;
  InputSample sample_;
  std::vector<ModelRecording> recorded_;
  int64_t recorded_rows_ = 1;  ///< Of the latest trial that recorded.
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
