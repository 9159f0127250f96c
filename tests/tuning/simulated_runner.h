#pragma once

// A job as formulas, on a machine with noise and a clock of its own.

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "stoker/base/sizes.h"
#include "stoker/tuning/analysis/search_space.h"
#include "stoker/tuning/trial_runner.h"

namespace stoker::test {

/// Of a run that has these options in force.
inline JobStats stats_with(const JobOptions& in_force) {
  JobStats stats{.options = in_force};
  PipelineLimits& limits = stats.settings.limits;
  limits.threads = in_force.threads.value_or(1);
  limits.workers = in_force.workers.value_or(1);
  limits.prefetch = in_force.prefetch.value_or(1);
  limits.max_records_per_batch = in_force.max_records_per_batch.value_or(1);
  limits.memory_limit = in_force.memory_limit.value_or(1);
  ModelSettings& model = stats.settings.models.front();
  model = {.options = part_of<ModelOptions>(in_force), .max_length = in_force.max_length};
  model.backend.precision = in_force.precision;
  model.backend.lanes = in_force.lanes.value_or(1);
  model.backend.batch_tokens = in_force.batch_tokens.value_or(0);
  model.backend.batch_size = in_force.batch_size.value_or(0);
  return stats;
}

/// Costs are microseconds a row.
struct SimulatedJob {
  JobOptions given = {};
  int cores = 8;
  bool on_gpu = false;
  int partitions = 64;

  double read = 1, read_wait = 0, prepare = 5, model = 600, write = 2, write_wait = 0;
  double best_batch_tokens = 384;  ///< The default is 384.
  double denied_share = 0;         ///< Of the processor's time, by other work.
  double warming_seconds = 0;      ///< What the first trial takes besides.

  /// If given, the job runs on a CPU where int8 takes half the time, and agrees this well.
  std::optional<double> int8_cosine = {};

  /// The settings with which memory runs out.
  std::function<bool(const JobOptions&)> is_too_large = [](const JobOptions&) { return false; };

  static constexpr double kTokensPerRow = 30;
  static constexpr double kRows = 5e7;

  JobOptions in_force(JobOptions options) const {
    options.threads = options.threads.value_or(cores);
    options.lanes = options.lanes.value_or(on_gpu ? 3 : *options.threads);
    options.workers = options.workers.value_or(*options.threads);
    options.prefetch = options.prefetch.value_or(std::max(8, 4 * *options.lanes));
    options.batch_tokens = options.batch_tokens.value_or(384);
    options.batch_size = options.batch_size.value_or(*options.batch_tokens / 4);
    options.max_records_per_batch = options.max_records_per_batch.value_or(2048);
    options.memory_limit = options.memory_limit.value_or(128 * kMiB);
    return options;
  }

  double model_cost(const JobOptions& options) const {
    return options.precision == Precision::kInt8 ? model / 2 : model;
  }

  /// The microseconds a row that each stage would take with all else idle.
  PerStage<double> paces(const JobOptions& asked, tuning::TrialKind kind) const {
    const JobOptions options = in_force(asked);
    const int threads = std::min(*options.threads, cores);
    const int streams =
        std::min(options.partitions.value_or(partitions), std::max({4, threads, *options.workers}));
    const int sinks = options.output.ends_with(".csv") ? 1 : streams;
    const double tokens =
        std::min<double>(*options.batch_tokens, *options.batch_size * kTokensPerRow);
    const double misfit = std::log(tokens / best_batch_tokens);
    const double fed_lanes = std::min(*options.lanes, 2 * *options.prefetch);
    const double lanes =
        on_gpu ? 1 - 0.4 / (fed_lanes * fed_lanes) : std::min<double>(fed_lanes, threads);

    PerStage<double> pace;
    if (kind != tuning::TrialKind::kTrivial) {
      pace[Stage::kModel] = model_cost(options) * (1 + 0.1 * misfit * misfit) / lanes;
    }
    if (kind == tuning::TrialKind::kModelAlone) return pace;
    pace[Stage::kRead] = (read + read_wait + 100.0 / *options.max_records_per_batch) / streams;
    pace[Stage::kPrepare] = prepare / std::min(*options.workers, threads);
    pace[Stage::kWrite] = (write + write_wait) / sinks;
    return pace;
  }

  /// Rows a second, without noise: what the slowest stage allows, or the cores.
  double rate(const JobOptions& options, tuning::TrialKind kind = tuning::TrialKind::kJob) const {
    const PerStage<double> pace = paces(options, kind);
    const bool feeds = kind != tuning::TrialKind::kModelAlone;
    const double on_cores =
        (feeds ? read + prepare + write : 0) +
        (on_gpu || kind == tuning::TrialKind::kTrivial ? 0 : model_cost(options));
    return 1e6 / std::max(std::ranges::max(pace.values), on_cores / cores);
  }

  double true_gain(const tuning::Changes& changes) const {
    return rate(tuning::changed(given, changes)) / rate(given);
  }
};

class SimulatedRunner final : public tuning::TrialRunner {
 public:
  /// `noise` is a trial's relative deviation. The machine's speed also swings by three times that
  /// over half a minute, and one trial in thirty meets a stall.
  SimulatedRunner(SimulatedJob job, unsigned seed, double noise = 0.03)
      : job_(std::move(job)), random_(seed), noise_(noise) {
    facts_.given = job_.given;
    tuning::ModelFacts& model = facts_.models.emplace_back();
    model.in_force = facts_.in_force = job_.in_force(job_.given);
    JobOptions plain;
    plain.threads = job_.given.threads;
    model.by_default = job_.in_force(plain);
    facts_.cores = job_.cores;
    if (job_.int8_cosine) model.backend.device = "cpu";
    model.backend.lanes = *facts_.in_force.lanes;
    model.backend.most_lanes = job_.on_gpu ? 6 : *facts_.in_force.threads;
    model.backend.batch_tokens = *facts_.in_force.batch_tokens;
    model.backend.batch_size = *facts_.in_force.batch_size;
    facts_.input.files = 1;
    facts_.input.partition_bytes.assign(job_.partitions, 100 * kMiB);
    facts_.input.rows = SimulatedJob::kRows;
    facts_.input.tokens_per_row = SimulatedJob::kTokensPerRow;
    model.input = facts_.input;
  }

  const tuning::JobFacts& facts() const override { return facts_; }
  double seconds() const override { return now_; }
  std::optional<double> measure_peak() override { return std::nullopt; }

  tuning::Measurement measure(const tuning::TrialPlan& plan) override {
    const JobOptions options = tuning::changed(job_.given, plan.changes);
    if (job_.is_too_large(job_.in_force(options))) return {.failure = "out of memory"};
    const double luck = noise_ * std::normal_distribution<>()(random_) +
                        3 * noise_ * std::sin(now_ / 5) - (random_() % 30 == 0 ? 10 * noise_ : 0);
    double rate = job_.rate(options, plan.kind) * std::exp(luck) * (1 - job_.denied_share);
    if (now_ == 0 && job_.warming_seconds > 0) rate = plan.rows / job_.warming_seconds;
    const bool is_alone = plan.kind == tuning::TrialKind::kModelAlone;
    const double needed = is_alone ? plan.most_seconds : plan.rows / rate + kOpeningSeconds;

    tuning::Measurement measurement{.cut_short = needed > plan.most_seconds};
    measurement.stats = stats_with(job_.in_force(options));
    if (job_.int8_cosine && options.precision == Precision::kInt8) {
      measurement.stats.agreements = {Agreement{"mean_cosine", *job_.int8_cosine, 0.998, 40, true}};
    }
    Metrics& metrics = measurement.stats.metrics;
    now_ += metrics.seconds = std::min(needed, plan.most_seconds);
    metrics.rows = std::llround(rate * (metrics.seconds - kOpeningSeconds));
    metrics.tokens = std::llround(metrics.rows * SimulatedJob::kTokensPerRow);
    const double denied = job_.denied_share * metrics.seconds;
    measurement.cpu = {.elapsed = metrics.seconds,
                       .own = metrics.seconds - denied,
                       .waited = denied,
                       .others = denied};

    const PerStage<double> pace = job_.paces(options, plan.kind);
    double all = 0;
    for (const double stage : pace.values) all += stage;
    for (const Stage stage : kStages) {
      metrics.stages[stage].limiting_seconds = metrics.seconds * pace[stage] / all;
    }
    metrics.stages[Stage::kRead].busy_seconds = metrics.rows * job_.read / 1e6;
    metrics.stages[Stage::kRead].storage_seconds = metrics.rows * job_.read_wait / 1e6;
    metrics.stages[Stage::kWrite].busy_seconds = metrics.rows * job_.write / 1e6;
    metrics.stages[Stage::kWrite].storage_seconds = metrics.rows * job_.write_wait / 1e6;
    return measurement;
  }

 private:
  static constexpr double kOpeningSeconds = 0.002;

  SimulatedJob job_;
  std::mt19937 random_;
  double noise_;
  double now_ = 0;
  tuning::JobFacts facts_;
};

}  // namespace stoker::test
