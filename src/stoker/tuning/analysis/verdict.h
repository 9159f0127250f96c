#pragma once

#include <optional>

#include "stoker/tuning/findings.h"

namespace stoker::tuning {

struct Verdict {
  Bottleneck bottleneck = Bottleneck::kModel;
  Stage stage = Stage::kModel;
  std::optional<Bottleneck> level_with = {};  ///< Another that noise does not tell it from.
};

/// The share of the time that the stages of one side answer for.
double side_share(const PerStage<double>& shares, Bottleneck side);

/// From the diagnosis's three rates, its noise factor and its job's stages, and nothing else. The
/// model limits a job if it is slower alone than the job is without it. Otherwise, or if the job
/// mostly waits, the side that takes more of the time does.
Verdict find_bottleneck(const Diagnosis& figures);

}  // namespace stoker::tuning
