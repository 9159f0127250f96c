#pragma once

#include "stoker/cli/console.h"
#include "stoker/cli/doctor_and_tune.h"

namespace stoker::cli {

void doctor_command(const JobOptions& settings, const advice::TrialOptions& trials,
                    const Hooks& hooks, Console& console);
void tune_command(const JobOptions& settings, const advice::TrialOptions& trials,
                  const Hooks& hooks, Console& console);

}  // namespace stoker::cli
