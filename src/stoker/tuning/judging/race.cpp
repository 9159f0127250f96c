#include "stoker/tuning/judging/race.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <span>
#include <utility>

namespace stoker::advice {
namespace {

/// The entrants that share one trial of the base. More would run too far from it in time.
constexpr size_t kHeatSize = 3;

constexpr int kLeastConfirmingRounds = 3;

/// An entrant that takes this many times as long as the base is not waited for.
constexpr double kPatience = 2.5;

/// The whole interval must lie above this. Noise is not quite normal, so 1 would let some pass.
constexpr double kLeastSureGain = 1.02;

/// After one round, which shows no spread, an entrant stays unless it is this far behind.
constexpr double kOneRoundDoubt = 0.95;

/// A trial's rows are sized by its best rate, so it tends to overrun.
constexpr double kOverrun = 1.15;

double heat_seconds(const Trials& trials, size_t entrants) {
  return kOverrun * trials.trial_seconds() * static_cast<double>(entrants + 1);
}

/// The order turns from round to round, so that no place in it favours anyone.
void run_heat(Trials& trials, Entrant& base, std::span<Entrant> heat, int round) {
  const double base_rate = base.best_rate;
  const double base_seconds = std::max(trials.trial_seconds(), base.stats.metrics.seconds);
  // A brief trial is mostly opening and closing, so beside one, more rows would pass for a gain.
  const bool base_is_slow = base.stats.metrics.seconds > trials.trial_seconds() / 2;
  std::vector<Trial> results(heat.size() + 1);
  for (size_t turn = 0; turn < results.size(); ++turn) {
    const size_t index = (turn + round) % results.size();
    Entrant& entrant = index < heat.size() ? heat[index] : base;
    // The same rows, unless they would be gone in a moment.
    const bool needs_more = base_is_slow && entrant.best_rate > 2 * base_rate;
    const double rate = needs_more ? entrant.best_rate : base_rate;
    TrialPlan plan{
        .changes = entrant.changes, .round = round, .rows = rate * trials.trial_seconds()};
    if (&entrant != &base) plan.most_seconds = kPatience * base_seconds;

    Outcome outcome = trials.run(plan);
    entrant.failed |= !outcome.trial.failure.empty();
    entrant.best_rate = std::max(entrant.best_rate, trials.sizing_rate(plan, outcome.trial));
    if (!entrant.failed) entrant.stats = std::move(outcome.measurement.stats);
    results[index] = std::move(outcome.trial);
  }

  const Trial& standard = results.back();
  if (standard.rows_per_second == 0) return;
  for (size_t index = 0; index < heat.size(); ++index) {
    if (heat[index].failed) continue;
    const Trial& trial = results[index];
    // Cutting texts leaves fewer tokens in the same rows.
    heat[index].ratios.add(has_change(trial.changes, "max_length")
                               ? trial.rows / trial.seconds / (standard.rows / standard.seconds)
                               : trial.rows_per_second / standard.rows_per_second);
  }
}

/// Returns false if the time ran out before its end.
bool run_round(Trials& trials, Entrant& base, std::vector<Entrant>& entrants, double share) {
  const int round = trials.begin_round();
  for (std::span<Entrant> rest = entrants; !rest.empty();) {
    size_t size = std::min(kHeatSize, rest.size());
    while (size > 0 && !trials.can_spend(heat_seconds(trials, size), share)) --size;
    if (base.failed || size == 0) return false;
    run_heat(trials, base, rest.first(size), round);
    rest = rest.subspan(size);
  }
  return true;
}

}  // namespace

std::vector<Entrant> screen(Trials& trials, Entrant& base, std::vector<Entrant> entrants,
                            double least_factor, int most_rounds, double share) {
  const auto is_out = [&](const Entrant& entrant) {
    const Ratios& ratios = entrant.ratios;
    return entrant.failed || ratios.mean(1) < (ratios.count() < 2 ? kOneRoundDoubt : least_factor);
  };
  const auto is_clear = [&](const Entrant& entrant) {
    return entrant.ratios.mean(-3) > (entrant.ratios.count() < 2 ? 2 : least_factor);
  };
  for (int round = 0; round < most_rounds; ++round) {
    const bool has_time = run_round(trials, base, entrants, share);
    std::erase_if(entrants, is_out);
    if (!has_time || std::ranges::all_of(entrants, is_clear)) break;
  }
  std::erase_if(entrants, [&](const Entrant& entrant) {
    return entrant.ratios.mean() < least_factor || entrant.ratios.mean(-1) < 1;
  });
  std::ranges::stable_sort(entrants, std::greater(),
                           [](const Entrant& entrant) { return entrant.ratios.mean(); });
  return entrants;
}

void confirm(Trials& trials, Entrant& base, std::vector<Entrant>& entrants, int most_rounds) {
  for (Entrant& entrant : entrants) entrant.ratios = {};
  for (int round = 0; round < most_rounds; ++round) {
    const double share = round < kLeastConfirmingRounds ? std::numeric_limits<double>::max() : 1;
    if (!run_round(trials, base, entrants, share)) break;
  }
}

double seconds_to_confirm(const Trials& trials, int entrants) {
  return kLeastConfirmingRounds * heat_seconds(trials, entrants);
}

double share_before_confirming(const Trials& trials, double share) {
  return std::min(share, 1 - seconds_to_confirm(trials, 1) / trials.budget());
}

bool is_proven(const Entrant& entrant, double least_factor) {
  const Gain gain = entrant.ratios.gain();
  return !entrant.failed && gain.least > kLeastSureGain && gain.factor >= least_factor;
}

}  // namespace stoker::advice
