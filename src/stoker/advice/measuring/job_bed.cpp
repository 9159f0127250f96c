#include "stoker/advice/measuring/job_bed.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <new>
#include <utility>

#include <arrow/type.h>

#include "stoker/advice/judging/knobs.h"
#include "stoker/advice/measuring/replay.h"
#include "stoker/advice/measuring/sample_streams.h"
#include "stoker/advice/measuring/tape.h"
#include "stoker/backend/devices.h"
#include "stoker/backend/trivial_backend.h"
#include "stoker/base/clock.h"
#include "stoker/base/cores.h"
#include "stoker/job/destination.h"
#include "stoker/job/output_path.h"

namespace stoker::advice {
namespace {

/// Thrown through the pipeline, to end a trial.
struct OutOfPatience : std::exception {};

/// Whether a loaded model takes the change without being loaded again.
bool is_arrangement(const Change& change) {
  return change.name == "threads" || change.name == "memory_limit" ||
         std::ranges::count(kKnobs, change.name, &Knob::name) > 0;
}

Settings without_knobs(Settings settings) {
  for (const Knob& knob : kKnobs) (settings.*knob.member).reset();
  settings.memory_limit.reset();
  return settings;
}

bool has_usable_gpu() {
  return std::ranges::any_of(list_devices().gpus,
                             [](const GpuListing& gpu) { return !gpu.problem; });
}

class JobBed final : public TestBed {
 public:
  JobBed(const Settings& settings, const JobMeans& means, double sampling_seconds)
      : means_(means), job_(settings, means) {
    if (settings.limit) {
      throw UsageError("--limit is for a run; the measurements take their own sample of the input");
    }
    if (job_.input->files().empty()) {
      throw UsageError("a pipe can be read only once, so it cannot be measured; save some of it");
    }
    watch_.lap();
    InputSample sample =
        sample_input(*job_.input, *job_.model->task(job_.stats.settings), sampling_seconds);
    places_ = std::move(sample.places);
    facts_.input = std::move(sample.profile);
    facts_.given = settings;
    facts_.in_force = job_.stats.settings;
    facts_.by_default = default_settings();
    facts_.backend = job_.stats.backend;
    facts_.cores = available_cores();
    facts_.has_unused_gpu = settings.device.kind == DeviceChoice::Kind::kCpu && has_usable_gpu();
    const std::vector<std::string> read = job_.input->columns();
    facts_.carries_other_columns = std::ranges::any_of(
        job_.input->carried_schema()->field_names(),
        [&](const std::string& name) { return std::ranges::count(read, name) == 0; });
    facts_.input_open_seconds = job_.input_seconds;
  }

  const JobFacts& facts() const override { return facts_; }
  double seconds() const override { return watch_.seconds(); }
  std::optional<double> measure_peak() override { return job_.model->backend().measure_peak(); }

  Measurement measure(const TrialPlan& plan) override {
    const CancellationScope cancellable(means_.cancellation);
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
  Settings default_settings() {
    const Settings plain = without_knobs(job_.settings);
    try {
      return LoadedModel(*job_.model, asked_of(job_, plain),
                         job_.model->backend().rearranged(plain))
          .initial_stats(plain)
          .settings;
    } catch (const DeviceError&) {
      return job_.stats.settings;  // The knobs are what lets the model fit.
    }
  }

  /// The job's settings with its columns settled, but with nothing derived in the place of a knob.
  static Settings asked_of(const OpenedJob& job, const Settings& knobs) {
    Settings settings = job.stats.settings;
    for (const Knob& knob : kKnobs) settings.*knob.member = knobs.*knob.member;
    settings.threads = knobs.threads;
    settings.memory_limit = knobs.memory_limit;
    return settings;
  }

  /// The job with those of the changes that take opening it again.
  const OpenedJob& job_for(Changes changes) {
    std::erase_if(changes, is_arrangement);
    if (changes.empty()) return job_;
    const bool keeps_model = std::ranges::none_of(changes, [](const Change& change) {
      return option_named(change.name).scope == Option::Scope::kModel;
    });
    const JobMeans quiet{.hooks = means_.hooks,
                         .cancellation = means_.cancellation,
                         .notify = silence_,
                         .model = keeps_model ? job_.model : nullptr,
                         .storage = job_.storage};
    const Settings settings = changed(facts_.given, changes);
    return others_.try_emplace(flags_text(changes), settings, quiet).first->second;
  }

  int token_width() const {
    const Model& model = job_.model->model();
    return model.task == TaskKind::kNer ? model.output_width : 0;
  }

  std::shared_ptr<const Backend> backend_for(const TrialPlan& plan, const OpenedJob& job,
                                             const Settings& settings, Tape& new_tape) const {
    const BackendInfo& info = job.stats.backend;
    if (plan.kind == TrialKind::kTrivial) {
      if (info.gives_columns || info.per_token) return make_echo(info, token_width(), tape_);
      return make_trivial_backend(info.output_width, /*per_token=*/false, without_knobs(settings));
    }
    const auto backend = job.model->backend().rearranged(settings);
    return plan.records ? make_recorder(backend, token_width(), new_tape) : backend;
  }

  Measurement run_job_sample(const TrialPlan& plan) {
    const OpenedJob& job = job_for(plan.changes);
    Settings settings = asked_of(job, changed(job.settings, plan.changes));
    settings.reuse = false;  // What repeats in a sample says little of the whole input.
    // A budget for the whole input is none for a sample.
    if (blames_rows(settings.max_errors)) settings.max_errors = {100, /*is_percentage=*/true};

    Tape new_tape;
    LoadedModel model(*job.model, settings, backend_for(plan, job, settings, new_tape));
    Measurement measurement{.stats = model.initial_stats(settings)};
    JobStats& stats = measurement.stats;
    stats.load_seconds = job.stats.load_seconds;
    const auto has_shrunk = [&](const char* name, std::optional<int> Settings::* knob) {
      return has_change(plan.changes, name) && stats.settings.*knob < settings.*knob;
    };
    if (has_shrunk("lanes", &Settings::lanes) ||
        has_shrunk("batch_tokens", &Settings::batch_tokens)) {
      return {.failure = "the device has too little memory"};
    }

    const Place& place = places_[plan.round % places_.size()];
    const double scale =
        facts_.has_tokens() ? facts_.input.tokens_per_row / place.tokens_per_row : 1;
    const auto streams =
        open_sample_streams(job, place, std::ceil(std::max(plan.rows * scale, 1.0)));
    const auto watch_time = [&](const JobStats& so_far) {
      if (so_far.run_seconds > plan.most_seconds) throw OutOfPatience();
    };
    try {
      model.run(*streams, job.output_schema, means_.cancellation, watch_time, stats);
    } catch (const OutOfPatience&) {
      measurement.cut_short = true;
    }
    if (plan.records && !new_tape.batches.empty()) tape_ = std::move(new_tape);
    stats.settings.max_errors = job.settings.max_errors;
    return measurement;
  }

  Measurement run_model_alone(double seconds) const {
    const Backend& backend = job_.model->backend();
    const bool is_native = !backend.info().gives_columns && !job_.settings.trivial;
    return replay(backend, tape_.batches, *facts_.in_force.threads, seconds,
                  is_native ? &job_.model->model().network : nullptr, means_.cancellation);
  }

  const JobMeans& means_;
  const Notify silence_ = [](std::string_view) {};
  OpenedJob job_;
  std::map<std::string, OpenedJob> others_;  ///< By their flags.
  Stopwatch watch_;
  JobFacts facts_;
  std::vector<Place> places_;
  Tape tape_;
};

}  // namespace

std::unique_ptr<TestBed> open_job_bed(const Settings& settings, const JobMeans& means,
                                      double sampling_seconds) {
  const CancellationScope cancellable(means.cancellation);
  Settings complete = settings;
  if (complete.output.empty()) complete.output = kStandardStream;
  check_required_options(complete);
  if (!settings.output.empty()) check_output_settings(settings);
  return std::make_unique<JobBed>(settings, means, sampling_seconds);
}

}  // namespace stoker::advice
