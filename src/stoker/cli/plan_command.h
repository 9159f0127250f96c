#pragma once

#include "stoker/cli/console.h"
#include "stoker/cluster/plan/plan_settings.h"
#include "stoker/job/hooks.h"

namespace stoker::cli {

/// `stoker plan`: prints the plan to standard output.
void plan_command(const advice::PlanSettings& settings, const Hooks& hooks, Console& console);

}  // namespace stoker::cli
