#include "stoker/tuning/analysis/summaries.h"

#include <algorithm>

#include <fmt/core.h>

#include "stoker/base/number_text.h"
#include "stoker/tuning/analysis/remedies.h"
#include "stoker/tuning/analysis/verdict.h"

namespace stoker::tuning {
namespace {

std::string verdict_sentences(const Diagnosis& diagnosis) {
  const Verdict verdict = find_bottleneck(diagnosis);
  const Metrics& metrics = diagnosis.job.metrics;
  const PerStage<double> shares = metrics.limiting_shares();
  const std::string halves = fmt::format("model alone does {} {}s/s, and the job without it {}",
                                         precise_rate(diagnosis.model_rate), diagnosis.input.noun(),
                                         precise_rate(diagnosis.trivial_rate));
  if (verdict.level_with) {
    const bool is_of_sides =
        verdict.bottleneck != Bottleneck::kModel && verdict.level_with != Bottleneck::kModel;
    const std::string figures =
        is_of_sides ? fmt::format("they answer for {} and {} of its time",
                                  percent_text(side_share(shares, verdict.bottleneck)),
                                  percent_text(side_share(shares, *verdict.level_with)))
                    : "the " + halves;
    return fmt::format(
        "The {} and the {} are within noise of each other, so either may limit this job: {}. These "
        "trials can tell two figures apart only if one is over {:.2f} times the other.",
        name_of(verdict.bottleneck), name_of(*verdict.level_with), figures, diagnosis.noise_factor);
  }
  if (verdict.bottleneck == Bottleneck::kModel) {
    return fmt::format("The model limits this job: the {}.", halves);
  }
  const bool is_stalled = diagnosis.trivial_rate >= diagnosis.model_rate;
  return fmt::format(
      "The {} limits this job, in the {} stage, which answers for {} of its time{}. The {}{}.",
      name_of(verdict.bottleneck), name_of(verdict.stage), percent_text(shares[verdict.stage]),
      waits_for_storage(metrics, verdict.stage) ? " and mostly waits for storage" : "", halves,
      is_stalled ? fmt::format(", but together they do only {}", precise_rate(diagnosis.job_rate))
                 : "");
}

std::string busy_sentence(const CpuUse& cpu) {
  return cpu.is_busy() ? "The machine was busy, so what follows holds only for that load. " : "";
}

}  // namespace

bool has_tried_changes(const std::vector<Trial>& trials) {
  return std::ranges::any_of(trials, [](const Trial& trial) { return !trial.changes.empty(); });
}

std::string precise_rate(double rate) {
  return rate < 99.95 ? fmt::format("{:#.3g}", rate) : with_commas(rate);
}

std::string gain_text(const Gain& gain) {
  if (gain.rounds < 2) return times_as_fast(gain.factor) + " (in one round)";
  return fmt::format("{} ({:.2f} to {:.2f} over {} rounds)", times_as_fast(gain.factor), gain.least,
                     gain.most, gain.rounds);
}

std::string diagnosis_summary(const Diagnosis& diagnosis) {
  const bool found_none = diagnosis.remedies.empty() && has_tried_changes(diagnosis.trials);
  return busy_sentence(diagnosis.cpu) + verdict_sentences(diagnosis) +
         (found_none ? " No flag was found to help beyond noise." : "");
}

std::string tuning_summary(const Tuning& tuning, const Changes& found, const Gain& repeated) {
  if (!has_tried_changes(tuning.trials)) {
    return "The budget was too short to compare any settings; raise --budget.";
  }
  const std::string busy = busy_sentence(tuning.cpu);
  if (!tuning.changes.empty()) {
    return fmt::format(
        "{}The tuned settings run {} as those given ({:.2f} to {:.2f} over {} rounds).", busy,
        times_as_fast(tuning.gain.factor), tuning.gain.least, tuning.gain.most, tuning.gain.rounds);
  }
  if (found.empty() || repeated.rounds == 0) {
    return busy + "No settings that were tried are faster than those given, beyond noise.";
  }
  return fmt::format(
      "{}{} looked faster, but when timed again it ran {}. That does not prove a gain, so keep the "
      "settings given.",
      busy, flags_text(found), gain_text(repeated));
}

}  // namespace stoker::tuning
