#include "stoker/cli/cli.h"

#include <cstdio>
#include <ctime>
#include <new>

#include "stoker/backend/external/function.h"
#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/cli/arguments.h"
#include "stoker/cli/console.h"
#include "stoker/cli/devices_text.h"
#include "stoker/cli/findings_text.h"
#include "stoker/cli/plan_text.h"
#include "stoker/cli/run_command.h"
#include "stoker/cli/signal_guard.h"
#include "stoker/cli/spark_log_text.h"
#include "stoker/cli/status_text.h"
#include "stoker/report/report.h"
#include "stoker/tuning/findings_json.h"

namespace stoker::cli {
namespace {

using Command = Request::Command;

void print_output(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

/// Starting keeps one core busy, so the processor time so far is about the time that it took.
tuning::TrialOptions with_start_time(tuning::TrialOptions trials) {
  trials.start_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return trials;
}

std::string doctor_output(const Request& request, const JobContext& context) {
  if (const auto& path = request.trials.spark_event_log) {
    const cluster::LogDiagnosis log = cluster::diagnose_log(*path, context.cancellation);
    return request.trials.json ? cluster::log_diagnosis_json(log) : log_diagnosis_text(log);
  }
  const tuning::Diagnosis diagnosis =
      tuning::diagnose_job(request.options, with_start_time(request.trials), context);
  report::write_report(request.options, diagnosis);
  return request.trials.json ? tuning::diagnosis_json(diagnosis) : diagnosis_text(diagnosis);
}

std::string tune_output(const Request& request, const JobContext& context) {
  const tuning::Tuning tuning =
      tuning::tune_job(request.options, with_start_time(request.trials), context);
  report::write_report(request.options, tuning);
  return request.trials.json ? tuning::tuning_json(tuning) : tuning_text(tuning);
}

std::string plan_output(const Request& request, const JobContext& context) {
  const cluster::Plan plan = cluster::make_plan(cluster::gather_request(request.plan, context));
  if (omits_notes(request.plan.format)) {
    for (const std::string& note : plan.notes) context.notify(note);
  }
  return plan_text(plan, request.plan.format);
}

std::string status_output(const Request& request, const JobContext& context) {
  const OutputStatus status = output_status(request.options, context);
  return request.json ? status_json(status) : status_text(status);
}

void execute(const Request& request, const Hooks& hooks, Console& console) {
  const auto print_interruptibly = [&](const auto& output_of) {
    Cancellation cancellation;
    const SignalGuard signals(cancellation, [&] { console.error("interrupted"); });
    const Notify notify = [&](std::string_view line) {
      if (!request.options.quiet) console.line(line);
    };
    const bool shows_status = request.command != Command::kPlan && !request.options.quiet;
    if (shows_status && console.is_terminal()) {
      console.status(request.command == Command::kStatus ? "reading..." : "measuring...");
    }
    const std::string text = output_of(request, JobContext{hooks, cancellation, notify});
    console.clear_status();
    print_output(text);
  };
  switch (request.command) {
    case Command::kPrint:
      return print_output(request.text);
    case Command::kDevices:
      return print_output(request.json ? devices_json(list_devices())
                                       : devices_text(list_devices()));
    case Command::kStatus:
      return print_interruptibly(status_output);
    case Command::kDoctor:
      return print_interruptibly(doctor_output);
    case Command::kTune:
      return print_interruptibly(tune_output);
    case Command::kPlan:
      return print_interruptibly(plan_output);
    case Command::kRun:
      return run_command(request.options, hooks, console);
  }
}

}  // namespace

int main(const std::vector<std::string>& arguments, const Hooks& hooks) {
  Console console;
  try {
    execute(parse_arguments(arguments), hooks, console);
    return 0;
  } catch (const UsageError& error) {
    console.error(error.what());
    return 2;
  } catch (const FunctionFailure& failure) {
    for (const std::string& line : split(failure.traceback(), '\n')) console.line(line);
    console.error(fmt::format(
        "{}'s own code failed; --max-errors carries on past rows that cause that",
        failure.model().empty() ? "the model" : fmt::format("model {}", failure.model())));
  } catch (const std::bad_alloc&) {
    console.error("out of memory; lower --memory-limit, --lanes or --batch-tokens");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return 1;
}

}  // namespace stoker::cli
