#include "stoker/cli/doctor_and_tune.h"

#include <algorithm>
#include <vector>

#include "stoker/job/telemetry/trace.h"
#include "stoker/options/option_builders.h"
#include "stoker/report/report.h"
#include "stoker/tuning/config_text.h"
#include "stoker/tuning/judging/doctor.h"
#include "stoker/tuning/judging/tuner.h"
#include "stoker/tuning/measuring/job_bed.h"

namespace stoker::advice {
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

std::unique_ptr<TestBed> open_bed(JobOptions settings, const JobMeans& means, double budget) {
  if (settings.stats) means.notify("--stats is written only by run; --json has these figures");
  settings.stats.reset();
  return open_job_bed(settings, means, std::max(kSamplingShare * budget, kLeastSamplingSeconds));
}

/// The trace is of the trial that the report charts.
template <class Findings>
void write_report_and_trace(const JobOptions& settings, const Findings& findings) {
  write_report(settings, findings);
  if (!settings.trace) return;
  write_side_file({"--trace", *settings.trace},
                  trace_json(*findings.job.recording, findings.job.backend.lanes));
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
    std::vector<OptionOf<TrialOptions>> options = trial_options("60s");
    options.push_back(option_builders::single(
        "save", &TrialOptions::save, values::path("FILE"),
        "Write the settings given, with those found, as a TOML file for --config."));
    return std::vector<OptionGroupOf<TrialOptions>>{{"Measuring", options}};
  }();
  return groups;
}

Diagnosis diagnose_job(const JobOptions& settings, const TrialOptions& trials,
                       const JobMeans& means) {
  const double budget = trials.budget.value_or(kDoctorBudget);
  Diagnosis diagnosis = diagnose(*open_bed(settings, means, budget), budget);
  diagnosis.load_seconds += trials.start_seconds;
  write_report_and_trace(settings, diagnosis);
  return diagnosis;
}

Tuning tune_job(const JobOptions& settings, const TrialOptions& trials, JobMeans means) {
  if (trials.save) {
    means.side_files.push_back({"--save", *trials.save});
    config_text(settings);  // What cannot be saved is refused now, and not after the search.
  }
  const double budget = trials.budget.value_or(kTuningBudget);
  Tuning tuning = tune(*open_bed(settings, means, budget), budget);
  tuning.load_seconds += trials.start_seconds;
  if (trials.save) {
    write_side_file({"--save", *trials.save}, config_text(changed(settings, tuning.changes)));
  }
  write_report_and_trace(settings, tuning);
  return tuning;
}

}  // namespace stoker::advice
