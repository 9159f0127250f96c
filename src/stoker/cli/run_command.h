#pragma once

#include "stoker/cli/console.h"
#include "stoker/options/options.h"
#include "stoker/predictor/hooks.h"

namespace stoker::cli {

/// `stoker run`: runs the job and reports on it. An interruption is thrown as an Error that says
/// what became of the output.
void run_command(const JobOptions& options, const Hooks& hooks, Console& console);

}  // namespace stoker::cli
