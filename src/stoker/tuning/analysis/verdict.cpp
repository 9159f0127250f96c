#include "stoker/tuning/analysis/verdict.h"

#include <algorithm>

namespace stoker::tuning {
namespace {

/// A job this much slower than both its halves, and mostly waiting, is failing to overlap them.
constexpr double kStalledShare = 1.0 / 3;

/// Whether the input or the output takes more of the time.
Verdict slower_side(const PerStage<double>& shares, double margin) {
  const double input = side_share(shares, Bottleneck::kInput);
  const double output = side_share(shares, Bottleneck::kOutput);
  const auto share_of = [&](Stage stage) { return shares[stage]; };
  Verdict verdict{.bottleneck = input >= output ? Bottleneck::kInput : Bottleneck::kOutput,
                  .stage = input >= output
                               ? std::ranges::max(Stage::kRead, Stage::kPrepare, {}, share_of)
                               : std::ranges::max(Stage::kWrite, Stage::kFinish, {}, share_of)};
  if (std::max(input, output) <= margin * std::min(input, output)) {
    verdict.level_with = input >= output ? Bottleneck::kOutput : Bottleneck::kInput;
  }
  return verdict;
}

/// Between the model and the side that `sides` names, by the time that each takes.
Verdict weigh_against_model(Verdict sides, double side, double model, double margin) {
  const bool is_clear = std::max(model, side) > margin * std::min(model, side);
  if (model >= side)
    return {.level_with = is_clear ? std::nullopt : std::optional(sides.bottleneck)};
  if (!is_clear) sides.level_with = Bottleneck::kModel;
  return sides;
}

}  // namespace

double side_share(const PerStage<double>& shares, Bottleneck side) {
  if (side == Bottleneck::kInput) return shares[Stage::kRead] + shares[Stage::kPrepare];
  if (side == Bottleneck::kModel) return shares[Stage::kPack] + shares[Stage::kModel];
  return shares[Stage::kFinish] + shares[Stage::kWrite];
}

Verdict find_bottleneck(const Diagnosis& figures) {
  const PerStage<double> shares = figures.job.metrics.limiting_shares();
  const Verdict sides = slower_side(shares, figures.noise_factor);
  const bool is_stalled =
      side_share(shares, Bottleneck::kModel) < kStalledShare &&
      figures.job_rate < std::min(kStalledShare, 1 / figures.noise_factor) * figures.model_rate;
  if (is_stalled) return sides;
  return weigh_against_model(sides, 1 / figures.trivial_rate, 1 / figures.model_rate,
                             figures.noise_factor);
}

}  // namespace stoker::tuning
