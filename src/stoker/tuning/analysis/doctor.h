#pragma once

#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

/// Finds what limits the job, and tries the changes that may lift it, in about `budget` seconds.
Diagnosis diagnose(TrialRunner& runner, double budget);

}  // namespace stoker::tuning
