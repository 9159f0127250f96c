#include "stoker/tuning/analysis/tuner.h"

#include <algorithm>
#include <utility>

#include "stoker/tuning/analysis/notes.h"
#include "stoker/tuning/analysis/search.h"
#include "stoker/tuning/analysis/search_space.h"
#include "stoker/tuning/analysis/summaries.h"

namespace stoker::tuning {
namespace {

constexpr double kTuningTrialShare = 1.0 / 180;

/// Of the budget, for the last few trials, which are of the settings that it recommends.
constexpr double kSteadyShare = 0.1;
constexpr int kSteadyTrials = 3;

constexpr SearchLimits kTuningLimits{
    .least_lead = 1.02, .screening_rounds = 4, .confirming_rounds = 12, .share = 0.82};

/// Steps until none helps. Steps that helped but were not the best are tried again, as one.
void climb(Search& search, const JobFacts& facts) {
  // However bad the start, the defaults are one step away, and should be near the best.
  search.step({to_defaults(facts)});
  for (Changes runners_up;;) {
    const Candidate from = search.best();
    Steps steps{facts, from.changes, {}};
    for (size_t model = 0; model < facts.models.size(); ++model)
      steps.in_force.push_back(options_in_force(from.stats, model));
    std::vector<Changes> neighbours = steps.all();
    neighbours.insert(neighbours.begin(), runners_up);
    for (Changes& changes : neighbours) changes = combined(from.changes, changes);
    std::vector<Changes> faster = search.step(neighbours);
    if (faster.empty()) return;

    runners_up = {};
    for (Changes& step : faster) {
      std::erase_if(
          step, [&](const Change& change) { return std::ranges::count(from.changes, change) > 0; });
      runners_up = combined(step, runners_up);
    }
  }
}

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
  Trials trials(runner, (1 - kSteadyShare) * budget, kTuningTrialShare * budget);
  Outcome first = trials.calibrate(TrialKind::kJob, runner.facts().lanes());
  Search search(
      trials,
      {.best_rate = first.trial.rows_per_second, .stats = std::move(first.measurement.stats)},
      kTuningLimits);
  climb(search, runner.facts());
  const bool has_gain = search.confirm_best();
  const Candidate& given = search.given();
  const Candidate& found = search.best();

  Tuning tuning;
  tuning.input = runner.facts().input;
  tuning.job = found.changes.empty() ? found.stats : given.stats;
  if (has_gain) {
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
