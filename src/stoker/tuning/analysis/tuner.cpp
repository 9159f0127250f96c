#include "stoker/tuning/analysis/tuner.h"

#include <algorithm>
#include <utility>

#include "stoker/tuning/analysis/comparison.h"
#include "stoker/tuning/analysis/notes.h"
#include "stoker/tuning/analysis/search_space.h"
#include "stoker/tuning/analysis/summaries.h"

namespace stoker::tuning {
namespace {

constexpr double kTuningTrialShare = 1.0 / 180;
constexpr double kSearchShare = 0.82;

/// Of the budget, for the last few trials, which are of the settings that it recommends.
constexpr double kSteadyShare = 0.1;
constexpr int kSteadyTrials = 3;

/// A smaller gain is not worth a setting.
constexpr double kLeastTuningGain = 1.02;

constexpr int kMostScreeningRounds = 4;
constexpr int kMostTuningRounds = 12;

class Search {
 public:
  Search(Trials& trials, const Candidate& start, double share)
      : trials_(trials), share_(share), path_({start}), tried_({start.changes}) {}

  Candidate run() {
    // However bad the start, the defaults are one step away, and should be near the best.
    try_steps({to_defaults(trials_.facts())});
    std::vector<Changes> runners_up;
    do {
      std::vector<Changes> steps =
          Steps{trials_.facts(), best().changes, best().stats.settings}.all();
      steps.insert(steps.begin(), runners_up.begin(), runners_up.end());
      runners_up = try_steps(steps);
    } while (moved_);
    return best();
  }

 private:
  Candidate& best() { return path_.back(); }

  /// Takes the best step, if any helps. Gives the others that helped, as one step.
  std::vector<Changes> try_steps(const std::vector<Changes>& steps) {
    std::vector<Candidate> candidates;
    for (const Changes& step : steps) {
      Changes changes = combined(best().changes, step);
      if (std::ranges::count(tried_, changes) > 0) continue;
      tried_.push_back(changes);
      candidates.push_back({.changes = std::move(changes)});
    }
    std::vector<Candidate> faster = screen(trials_, best(), std::move(candidates), kLeastTuningGain,
                                           kMostScreeningRounds, share_);
    moved_ = !faster.empty() && !best().failed;
    // Memory that sufficed for a while can be taken by another program.
    if (best().failed) path_.pop_back();
    if (!moved_) return {};

    Changes others;
    for (const Candidate& candidate : faster) {
      Changes step = candidate.changes;
      std::erase_if(step, [&](const Change& change) {
        return std::ranges::count(best().changes, change) > 0;
      });
      others = combined(step, others);
    }
    path_.push_back(std::move(faster.front()));
    return {others};
  }

  Trials& trials_;
  double share_;
  std::vector<Candidate> path_;  ///< From the start, which cannot fail, to the best so far.
  std::vector<Changes> tried_;
  bool moved_ = false;
};

/// The rate to project by. The search's trials are too brief for that, and luck chose among them.
double steady_rate(Trials& trials, const Candidate& candidate, double budget) {
  const double seconds = std::max(trials.trial_seconds(), kSteadyShare * budget / kSteadyTrials);
  std::vector<Outcome> outcomes;
  do {
    outcomes.push_back(trials.run_for({.changes = candidate.changes, .round = trials.begin_round()},
                                      candidate.best_rate, seconds));
  } while (std::ssize(outcomes) < kSteadyTrials &&
           trials.can_spend(seconds / 2, budget / trials.budget()));
  const double rate = pooled_rate(outcomes);
  return rate > 0 ? rate : candidate.best_rate;
}

}  // namespace

Tuning tune(TrialRunner& runner, double budget) {
  Trials trials(runner, (1 - kSteadyShare) * budget, kTuningTrialShare / (1 - kSteadyShare));
  Outcome first = trials.calibrate(TrialKind::kJob, runner.facts().backend.lanes);
  Candidate given{.best_rate = first.trial.rows_per_second,
                  .stats = std::move(first.measurement.stats)};

  const double share = share_before_confirming(trials, kSearchShare);
  std::vector<Candidate> finalist = {Search(trials, given, share).run()};
  const Candidate& found = finalist.front();
  if (!found.changes.empty()) confirm(trials, given, finalist, kMostTuningRounds);

  Tuning tuning;
  tuning.input = runner.facts().input;
  tuning.job = found.changes.empty() ? found.stats : given.stats;
  if (!found.changes.empty() && is_proven(found, kLeastTuningGain)) {
    tuning.changes = found.changes;
    tuning.gain = found.ratios.gain();
    tuning.job = found.stats;
  }
  tuning.tuned_rate = steady_rate(trials, tuning.changes.empty() ? given : found, budget);
  tuning.given_rate = tuning.tuned_rate / tuning.gain.factor;
  tuning.projected_seconds = tuning.input.rows / tuning.tuned_rate;
  tuning.load_seconds = runner.facts().load_seconds;
  tuning.cpu = trials.cpu();
  tuning.trials = trials.record();
  tuning.notes = notes_on_projection(runner.facts(), tuning.cpu, tuning.projected_seconds);
  if (const auto note = trials.note_on_batches()) tuning.notes.insert(tuning.notes.begin(), *note);
  tuning.summary =
      tuning_summary(tuning, found.failed ? Changes() : found.changes, found.ratios.gain());
  tuning.seconds = runner.seconds();
  return tuning;
}

}  // namespace stoker::tuning
