#include "stoker/cli/plan_command.h"

#include <cstdio>

#include "stoker/cli/plan_text.h"
#include "stoker/cli/signal_guard.h"

namespace stoker::cli {

void plan_command(const cluster::PlanOptions& options, const Hooks& hooks, Console& console) {
  Cancellation cancellation;
  const SignalGuard signals(cancellation, [&] { console.error("interrupted"); });
  const Notify notify = [&](std::string_view line) { console.line(line); };
  const cluster::Plan plan =
      cluster::make_plan(cluster::gather_request(options, hooks, notify, cancellation));

  const std::string text = plan_text(plan, options.format);
  if (omits_notes(options.format)) {
    for (const std::string& note : plan.notes) notify(note);
  }
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace stoker::cli
