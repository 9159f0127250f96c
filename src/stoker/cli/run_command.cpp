#include "stoker/cli/run_command.h"

#include <algorithm>
#include <atomic>

#include <poll.h>
#include <unistd.h>

#include "stoker/cli/run_text.h"
#include "stoker/cli/signal_guard.h"
#include "stoker/job/job.h"
#include "stoker/job/output/output_path.h"
#include "stoker/report/report.h"

namespace stoker::cli {
namespace {

/// Without a terminal, lines of progress come this far apart at first, and up to a minute apart as
/// the job goes on.
constexpr double kLeastLineSeconds = 5;
constexpr double kMostLineSeconds = 60;

/// Whether the results go to a pipe whose reader has left, as `head` does once it has its lines.
bool reader_has_left(const JobOptions& options) {
  pollfd output{.fd = STDOUT_FILENO, .events = 0, .revents = 0};
  return options.output == kStandardStream && poll(&output, 1, 0) > 0 &&
         (output.revents & (POLLERR | POLLHUP)) != 0;
}

enum class JobPhase { kLoading, kRunning, kCompleting };

std::string interruption_message(const JobOptions& options, JobPhase phase) {
  if (phase == JobPhase::kLoading) return "interrupted before any row was written";
  if (phase == JobPhase::kCompleting) {
    return "interrupted after the last row; the output may or may not have been completed";
  }
  if (options.output == kStandardStream) return "interrupted; the output is incomplete";
  if (single_file_format(options.output)) {
    return fmt::format("interrupted; {} was not written", options.output);
  }
  const bool resumable = std::ranges::count(options.input, kStandardStream) == 0;
  if (!resumable) return fmt::format("interrupted; {} is incomplete", options.output);
  return fmt::format("interrupted; {} is incomplete, and the same command{} carries on from there",
                     options.output, options.overwrite ? " without --overwrite" : "");
}

}  // namespace

void run_command(const JobOptions& options, const Hooks& hooks, Console& console) {
  Cancellation cancellation;
  std::atomic<JobPhase> phase = JobPhase::kLoading;
  const SignalGuard signals(cancellation,
                            [&] { console.error(interruption_message(options, phase)); });

  const Notify say = [&](std::string_view line) {
    if (!options.quiet) console.line(line);
  };
  double next_line_seconds = kLeastLineSeconds;
  JobObserver observer;
  observer.on_start = [&](const JobStats& stats) {
    phase = JobPhase::kRunning;
    for (const ModelSettings& model : stats.settings.models) say(opening_line(model));
  };
  observer.on_progress = [&](const JobStats& stats) {
    if (reader_has_left(options)) throw OutputError("broken pipe");
    if (options.quiet) return;
    if (console.is_terminal()) {
      // Results on the same terminal are progress enough, and would land in the middle of the bar.
      if (options.output == kStandardStream && isatty(STDOUT_FILENO)) return;
      console.status(progress_bar(stats, Console::columns()));
    } else if (stats.run_seconds >= next_line_seconds) {
      console.line(progress_line(stats));
      next_line_seconds = stats.run_seconds +
                          std::clamp(stats.run_seconds / 10, kLeastLineSeconds, kMostLineSeconds);
    }
  };
  observer.on_completing = [&] { phase = JobPhase::kCompleting; };

  try {
    const JobStats stats = run_job(options, {hooks, cancellation, say}, observer);
    for (const std::string& line : summary_lines(stats)) say(line);
    for (const std::string& line : warning_lines(stats)) console.line(line);
    report::write_report(options, stats);
  } catch (const Cancelled&) {
    throw Error("{}", interruption_message(options, phase));
  } catch (const OutputError&) {
    // Ctrl-C ends the reader of a pipe too, and that may be noticed first.
    if (cancellation.requested()) throw Error("{}", interruption_message(options, phase));
    if (!reader_has_left(options)) throw;
    console.clear_status();
  }
}

}  // namespace stoker::cli
