#include "stoker/cli/help.h"

#include <fmt/format.h>

#include "stoker/base/strings.h"
#include "stoker/cluster/plan/plan_options.h"
#include "stoker/job/status/status.h"
#include "stoker/options/option.h"
#include "stoker/tuning/commands.h"

namespace stoker::cli {
namespace {

constexpr size_t kHelpWidth = 100;
constexpr size_t kHelpIndent = 30;

constexpr std::string_view kProgramHelp =
    R"(stoker runs a deep-learning model over a table, and keeps the processor fed.

Usage: stoker COMMAND [FLAGS]

Example:
  stoker run --model sentence-transformers/all-MiniLM-L6-v2 --input posts.jsonl --output vectors/

Commands:
  run                         Add a model's results to every row of a table.
  status                      Say what made an output, what failed, and what is left to do.
  doctor                      Say what limits a job, and which flags lift that.
  tune                        Search for a job's fastest settings.
  plan                        Give the Spark and Ray settings for a cluster, each with its reason.
  devices                     Show the CPU and the GPUs, and whether each can be used.

Flags:
  -h, --help                  Show this help, or after a command, the command's.
  --version                   Show the version.
)";

constexpr std::string_view kRunHelp = R"(Add a model's results to every row of a table.

Usage: stoker run --model [NAME=]MODEL --input PATH... --output PATH [FLAGS]

Examples:
  stoker run --model sentence-transformers/all-MiniLM-L6-v2 --input posts.jsonl --output vectors/
  stoker run --model distilbert/distilbert-base-uncased-finetuned-sst-2-english \
             --input news.csv --column text --output labelled.parquet
  stoker run --model topic=sentence-transformers/all-MiniLM-L6-v2 \
             --model names=dslim/bert-base-NER --input posts/ --output scored/

General:
  -h, --help                  Show this help.
  --config FILE               Read settings from a TOML file, with lines such as max_length = 128.
                              Flags override it.
)";

constexpr std::string_view kStatusHelp =
    R"(Say what made an output folder, how many rows are done, and why rows failed.

Usage: stoker status OUTPUT [--input PATH...] [--missing-files keep|drop] [--json]

Examples:
  stoker status vectors/
  stoker status s3://bucket/vectors/ --input s3://bucket/posts/ --json

It loads no model and changes nothing.

General:
  -h, --help                  Show this help.
  --json                      Print one JSON object.
)";

constexpr std::string_view kDoctorHelp =
    R"(Say whether the input, the model or the output limits a job, and which flags lift that.

Usage: stoker doctor --model NAME|FOLDER --input PATH... [--output PATH] [FLAGS]
       stoker doctor --spark-event-log PATH [--json]

Example:
  stoker doctor --model sentence-transformers/all-MiniLM-L6-v2 --input posts/ --column text

It takes every flag of stoker run, and --config; see stoker run --help. Nothing is left at --output.
)";

constexpr std::string_view kTuneHelp =
    R"(Search lanes, batch sizes, workers, prefetch and records per batch for a job's fastest settings.

Usage: stoker tune --model NAME|FOLDER --input PATH... [--output PATH] [--save FILE] [FLAGS]

Example:
  stoker tune --model sentence-transformers/all-MiniLM-L6-v2 --input posts/ --save fast.toml
  stoker run --config fast.toml --output vectors/

It takes every flag of stoker run, and --config; see stoker run --help. Nothing is left at --output.
)";

constexpr std::string_view kPlanHelp =
    R"(Give the Spark and Ray settings for a cluster, each with its reason.

Usage: stoker plan --cores N [--nodes N] [--gpus N] [--model NAME|FOLDER] [--input PATH...] [FLAGS]

Examples:
  stoker plan --nodes 2 --cores 24 --gpus 4 --input posts/
  stoker plan --nodes 8 --cores 16 --gpus 1 --memory 64GiB --gpu-memory 24GB --for udf \
              --model sentence-transformers/all-MiniLM-L6-v2 --format databricks

General:
  -h, --help                  Show this help.
  --json                      Print one JSON object, as --format json does.
)";

constexpr std::string_view kDevicesHelp =
    R"(Show the CPU and the GPUs, and whether each can be used.

Usage: stoker devices [--json]

Example:
  CUDA_VISIBLE_DEVICES=0,1 stoker devices --json

Flags:
  -h, --help                  Show this help.
  --json                      Print one JSON object.
)";

constexpr std::string_view kReferenceOpening = R"(# Flags of `stoker run`

<!-- Generated from src/stoker/options/option_table.cpp: run cli_test with STOKER_UPDATE_DOCS=1. -->

Each flag is also a key of the [`--config` file](running.md#config-file), with `_` for `-`.
A SIZE is in bytes, or has a unit: `KB` to `TB` are powers of 1000, and `KiB` to `TiB` (or `k`, `m`,
`g`, `t`, as in Spark) are powers of 1024.
)";

std::string usage_of(const OptionText& option) {
  if (option.form == Option::Form::kSwitch) return option.flag();
  return fmt::format("{} {}{}", option.flag(), option.placeholder,
                     option.form == Option::Form::kList ? "..." : "");
}

/// The flag, and beside or below it the description, wrapped.
std::string help_entry(const OptionText& option) {
  std::string entry;
  std::string line = fmt::format("  {} ", usage_of(option));
  bool needs_break = line.size() >= kHelpIndent;
  for (const std::string& word : split(option.description(), ' ')) {
    if (needs_break || line.size() + 1 + word.size() > kHelpWidth) {
      entry += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
      line.clear();
      needs_break = false;
    }
    line = fmt::format("{:<{}} {}", line, kHelpIndent - 1, word);
  }
  return entry + line + '\n';
}

std::string table_cell(std::string_view text) {
  return fmt::format("{}", fmt::join(split(text, '|'), "\\|"));
}

template <class Target>
std::string command_help(std::string_view opening, std::span<const OptionGroupOf<Target>> groups) {
  std::string help(opening);
  for (const auto& group : groups) {
    help += fmt::format("\n{}:\n", group.title);
    for (const OptionText& option : group.options) help += help_entry(option);
  }
  return help;
}

}  // namespace

std::string help_text(std::string_view command) {
  if (command == "run") return command_help(kRunHelp, option_groups());
  if (command == "status") return command_help(kStatusHelp, status_option_groups());
  if (command == "doctor") return command_help(kDoctorHelp, tuning::doctor_option_groups());
  if (command == "tune") return command_help(kTuneHelp, tuning::tune_option_groups());
  if (command == "plan") return command_help(kPlanHelp, cluster::plan_option_groups());
  return std::string(command == "devices" ? kDevicesHelp : kProgramHelp);
}

std::string flag_reference() {
  std::string page(kReferenceOpening);
  for (const OptionGroup& group : option_groups()) {
    page += fmt::format("\n## {}\n\n| Flag | Meaning | Default |\n|---|---|---|\n", group.title);
    for (const Option& option : group.options) {
      page +=
          fmt::format("| `{}` | {} | {} |\n", table_cell(usage_of(option)), table_cell(option.help),
                      option.required ? "required" : table_cell(option.default_text));
    }
  }
  return page;
}

}  // namespace stoker::cli
