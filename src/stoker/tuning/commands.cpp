#include "stoker/tuning/commands.h"

#include <algorithm>
#include <vector>

#include "stoker/job/telemetry/trace.h"
#include "stoker/options/config_file.h"
#include "stoker/options/option_builders.h"
#include "stoker/tuning/analysis/doctor.h"
#include "stoker/tuning/analysis/tuner.h"
#include "stoker/tuning/profiling/job_trial_runner.h"

namespace stoker::tuning {
namespace {

constexpr double kDoctorBudget = 20;
constexpr double kTuningBudget = 60;

/// Of the budget.
constexpr double kSamplingShare = 0.1;

/// Enough to read a small input whole, whatever the budget.
constexpr double kLeastSamplingSeconds = 0.25;

std::vector<OptionOf<TrialOptions>> trial_options(const char* default_budget) {
  using option_builders::single;
  return {
      single("budget", &TrialOptions::budget, values::seconds(),
             "About the most time to spend measuring, once the model is loaded.", default_budget),
      single("json", &TrialOptions::json, values::boolean(), "Print one JSON object.")};
}

std::unique_ptr<TrialRunner> open_runner(JobOptions options, const JobContext& context,
                                         double budget) {
  if (options.stats) context.notify("--stats is written only by run; --json has these figures");
  options.stats.reset();
  return open_trial_runner(options, context,
                           std::max(kSamplingShare * budget, kLeastSamplingSeconds));
}

/// What both commands end with. The trace is of the trial that the report charts.
void finish(const JobOptions& options, const TrialOptions& trials, Findings& findings) {
  findings.load_seconds += trials.start_seconds;
  if (options.trace) write_side_file({"--trace", *options.trace}, trace_json(findings.job));
}

}  // namespace

std::span<const OptionGroupOf<TrialOptions>> doctor_option_groups() {
  static const std::vector<OptionGroupOf<TrialOptions>> groups = {
      {"Measuring", trial_options("20s")},
      {"Spark",
       {option_builders::single(
           "spark_event_log", &TrialOptions::spark_event_log, values::path("PATH"),
           "Instead of measuring, judge any Spark job by its event log: a file, or the folder of "
           "a rolling one.")}}};
  return groups;
}

std::span<const OptionGroupOf<TrialOptions>> tune_option_groups() {
  static const std::vector<OptionGroupOf<TrialOptions>> groups = [] {
    std::vector<OptionOf<TrialOptions>> flags = trial_options("60s");
    flags.push_back(option_builders::single(
        "save", &TrialOptions::save, values::path("FILE"),
        "Write the settings given, with those found, as a TOML file for --config."));
    return std::vector<OptionGroupOf<TrialOptions>>{{"Measuring", flags}};
  }();
  return groups;
}

Diagnosis diagnose_job(const JobOptions& options, const TrialOptions& trials,
                       const JobContext& context) {
  const double budget = trials.budget.value_or(kDoctorBudget);
  Diagnosis diagnosis = diagnose(*open_runner(options, context, budget), budget);
  finish(options, trials, diagnosis);
  return diagnosis;
}

Tuning tune_job(const JobOptions& options, const TrialOptions& trials, JobContext context) {
  if (trials.save) {
    context.side_files.push_back({"--save", *trials.save});
    config_text(options);  // What cannot be saved is refused now, and not after the search.
  }
  const double budget = trials.budget.value_or(kTuningBudget);
  Tuning tuning = tune(*open_runner(options, context, budget), budget);
  if (trials.save) {
    write_side_file({"--save", *trials.save}, config_text(changed(options, tuning.changes)));
  }
  finish(options, trials, tuning);
  return tuning;
}

}  // namespace stoker::tuning
