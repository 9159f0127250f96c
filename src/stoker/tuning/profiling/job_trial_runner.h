#pragma once

#include <memory>

#include "stoker/job/job.h"
#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

/// Opens the job that `options` describe as `run_job` would, though it need have no output, and
/// samples its input for `sampling_seconds` at most. Nothing is written that anyone could see.
/// Throws what `run_job` would, and UsageError for an input that can be read only once.
std::unique_ptr<TrialRunner> open_trial_runner(const JobOptions& options, const JobContext& context,
                                               double sampling_seconds);

}  // namespace stoker::tuning
