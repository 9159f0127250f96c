#include "stoker/tuning/analysis/doctor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/base/transformed.h"
#include "stoker/tuning/analysis/comparison.h"
#include "stoker/tuning/analysis/notes.h"
#include "stoker/tuning/analysis/remedies.h"
#include "stoker/tuning/analysis/summaries.h"

namespace stoker::tuning {
namespace {

// As shares of the budget.
constexpr double kDoctorTrialShare = 1.0 / 60;
constexpr double kSteadyTrialShare =
    1.0 / 24;  ///< For the rates, in which start and end count little.
constexpr double kEvidenceShare = 0.55;
constexpr double kScreeningShare = 0.72;
constexpr double kSetupShare = 0.1;

constexpr size_t kUsualEvidenceRounds = 3;
constexpr size_t kMostEvidenceRounds = 5;
constexpr int kRemedyScreeningRounds = 2;
constexpr int kMostRemedyRounds = 8;

/// The least noise factor, and that of fewer rounds than usual, which say little of the noise.
constexpr double kLeastNoise = 1.1;
constexpr double kFewRoundsNoise = 2;

/// A half of the job that is this many times as fast as the whole needs no exact rate.
constexpr double kFarAhead = 4;

constexpr int kMostRemedies = 3;
constexpr double kLeastRemedyGain = 1.05;

/// The trials behind the verdict. Each list has one for each round.
struct Examination {
  std::vector<Outcome> job, trivial, model;
};

double rate_of(const Outcome& outcome) { return outcome.trial.rows_per_second; }

/// The fastest trial's rate over the slowest's.
double spread_of(const std::vector<Outcome>& outcomes) {
  const auto [least, most] = std::ranges::minmax_element(outcomes, {}, rate_of);
  return rate_of(*least) > 0 ? rate_of(*most) / rate_of(*least) : kFewRoundsNoise;
}

const Outcome& median_outcome(const std::vector<Outcome>& outcomes) {
  return *std::ranges::find(outcomes, median_of(transformed(outcomes, rate_of)), rate_of);
}

/// The figures that the verdict is drawn from.
Diagnosis figures_of(const Examination& seen, const CpuUse& cpu) {
  Diagnosis figures;
  figures.trivial_rate = pooled_rate(seen.trivial);
  // Buffers can hide slow storage from the job's few rows, but not from the trivial trial's many.
  figures.job_rate = std::min(pooled_rate(seen.job), figures.trivial_rate);
  // The model was at least as fast as the job while it ran in it.
  figures.model_rate = std::max(pooled_rate(seen.model), figures.job_rate);
  figures.job = median_outcome(seen.job).measurement.stats;
  figures.cpu = cpu;

  std::array spreads = {spread_of(seen.job), spread_of(seen.trivial), spread_of(seen.model)};
  std::ranges::sort(spreads);
  figures.noise_factor =
      std::max(std::sqrt(spreads[1] * spreads[2]),
               seen.job.size() < kUsualEvidenceRounds ? kFewRoundsNoise : kLeastNoise);
  // Other work may have slowed only one of two trials.
  if (cpu.is_busy()) figures.noise_factor /= std::max(1 - cpu.denied_share(), 0.01);
  return figures;
}

Examination examine(Trials& trials) {
  double job_rate =
      rate_of(trials.calibrate(TrialKind::kJob, trials.facts().lanes(), /*records=*/true));
  double trivial_rate =
      rate_of(trials.calibrate(TrialKind::kTrivial, job_rate * trials.trial_seconds() / 8));

  Examination seen;
  const double brief = trials.trial_seconds();
  const double steady = std::max(brief, kSteadyTrialShare * trials.budget());
  const auto wants_more = [&] {
    const bool is_level = find_bottleneck(figures_of(seen, trials.cpu())).level_with.has_value();
    return seen.job.size() < (is_level ? kMostEvidenceRounds : kUsualEvidenceRounds) &&
           trials.can_spend(2 * steady + brief, kEvidenceShare);
  };
  do {
    const int round = trials.begin_round();
    // The trivial trial reads furthest, so it goes first, and meets storage that no cache hides.
    const Outcome& trivial = seen.trivial.emplace_back(
        trials.run_for({.kind = TrialKind::kTrivial, .round = round}, trivial_rate,
                       trivial_rate > kFarAhead * job_rate ? brief : steady));
    const Outcome& job =
        seen.job.emplace_back(trials.run_for({.round = round, .records = true}, job_rate, steady));
    seen.model.push_back(
        trials.run({.kind = TrialKind::kModelAlone, .round = round, .most_seconds = brief / 2}));
    job_rate = std::max(job_rate, rate_of(job));
    trivial_rate = std::max(trivial_rate, rate_of(trivial));
  } while (wants_more());
  return seen;
}

/// Whether `part` has some of the changes of `whole`, and nearly its gain.
bool does_as_well(const Candidate& part, const Candidate& whole) {
  return part.changes.size() < whole.changes.size() &&
         combined(whole.changes, part.changes) == whole.changes &&
         part.ratios.mean() * kLeastRemedyGain >= whole.ratios.mean();
}

/// Of the int8 models that agree with 16 bits well enough, or of those that do not; often empty.
std::string agreements_text(const JobStats& stats, bool are_enough) {
  std::vector<std::string> texts;
  for (size_t model = 0; model < stats.agreements.size(); ++model) {
    const std::optional<Agreement>& agreement = stats.agreements[model];
    if (!agreement || (agreement->value >= agreement->minimum) != are_enough) continue;
    const std::string& name = stats.settings.models[model].options.name;
    texts.push_back(agreement->text() + (name.empty() ? "" : " for model " + name));
  }
  return fmt::to_string(fmt::join(texts, "; "));
}

/// Gives the diagnosis those that prove their gain, and a note for those that noise leaves open.
void try_remedies(Trials& trials, const std::vector<Remedy>& proposed, Diagnosis& diagnosis) {
  const auto remedy_of = [&](const Candidate& candidate) -> const Remedy& {
    return *std::ranges::find(proposed, candidate.changes, &Remedy::changes);
  };
  const auto rank = [&](const Candidate& candidate) {
    return std::pair(!remedy_of(candidate).caveat.empty(), -candidate.ratios.mean());
  };
  Candidate given{.best_rate = diagnosis.job_rate, .stats = diagnosis.job};
  std::vector<Candidate> candidates(proposed.size());
  for (size_t i = 0; i < proposed.size(); ++i) candidates[i].changes = proposed[i].changes;

  const size_t trials_before = trials.record().size();
  std::vector<Candidate> faster =
      screen(trials, given, candidates, kLeastRemedyGain, kRemedyScreeningRounds,
             share_before_confirming(trials, kScreeningShare));
  // With long trials, there may be time only to confirm the likeliest.
  if (trials.record().size() == trials_before && !candidates.empty() &&
      trials.can_spend(seconds_to_confirm(trials, 1))) {
    faster = {candidates.front()};
  }
  std::vector<Candidate> finalists;
  for (const Candidate& candidate : faster) {
    const auto is_simpler = [&](const Candidate& other) { return does_as_well(other, candidate); };
    if (std::ranges::none_of(faster, is_simpler)) finalists.push_back(candidate);
  }
  std::ranges::sort(finalists, {}, rank);
  int count = std::min(static_cast<int>(finalists.size()), kMostRemedies);
  while (count > 1 && !trials.can_spend(seconds_to_confirm(trials, count))) --count;
  for (const Candidate& candidate : std::span(finalists).subspan(count)) {
    diagnosis.notes.push_back(
        {"unconfirmed",
         fmt::format("{} also looked {}, but was not timed again to be sure.",
                     flags_text(candidate.changes), times_as_fast(candidate.ratios.mean()))});
  }
  finalists.resize(count);

  confirm(trials, given, finalists, kMostRemedyRounds);
  std::ranges::sort(finalists, {}, rank);
  for (const Candidate& candidate : finalists) {
    const bool narrows = has_change(candidate.changes, "precision");
    const std::string agreeing = agreements_text(candidate.stats, /*are_enough=*/true);
    const std::string disagreeing = agreements_text(candidate.stats, /*are_enough=*/false);
    if (narrows && !disagreeing.empty()) {
      diagnosis.notes.push_back(
          {"disagrees", fmt::format("{} agrees too little with 16 bits: {}.",
                                    flags_text(candidate.changes), disagreeing)});
    } else if (is_proven(candidate, kLeastRemedyGain)) {
      Remedy& remedy = diagnosis.remedies.emplace_back(remedy_of(candidate));
      remedy.gain = candidate.ratios.gain();
      if (narrows && !agreeing.empty()) remedy.caveat += " from 16 bits, with " + agreeing;
    } else if (!candidate.failed && candidate.ratios.mean() >= kLeastRemedyGain) {
      diagnosis.notes.push_back(
          {"within_noise",
           fmt::format(
               "{} may help: it ran {}, but that is within noise. A larger --budget would tell.",
               flags_text(candidate.changes), gain_text(candidate.ratios.gain()))});
    }
  }
}

/// The first failure of each remedy, such as int8's that agrees too little.
void note_failed(const std::vector<Remedy>& proposed, Diagnosis& diagnosis) {
  for (const Remedy& remedy : proposed) {
    const auto failed = std::ranges::find_if(diagnosis.trials, [&](const Trial& trial) {
      return trial.changes == remedy.changes && !trial.failure.empty();
    });
    if (failed == diagnosis.trials.end()) continue;
    diagnosis.notes.push_back(
        {"failed_trial",
         fmt::format("{} failed: {}.", flags_text(remedy.changes), failed->failure)});
  }
}

void note_untried(const std::vector<Remedy>& proposed, Diagnosis& diagnosis) {
  std::vector<std::string> untried;
  for (const Remedy& remedy : proposed) {
    if (std::ranges::count(diagnosis.trials, remedy.changes, &Trial::changes) > 0) continue;
    untried.push_back(flags_text(remedy.changes));
  }
  if (untried.empty()) return;
  diagnosis.notes.push_back(
      {"untried", fmt::format("The budget left no time to try {}.", fmt::join(untried, "; "))});
}

}  // namespace

Diagnosis diagnose(TrialRunner& runner, double budget) {
  const JobFacts& facts = runner.facts();
  Trials trials(runner, budget, kDoctorTrialShare * budget);
  const Examination seen = examine(trials);
  Diagnosis diagnosis = figures_of(seen, trials.cpu());
  const Verdict verdict = find_bottleneck(diagnosis);
  diagnosis.bottleneck = verdict.bottleneck;
  diagnosis.stage = verdict.stage;
  diagnosis.conclusive = !verdict.level_with;
  const Outcome& model = median_outcome(seen.model);
  if (const std::optional<double> work = model.measurement.multiply_adds) {
    const double per_row = *work / (model.trial.seconds * model.trial.rows_per_second);
    diagnosis.model_multiply_adds = per_row * diagnosis.model_rate;
    diagnosis.peak_multiply_adds = runner.measure_peak();
  }
  diagnosis.input = facts.input;
  diagnosis.projected_seconds = facts.input.rows / diagnosis.job_rate;
  diagnosis.load_seconds = facts.load_seconds;
  diagnosis.notes = take_notes(facts, diagnosis);
  if (const auto note = trials.note_on_batches())
    diagnosis.notes.insert(diagnosis.notes.begin(), *note);

  const Metrics& without_model = median_outcome(seen.trivial).measurement.stats.metrics;
  const std::vector<Remedy> proposed =
      propose_remedies(facts, verdict, without_model, kSetupShare * budget);
  try_remedies(trials, proposed, diagnosis);
  diagnosis.trials = trials.record();
  note_failed(proposed, diagnosis);
  note_untried(proposed, diagnosis);
  diagnosis.summary = diagnosis_summary(diagnosis);
  diagnosis.seconds = runner.seconds();
  return diagnosis;
}

}  // namespace stoker::tuning
