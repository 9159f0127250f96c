#pragma once

// `stoker doctor` and `stoker tune`, on a real job.

#include <optional>
#include <span>
#include <string>

#include "stoker/job/job.h"
#include "stoker/options/option.h"
#include "stoker/tuning/findings.h"

namespace stoker::tuning {

/// The flags that the two commands have beside those of `stoker run`.
struct TrialOptions {
  std::optional<double> budget;
  std::optional<std::string> save;
  std::optional<std::string> spark_event_log;
  bool json = false;

  /// Not a flag: what the command took to start, which `stoker run` will take too.
  double start_seconds = 0;
};

std::span<const OptionGroupOf<TrialOptions>> doctor_option_groups();
std::span<const OptionGroupOf<TrialOptions>> tune_option_groups();

/// These throw what `run_job` would. Neither touches `--output`, which may be empty. They write
/// `--trace`, and leave `--report` to the caller.
Diagnosis diagnose_job(const JobOptions& options, const TrialOptions& trials,
                       const JobContext& context);

/// Also writes `--save`.
Tuning tune_job(const JobOptions& options, const TrialOptions& trials, JobContext context);

}  // namespace stoker::tuning
