#pragma once

#include <optional>
#include <vector>

#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

struct Outcome {
  Trial trial;
  Measurement measurement;
};

/// The rate at which a job would go through equally many rows of each trial. Those without a rate
/// are left out.
double pooled_rate(const std::vector<Outcome>& outcomes);

/// Spends a budget of time on a test runner, and keeps the record. Rates are in rows of the input's
/// mean cost a second.
class Trials {
 public:
  /// A trial's rows are sized by its best rate, so it tends to take this many times its seconds.
  static constexpr double kUsualOverrun = 1.15;

  /// A trial is to take `trial_seconds`, unless the job needs longer ones.
  Trials(TrialRunner& runner, double budget, double trial_seconds, double overrun = kUsualOverrun)
      : runner_(runner), budget_(budget), trial_seconds_(trial_seconds), overrun_(overrun) {}

  const JobFacts& facts() const { return runner_.facts(); }
  const std::vector<Trial>& record() const { return record_; }
  const CpuUse& cpu() const { return cpu_; }  ///< Over the trials of the job so far.
  double budget() const { return budget_; }
  double trial_seconds() const { return trial_seconds_; }
  double expected_seconds() const { return overrun_ * trial_seconds_; }  ///< Of one trial.

  /// Whether `seconds` more would stay within that share of the budget.
  bool can_spend(double seconds, double share = 1) const {
    return runner_.seconds() + seconds <= share * budget_;
  }

  int begin_round() { return rounds_++; }

  /// Once `calibrate` has found time for it, a trial of the job is rounded to whole batches for
  /// each lane, since a model may take as long for a part of a batch as for all of it.
  Outcome run(TrialPlan plan);

  /// A caution for a projection from the latest trial of the job, if that did not fill its batches.
  std::optional<Note> note_on_batches() const;

  /// The rate to size the next trial by. A few rows that happen to be short show a low rate, by
  /// which the trials would never grow.
  double sizing_rate(const TrialPlan& plan, const Trial& trial) const;

  /// Runs the rows that take `seconds` at that rate, and again with more if they took far less.
  Outcome run_for(TrialPlan plan, double rate, double seconds);

  /// Runs ever more rows, from `rows` on, until they show a rate, and gives the last trial. That
  /// also warms the job up. Trials grow longer from then on if they must, to hold several batches
  /// for each lane and to outweigh what any trial costs.
  Outcome calibrate(TrialKind kind, double rows, bool records = false);

 private:
  /// The rows that give each lane one batch, or else all that there are.
  double filling_rows(const Changes& changes = {}) const;

  /// How many rows to try next on the way to `filling_rows`; 0 if no more would tell or fit the
  /// budget. The last `count` trials of the record were ever larger, and the latest had `rows`.
  double next_filling_step(double rows, int count) const;

  TrialRunner& runner_;
  double budget_;
  double trial_seconds_;
  double overrun_;
  bool has_whole_batches_ = false;
  int rounds_ = 0;
  std::vector<Trial> record_;
  CpuUse cpu_;
};

}  // namespace stoker::tuning
