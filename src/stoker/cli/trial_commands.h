#pragma once

#include "stoker/cli/console.h"
#include "stoker/tuning/commands.h"

namespace stoker::cli {

void doctor_command(const JobOptions& options, const tuning::TrialOptions& trials,
                    const Hooks& hooks, Console& console);
void tune_command(const JobOptions& options, const tuning::TrialOptions& trials, const Hooks& hooks,
                  Console& console);

}  // namespace stoker::cli
