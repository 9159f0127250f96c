#pragma once

#include "stoker/cli/doctor_and_tune.h"
#include "stoker/cli/console.h"

namespace stoker::cli {

void doctor_command(const Settings& settings, const advice::TrialSettings& trials,
                    const Hooks& hooks, Console& console);
void tune_command(const Settings& settings, const advice::TrialSettings& trials, const Hooks& hooks,
                  Console& console);

}  // namespace stoker::cli
