#include "stoker/tuning/analysis/trials.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/number_text.h"

namespace stoker::tuning {
namespace {

// As shares of the budget.
constexpr double kCalibrationShare = 0.15;
constexpr double kFillingShare = 0.7;  ///< For a model that is much faster with fuller batches.
constexpr double kLongestTrialShare = 1.0 / 16;

/// A trial this many times as long as the shortest is mostly rows, and not opening and closing.
constexpr double kOverheadMultiple = 4;

constexpr double kBatchesPerLane = 4;

/// A trial that takes less of its time was sized by a rate in which starting up counted for much.
constexpr double kBriefShare = 0.6;

/// A larger trial whose rate is this many times the last one's shows a cost for each call.
constexpr double kRisingRate = 1.2;

/// The computed rows that give each of a model's lanes one batch.
double rows_in_flight(const ModelFacts& model, Changes changes) {
  const InputProfile& input = model.input;
  double rows = model.backend.batch_size / input.sequences_per_row;
  if (model.has_tokens()) {
    const double tokens = input.tokens_per_row / std::max(1 - input.null_share, 1e-9);
    rows = std::min(model.backend.batch_tokens / tokens, rows);
  } else {
    std::erase_if(changes, [&](const Change& change) { return !model.follows(change.name); });
    const JobOptions options = changed(model.in_force, changes);
    using Tunable = std::optional<int> JobOptions::*;
    for (const Tunable tunable : {Tunable(&JobOptions::batch_size), Tunable(&JobOptions::lanes)}) {
      rows *= static_cast<double>((options.*tunable).value_or(1)) /
              (model.in_force.*tunable).value_or(1);
    }
  }
  return std::max(rows, 1.0) * model.backend.lanes;
}

}  // namespace

double pooled_rate(const std::vector<Outcome>& outcomes) {
  double count = 0;
  double seconds_per_row = 0;
  for (const Outcome& outcome : outcomes) {
    if (outcome.trial.rows_per_second <= 0) continue;
    ++count;
    seconds_per_row += 1 / outcome.trial.rows_per_second;
  }
  return count > 0 ? count / seconds_per_row : 0;
}

double Trials::filling_rows(const Changes& changes) const {
  const InputProfile& input = facts().input;
  double rows = 0;
  for (const ModelFacts& model : facts().models)
    if (model.has_work) rows = std::max(rows, rows_in_flight(model, changes));
  return std::min(rows / std::max(1 - input.reused_share - input.null_share, 1e-9), input.rows);
}

std::optional<Note> Trials::note_on_batches() const {
  const auto last = std::find_if(record_.rbegin(), record_.rend(),
                                 [](const Trial& trial) { return trial.kind == TrialKind::kJob; });
  if (has_whole_batches_ || last == record_.rend()) return std::nullopt;
  const int64_t filling = std::llround(filling_rows(last->changes));
  if (last->rows >= filling) return std::nullopt;
  return Note{"short_trials",
              fmt::format("The budget allowed trials of only {}, and it takes {} to fill a batch "
                          "for each lane. If the model has a cost for each call, the run will be "
                          "quicker than projected, perhaps by far; a larger --budget would tell.",
                          count_of(last->rows, facts().input.noun()), with_commas(filling))};
}

Outcome Trials::run(TrialPlan plan) {
  if (plan.kind == TrialKind::kJob && has_whole_batches_ && plan.rows < facts().input.rows) {
    const double filling = filling_rows(plan.changes);
    plan.rows = std::max(std::round(plan.rows / filling), 1.0) * filling;
    // The job's own last batch is not full either.
    if (plan.rows + filling > facts().input.rows) plan.rows = facts().input.rows;
  }
  Measurement measurement = runner_.measure(plan);
  const Metrics& metrics = measurement.stats.metrics;
  const double rows = metrics.rows * measurement.row_weight;
  if (plan.kind == TrialKind::kJob) cpu_.add(measurement.cpu);
  record_.push_back({.kind = plan.kind,
                     .changes = plan.changes,
                     .round = plan.round,
                     .seconds = metrics.seconds,
                     .rows = metrics.rows,
                     .tokens = metrics.tokens,
                     .rows_per_second = metrics.seconds > 0 ? rows / metrics.seconds : 0,
                     .cut_short = measurement.cut_short,
                     .failure = measurement.failure});
  return {record_.back(), std::move(measurement)};
}

double Trials::sizing_rate(const TrialPlan& plan, const Trial& trial) const {
  if (trial.cut_short || trial.seconds <= 0) return trial.rows_per_second;
  const double rows = std::min(std::max(plan.rows, 1.0), facts().input.rows);
  return std::max(trial.rows_per_second, rows / trial.seconds);
}

Outcome Trials::run_for(TrialPlan plan, double rate, double seconds) {
  for (plan.rows = rate * seconds;;) {
    Outcome outcome = run(plan);
    const bool is_brief =
        outcome.trial.failure.empty() && outcome.trial.seconds < kBriefShare * seconds;
    if (!is_brief || plan.rows >= facts().input.rows) return outcome;
    plan.rows =
        std::max({plan.rows / kBriefShare, 2.0, sizing_rate(plan, outcome.trial) * seconds});
  }
}

double Trials::next_filling_step(double rows, int count) const {
  const Trial& last = record_.back();
  const Trial& before = record_[record_.size() - std::min(count, 2)];
  if (count > 1 && last.rows_per_second < kRisingRate * before.rows_per_second) return 0;

  // The first trial also warmed the model up, so it takes two more to show what a row adds.
  double row_seconds = last.seconds / rows;
  if (count > 2 && last.rows > before.rows) {
    row_seconds = std::max(last.seconds - before.seconds, 1e-9) /
                  static_cast<double>(last.rows - before.rows);
  }
  const double spare = kFillingShare * budget_ - runner_.seconds() - last.seconds;
  const double growth = count > 2 ? 32 : 2 * count;
  const double next = std::min({filling_rows(), growth * rows, rows + spare / row_seconds});
  return next > rows && next >= std::min(2 * rows, filling_rows()) ? next : 0;
}

Outcome Trials::calibrate(TrialKind kind, double rows, bool records) {
  const double end = runner_.seconds() + kCalibrationShare * budget_;
  const int round = begin_round();
  double shortest = std::numeric_limits<double>::infinity();
  for (int count = 1;; ++count) {
    Outcome last = run({.kind = kind, .round = round, .rows = rows, .records = records});
    const Trial& trial = last.trial;
    shortest = std::min(shortest, trial.seconds);
    const double growth = std::clamp(trial_seconds_ / trial.seconds / 2, 3.0, 16.0);
    const bool is_long =
        trial.seconds >= std::max(trial_seconds_ / 3, kOverheadMultiple * shortest);
    const bool is_last = is_long || runner_.seconds() + growth * trial.seconds > end;
    // Rows that are all null show no rate.
    if (rows < 2 * facts().input.rows && (!is_last || trial.rows_per_second == 0)) {
      rows *= growth;
      continue;
    }
    if (const double next = kind == TrialKind::kJob ? next_filling_step(rows, count) : 0;
        next > 0) {
      rows = next;
      continue;
    }

    double needed = kOverheadMultiple * shortest;
    if (kind == TrialKind::kJob && trial.rows_per_second > 0) {
      const double filling = std::min(kBatchesPerLane * filling_rows(), facts().input.rows);
      needed = std::max(needed, filling / trial.rows_per_second);
      const double one_each = filling_rows() / trial.rows_per_second;
      has_whole_batches_ = rows >= filling_rows() || one_each <= kLongestTrialShare * budget_;
      if (has_whole_batches_) trial_seconds_ = std::max(trial_seconds_, one_each);
    }
    trial_seconds_ = std::max(trial_seconds_, std::min(needed, kLongestTrialShare * budget_));
    return last;
  }
}

}  // namespace stoker::tuning
