#pragma once

#include "stoker/cli/console.h"
#include "stoker/cluster/plan/plan_options.h"
#include "stoker/predictor/hooks.h"

namespace stoker::cli {

/// `stoker plan`: prints the plan to standard output.
void plan_command(const cluster::PlanOptions& options, const Hooks& hooks, Console& console);

}  // namespace stoker::cli
