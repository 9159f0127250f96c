#include "stoker/tuning/analysis/comparison.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <span>
#include <utility>

namespace stoker::tuning {
namespace {

/// The candidates that share one trial of the base. More would run too far from it in time.
constexpr size_t kBlockSize = 3;

constexpr int kLeastConfirmingRounds = 3;

/// A candidate that takes this many times as long as the base is not waited for.
constexpr double kPatience = 2.5;

/// The whole interval must lie above this. Noise is not quite normal, so 1 would let some pass.
constexpr double kLeastSureGain = 1.02;

/// After one round, which shows no spread, a candidate stays unless it is this far behind.
constexpr double kOneRoundDoubt = 0.95;

double block_seconds(const Trials& trials, size_t candidates) {
  return trials.expected_seconds() * static_cast<double>(candidates + 1);
}

/// The order turns from round to round, so that no place in it favours anyone.
void run_block(Trials& trials, Candidate& base, std::span<Candidate> block, int round) {
  const double base_rate = base.best_rate;
  const double base_seconds = std::max(trials.trial_seconds(), base.stats.metrics.seconds);
  // A brief trial is mostly opening and closing, so beside one, more rows would pass for a gain.
  const bool base_is_slow = base.stats.metrics.seconds > trials.trial_seconds() / 2;
  std::vector<Trial> results(block.size() + 1);
  for (size_t turn = 0; turn < results.size(); ++turn) {
    const size_t index = (turn + round) % results.size();
    Candidate& candidate = index < block.size() ? block[index] : base;
    // The same rows, unless they would be gone in a moment.
    const bool needs_more = base_is_slow && candidate.best_rate > 2 * base_rate;
    const double rate = needs_more ? candidate.best_rate : base_rate;
    TrialPlan plan{
        .changes = candidate.changes, .round = round, .rows = rate * trials.trial_seconds()};
    if (&candidate != &base) plan.most_seconds = kPatience * base_seconds;

    Outcome outcome = trials.run(plan);
    candidate.failed |= !outcome.trial.failure.empty();
    candidate.best_rate = std::max(candidate.best_rate, trials.sizing_rate(plan, outcome.trial));
    if (!candidate.failed) candidate.stats = std::move(outcome.measurement.stats);
    results[index] = std::move(outcome.trial);
  }

  const Trial& standard = results.back();
  if (standard.rows_per_second == 0) return;
  for (size_t index = 0; index < block.size(); ++index) {
    if (block[index].failed) continue;
    const Trial& trial = results[index];
    // Cutting texts leaves fewer tokens in the same rows.
    block[index].ratios.add(has_change(trial.changes, "max_length")
                                ? trial.rows / trial.seconds / (standard.rows / standard.seconds)
                                : trial.rows_per_second / standard.rows_per_second);
  }
}

/// Returns false if the time ran out before its end.
bool run_round(Trials& trials, Candidate& base, std::span<Candidate> candidates, double share) {
  const int round = trials.begin_round();
  for (std::span<Candidate> rest = candidates; !rest.empty();) {
    size_t size = std::min(kBlockSize, rest.size());
    while (size > 0 && !trials.can_spend(block_seconds(trials, size), share)) --size;
    if (base.failed || size == 0) return false;
    run_block(trials, base, rest.first(size), round);
    rest = rest.subspan(size);
  }
  return true;
}

}  // namespace

std::vector<Candidate> screen(Trials& trials, Candidate& base, std::vector<Candidate> candidates,
                              double least_factor, int most_rounds, double share) {
  const auto is_out = [&](const Candidate& candidate) {
    const Ratios& ratios = candidate.ratios;
    return candidate.failed ||
           ratios.mean(1) < (ratios.count() < 2 ? kOneRoundDoubt : least_factor);
  };
  const auto is_clear = [&](const Candidate& candidate) {
    return candidate.ratios.mean(-3) > (candidate.ratios.count() < 2 ? 2 : least_factor);
  };
  for (int round = 0; round < most_rounds; ++round) {
    const bool has_time = run_round(trials, base, candidates, share);
    std::erase_if(candidates, is_out);
    if (!has_time || std::ranges::all_of(candidates, is_clear)) break;
  }
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.ratios.mean() < least_factor || candidate.ratios.mean(-1) < 1;
  });
  std::ranges::stable_sort(candidates, std::greater(),
                           [](const Candidate& candidate) { return candidate.ratios.mean(); });
  return candidates;
}

void confirm(Trials& trials, Candidate& base, std::span<Candidate> candidates, int most_rounds) {
  for (Candidate& candidate : candidates) candidate.ratios = {};
  for (int round = 0; round < most_rounds; ++round) {
    const double share = round < kLeastConfirmingRounds ? std::numeric_limits<double>::max() : 1;
    if (!run_round(trials, base, candidates, share)) break;
    if (std::ranges::all_of(candidates, &Candidate::failed)) break;
  }
}

double seconds_to_confirm(const Trials& trials, int candidates) {
  return kLeastConfirmingRounds * block_seconds(trials, candidates);
}

double share_before_confirming(const Trials& trials, double share) {
  return std::min(share, 1 - seconds_to_confirm(trials, 1) / trials.budget());
}

bool is_proven(const Candidate& candidate, double least_factor) {
  const Gain gain = candidate.ratios.gain();
  return !candidate.failed && gain.least > kLeastSureGain && gain.factor >= least_factor;
}

}  // namespace stoker::tuning
