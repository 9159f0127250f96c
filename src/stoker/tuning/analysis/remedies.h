#pragma once

#include <string_view>
#include <vector>

#include "stoker/tuning/analysis/verdict.h"
#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

/// Changes that may lift this verdict, the likeliest first, and with no gain yet: trials decide.
/// `metrics` are those of a trial that shows the verdict's stage at work. Changes that need the
/// input opened again are left out if that takes more than `most_setup_seconds`.
std::vector<Remedy> propose_remedies(const JobFacts& facts, const Verdict& verdict,
                                     const Metrics& metrics, double most_setup_seconds);

/// What to do if that stage limits a cluster's tasks and leaves their GPUs idle. It names Python's
/// keywords, and no trial has tested it.
std::string_view task_remedy(Stage stage);

/// Whether the stage spends more time waiting for storage than computing.
bool waits_for_storage(const Metrics& metrics, Stage stage);

}  // namespace stoker::tuning
