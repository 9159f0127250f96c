#include "stoker/cli/trial_commands.h"

#include <cstdio>
#include <ctime>
#include <functional>

#include "stoker/cli/findings_text.h"
#include "stoker/cli/signal_guard.h"
#include "stoker/cli/spark_log_text.h"
#include "stoker/report/report.h"
#include "stoker/tuning/findings_json.h"

namespace stoker::cli {
namespace {

/// Prints the text that `measure` gives.
void print_findings(const JobOptions& options, const Hooks& hooks, Console& console,
                    const std::function<std::string(const JobContext&)>& measure) {
  Cancellation cancellation;
  const SignalGuard signals(cancellation, [&] { console.error("interrupted"); });
  const Notify notify = [&](std::string_view line) {
    if (!options.quiet) console.line(line);
  };
  if (!options.quiet && console.is_terminal()) console.status("measuring...");
  const std::string text =
      measure({.hooks = hooks, .cancellation = cancellation, .notify = notify});
  console.clear_status();
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

/// Starting keeps one core busy, so the processor time so far is about the time that it took.
tuning::TrialOptions with_start_time(tuning::TrialOptions trials) {
  trials.start_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return trials;
}

}  // namespace

void doctor_command(const JobOptions& options, const tuning::TrialOptions& trials,
                    const Hooks& hooks, Console& console) {
  print_findings(options, hooks, console, [&](const JobContext& context) {
    if (trials.spark_event_log) {
      const cluster::LogDiagnosis log =
          cluster::diagnose_log(*trials.spark_event_log, context.cancellation);
      return trials.json ? cluster::log_diagnosis_json(log) : log_diagnosis_text(log);
    }
    const tuning::Diagnosis diagnosis =
        tuning::diagnose_job(options, with_start_time(trials), context);
    report::write_report(options, diagnosis);
    return trials.json ? tuning::diagnosis_json(diagnosis) : diagnosis_text(diagnosis);
  });
}

void tune_command(const JobOptions& options, const tuning::TrialOptions& trials, const Hooks& hooks,
                  Console& console) {
  print_findings(options, hooks, console, [&](const JobContext& context) {
    const tuning::Tuning tuning = tuning::tune_job(options, with_start_time(trials), context);
    report::write_report(options, tuning);
    return trials.json ? tuning::tuning_json(tuning) : tuning_text(tuning);
  });
}

}  // namespace stoker::cli
