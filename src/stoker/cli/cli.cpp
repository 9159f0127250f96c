#include "stoker/cli/cli.h"

#include <cstdio>
#include <new>

#include "stoker/backend/external/function.h"
#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/cli/arguments.h"
#include "stoker/cli/console.h"
#include "stoker/cli/devices_command.h"
#include "stoker/cli/plan_command.h"
#include "stoker/cli/run_command.h"
#include "stoker/cli/trial_commands.h"

namespace stoker::cli {

int main(const std::vector<std::string>& arguments, const Hooks& hooks) {
  Console console;
  try {
    const Request request = parse_arguments(arguments);
    switch (request.command) {
      case Request::Command::kPrint:
        std::fputs(request.text.c_str(), stdout);
        std::fflush(stdout);
        break;
      case Request::Command::kDevices:
        devices_command(request.json);
        break;
      case Request::Command::kDoctor:
        doctor_command(request.settings, request.trials, hooks, console);
        break;
      case Request::Command::kTune:
        tune_command(request.settings, request.trials, hooks, console);
        break;
      case Request::Command::kPlan:
        plan_command(request.plan, hooks, console);
        break;
      case Request::Command::kRun:
        run_command(request.settings, hooks, console);
        break;
    }
    return 0;
  } catch (const UsageError& error) {
    console.error(error.what());
    return 2;
  } catch (const FunctionFailure& failure) {
    for (const std::string& line : split(failure.traceback(), '\n')) console.line(line);
    console.error("the model's own code failed; --max-errors carries on past rows that cause that");
  } catch (const std::bad_alloc&) {
    console.error("out of memory; lower --memory-limit, --lanes or --batch-tokens");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return 1;
}

}  // namespace stoker::cli
