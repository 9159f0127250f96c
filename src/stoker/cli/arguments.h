#pragma once

#include <string>
#include <vector>

#include "stoker/cluster/plan/plan_options.h"
#include "stoker/options/options.h"
#include "stoker/tuning/commands.h"

namespace stoker::cli {

/// What a command line asks for.
struct Request {
  enum class Command { kPrint, kRun, kStatus, kDoctor, kTune, kPlan, kDevices };

  Command command = Command::kPrint;
  std::string text = {};    ///< For kPrint: the help or the version.
  JobOptions options = {};  ///< From `--config`, and then from the flags.
  tuning::TrialOptions trials = {};
  cluster::PlanOptions plan = {};
  bool json = false;
};

/// Throws UsageError.
Request parse_arguments(const std::vector<std::string>& arguments);

}  // namespace stoker::cli
