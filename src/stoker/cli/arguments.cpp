// The only file that includes CLI11, which is slow to compile.

#include "stoker/cli/arguments.h"

#include <algorithm>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/cli/help.h"
#include "stoker/job/status/status.h"
#include "stoker/options/config_file.h"
#include "stoker/options/labels_file.h"
#include "stoker/options/option.h"

namespace stoker::cli {
namespace {

template <class Target>
using Groups = std::span<const OptionGroupOf<Target>>;

template <class Target>
void add_flags(CLI::App& command, Groups<Target> groups) {
  for (const auto& group : groups) {
    for (const OptionText& option : group.options) {
      const std::string name = option.flag().substr(2);
      const std::string on_and_off =
          fmt::format("--{},!--{}", name, name.starts_with("no-") ? name.substr(3) : "no-" + name);
      CLI::Option* flag = option.form == Option::Form::kSwitch ? command.add_flag(on_and_off)
                                                               : command.add_option(option.flag());
      flag->take_all();
      // With no bound on the count, CLI11 would take the glob [ab]*[cd] for a list.
      if (option.form == Option::Form::kList) flag->expected(1, 1 << 20);
    }
  }
}

/// The arguments as CLI11 takes them, last first. Left alone, it would take the next flag for the
/// value of a flag that has none, or that has an empty one after its "=".
std::vector<std::string> parser_input(const CLI::App& command,
                                      const std::vector<std::string>& arguments) {
  const auto flag_named = [&](const std::string& name) {
    return name.starts_with("--") ? command.get_option_no_throw(name) : nullptr;
  };
  const auto takes_value = [&](const std::string& name) {
    return flag_named(name) && flag_named(name)->get_expected_min() > 0;
  };
  std::vector<std::string> input;
  for (const std::string& argument : arguments) {
    const std::string name = argument.substr(0, argument.find('='));
    if (!input.empty() && takes_value(input.back()) && flag_named(name)) {
      throw UsageError("{} needs a value", input.back());
    }
    if (takes_value(name) && argument == name + '=') {
      input.insert(input.end(), {name, ""});
    } else {
      input.push_back(argument);
    }
  }
  std::ranges::reverse(input);
  return input;
}

/// Of two different values, one would go unused without the user knowing.
const std::string& only_value(std::string_view flag, const std::vector<std::string>& given) {
  const auto pair = std::ranges::adjacent_find(given, std::not_equal_to());
  if (pair == given.end()) return given.front();
  throw UsageError("{} takes one value, but is given both '{}' and '{}'", flag, pair[0], pair[1]);
}

/// A repeated flag adds to a list. Of a switch and its opposite, or of two sizes, the later counts.
std::vector<std::string> values_of(const OptionText& option,
                                   const std::vector<std::string>& given) {
  if (option.form == Option::Form::kList || option.form == Option::Form::kRepeated) return given;
  if (option.form == Option::Form::kSwitch || option.effect == Option::Effect::kSpeed) {
    return {given.back()};
  }
  if (option.form == Option::Form::kValue) return {only_value(option.flag(), given)};
  std::vector<std::string> items;
  for (const std::string& list : given) {
    if (!list.empty()) std::ranges::move(split(list, ','), std::back_inserter(items));
  }
  return items;
}

template <class Target>
void apply_flags(const CLI::App& command, Groups<Target> groups, Target& options) {
  for (const auto& group : groups) {
    for (const auto& option : group.options) {
      const std::vector<std::string>& given = command.get_option(option.flag())->results();
      if (!given.empty()) option.set(options, values_of(option, given));
    }
  }
}

cluster::PlanOptions plan_options_of(const CLI::App& command) {
  cluster::PlanOptions options;
  apply_flags(command, cluster::plan_option_groups(), options);
  if (!command.get_option("--json")->as<bool>()) return options;
  if (command.count("--format") > 0 && options.format != cluster::PlanFormat::kJson) {
    throw UsageError("give --json or --format, not both");
  }
  options.format = cluster::PlanFormat::kJson;
  return options;
}

JobOptions job_options_of(const CLI::App& command) {
  JobOptions options;
  const std::vector<std::string>& configs = command.get_option("--config")->results();
  if (!configs.empty()) apply_config(only_value("--config", configs), options);
  apply_flags(command, option_groups(), options);
  read_labels_file(options);
  return options;
}

void refuse_other_arguments(const CLI::App& command, auto... groups) {
  const std::vector<std::string> others = command.remaining();
  if (others.empty()) return;
  const std::string& argument = others.front();
  const std::string flag = argument.substr(0, argument.find('='));
  if (flag.starts_with("--")) {
    std::string name = flag.substr(2);
    std::ranges::replace(name, '-', '_');
    for (const OptionText* meant : {static_cast<const OptionText*>(option_like(name, groups))...}) {
      if (meant) throw UsageError("there is no flag {}; did you mean {}?", flag, meant->flag());
    }
    throw UsageError("there is no flag {}; see stoker {} --help", flag, command.get_name());
  }
  throw UsageError(
      "unexpected argument '{}'; a value follows its flag, in quotes if it has spaces, and a list "
      "is written a,b; see stoker {} --help",
      argument, command.get_name());
}

/// One that takes the flags of `stoker run`.
CLI::App& add_job_command(CLI::App& program, const char* name) {
  CLI::App& command = *program.add_subcommand(name);
  command.add_option("--config")->take_all();
  add_flags(command, option_groups());
  return command;
}

void refuse_flags_beside_event_log(const CLI::App& command) {
  for (const CLI::Option* flag : command.parse_order()) {
    const std::string name = flag->get_name();
    if (name == "--spark-event-log" || name == "--json" || name == "--quiet") continue;
    throw UsageError("--spark-event-log judges a job by its log alone; leave out {}", name);
  }
}

Request trial_request(Request::Command kind, const CLI::App& command,
                      Groups<tuning::TrialOptions> groups) {
  refuse_other_arguments(command, groups, option_groups());
  Request request{.command = kind, .options = job_options_of(command)};
  apply_flags(command, groups, request.trials);
  if (request.trials.spark_event_log) refuse_flags_beside_event_log(command);
  return request;
}

Request status_request(const CLI::App& command) {
  refuse_other_arguments(command, status_option_groups());
  const std::vector<std::string>& output = command.get_option("--output")->results();
  if (output.empty()) {
    throw UsageError("give the output folder first, as in stoker status vectors/ --input posts/");
  }
  Request request{.command = Request::Command::kStatus,
                  .json = command.get_option("--json")->as<bool>()};
  option_named("output").set(request.options, output);
  apply_flags(command, status_option_groups(), request.options);
  return request;
}

}  // namespace

Request parse_arguments(const std::vector<std::string>& arguments) {
  CLI::App program("", "stoker");
  program.allow_extras()->require_subcommand(0, 1);
  program.set_version_flag("--version", "stoker " STOKER_VERSION);
  CLI::App& run = add_job_command(program, "run");
  CLI::App& status = *program.add_subcommand("status");
  status.add_option("OUTPUT,--output");
  status.add_flag("--json");
  add_flags(status, status_option_groups());
  CLI::App& doctor = add_job_command(program, "doctor");
  add_flags(doctor, tuning::doctor_option_groups());
  CLI::App& tune = add_job_command(program, "tune");
  add_flags(tune, tuning::tune_option_groups());
  CLI::App& plan = *program.add_subcommand("plan");
  plan.add_flag("--json");
  add_flags(plan, cluster::plan_option_groups());
  CLI::App& devices = *program.add_subcommand("devices");
  const CLI::Option& json = *devices.add_flag("--json");
  const auto command_name = [&] {
    return program.get_subcommands().empty() ? "" : program.get_subcommands().front()->get_name();
  };

  try {
    const CLI::App* named = &run;
    for (const CLI::App* command : {&status, &doctor, &tune, &plan}) {
      if (!arguments.empty() && arguments[0] == command->get_name()) named = command;
    }
    program.parse(parser_input(*named, arguments));
  } catch (const CLI::CallForHelp&) {
    return {.text = help_text(command_name())};
  } catch (const CLI::CallForVersion& version) {
    return {.text = fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    const std::string name = command_name();
    throw UsageError("{}; see stoker {}--help", error.what(), name.empty() ? "" : name + ' ');
  }

  if (const auto extra = program.remaining(); !extra.empty()) {
    throw UsageError("expected a command such as run, not '{}'; see stoker --help", extra.front());
  }
  if (devices.parsed()) {
    refuse_other_arguments(devices, Groups<JobOptions>());
    return {.command = Request::Command::kDevices, .json = json.as<bool>()};
  }
  if (status.parsed()) return status_request(status);
  if (plan.parsed()) {
    refuse_other_arguments(plan, cluster::plan_option_groups());
    return {.command = Request::Command::kPlan, .plan = plan_options_of(plan)};
  }
  if (doctor.parsed())
    return trial_request(Request::Command::kDoctor, doctor, tuning::doctor_option_groups());
  if (tune.parsed())
    return trial_request(Request::Command::kTune, tune, tuning::tune_option_groups());
  if (!run.parsed()) throw UsageError("a command such as run is required; see stoker --help");
  refuse_other_arguments(run, option_groups());
  return {.command = Request::Command::kRun, .options = job_options_of(run)};
}

}  // namespace stoker::cli
