#pragma once

#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

/// Searches the tunable options, from the settings given, for about `budget` seconds. It moves to
/// the best of a few steps until none helps, and then compares where it ended with where it began.
Tuning tune(TrialRunner& runner, double budget);

}  // namespace stoker::tuning
