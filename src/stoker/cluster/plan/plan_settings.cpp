#include "stoker/cluster/plan/plan_settings.h"

#include <algorithm>
#include <array>

#include "stoker/base/strings.h"
#include "stoker/cluster/plan/gpu_shares.h"
#include "stoker/cluster/plan/input_survey.h"
#include "stoker/cluster/plan/model_needs.h"
#include "stoker/options/option_builders.h"

namespace stoker::advice {
namespace {

using option_builders::required;
using option_builders::single;
using PlanOptions = std::vector<OptionOf<PlanSettings>>;

constexpr std::array kManagerNames = {"auto", "standalone", "yarn", "kubernetes", "databricks"};
constexpr std::array kRunnerNames = {"stoker", "udf"};
constexpr std::array kPlanFormatNames = {"text",     "json",       "conf",
                                         "defaults", "databricks", "script"};

OptionOf<PlanSettings> as_in_run(std::string_view name, std::string_view help = {}) {
  return option_builders::borrowed<PlanSettings>(name, help);
}

/// It goes into a line of a configuration file, whose reader drops the spaces at its ends.
ValueType<std::string> one_line_path() {
  ValueType<std::string> type = values::name("PATH");
  type.expectation = "a path on one line, in UTF-8, with no space at either end";
  type.parse = [](const std::string& text) {
    const bool is_plain =
        !text.empty() && printable(text) == text && text.front() != ' ' && text.back() != ' ';
    return is_plain ? std::optional(text) : std::nullopt;
  };
  return type;
}

PlanOptions cluster_options() {
  return {
      single("nodes", &PlanSettings::nodes, values::integer(0, 10'000),
             "Worker nodes; with autoscaling, the most that there can be. 0 is a single-node "
             "cluster on Databricks."),
      required(single("cores", &PlanSettings::cores, values::integer(1, 1024),
                      "The cores of one node that tasks may use.")),
      single("gpus", &PlanSettings::gpus, values::integer(0, 64), "The GPUs of one node."),
      single("memory", &PlanSettings::memory, values::size(kGiB), "The memory of one node.",
             "unknown, and the executors' heap is left as it is"),
      single("gpu_memory", &PlanSettings::gpu_memory, values::size(kGiB), "The memory of one GPU.",
             "15GiB, as a T4 has"),
      single("cluster_manager", &PlanSettings::cluster_manager, values::choice(kManagerNames),
             "What starts Spark's executors.", "databricks for that format, or else standalone"),
      single("discovery_script", &PlanSettings::discovery_script, one_line_path(),
             "Where the nodes will have the script that lists their GPUs. On YARN, a relative "
             "path is shipped with the job.",
             "find_gpus.sh on YARN, or else /opt/spark/find_gpus.sh"),
  };
}

PlanOptions job_options() {
  return {
      single("for", &PlanSettings::runner, values::choice(kRunnerNames),
             "What runs the model: stoker, or a pandas UDF of your own."),
      single("tasks_per_gpu", &PlanSettings::tasks_per_gpu, values::integer(1, kMostTasksPerGpu),
             "Tasks that share one GPU.",
             "about 2 for stoker and 4 for a UDF, as cores and memory allow"),
      single("task_gpu_memory", &PlanSettings::task_gpu_memory, values::size(64 * kMiB),
             "The GPU memory of one task, as nvidia-smi shows it for one process.", "from --model"),
      as_in_run("model", "The model, on the Hub or in a folder, for its needs in memory."),
      as_in_run("revision"),
      as_in_run("task"),
      as_in_run("max_length"),
      as_in_run("precision"),
      as_in_run("lanes"),
      as_in_run("batch_tokens"),
      as_in_run("batch_size"),
  };
}

PlanOptions table_options() {
  OptionOf<PlanSettings> column = as_in_run("column", "The column that the model reads.");
  column.default_text = "whole rows are measured";
  return {
      as_in_run("input", "Files, folders or globs, for the partitions and the size of a row."),
      column,
      as_in_run("input_format"),
      as_in_run("delimiter"),
      as_in_run("encoding"),
  };
}

ClusterManager settle_manager(const PlanSettings& settings) {
  const ClusterManager asked = settings.cluster_manager;
  if (settings.format != PlanFormat::kDatabricks) {
    return asked == ClusterManager::kAuto ? ClusterManager::kStandalone : asked;
  }
  if (asked != ClusterManager::kAuto && asked != ClusterManager::kDatabricks) {
    throw UsageError("--format databricks does not go with --cluster-manager {}", name_of(asked));
  }
  return ClusterManager::kDatabricks;
}

}  // namespace

std::string_view name_of(ClusterManager manager) {
  return kManagerNames.at(static_cast<size_t>(manager));
}

std::span<const OptionGroupOf<PlanSettings>> plan_option_groups() {
  static const std::vector<OptionGroupOf<PlanSettings>> groups = {
      {"Cluster", cluster_options()},
      {"Job", job_options()},
      {"Input", table_options()},
      {"Output",
       {single("format", &PlanSettings::format, values::choice(kPlanFormatNames),
               "For people; as JSON; as --conf flags, spark-defaults.conf or a Databricks "
               "cluster's JSON; or the discovery script alone.")}},
  };
  return groups;
}

PlanRequest gather_request(const PlanSettings& settings, const Hooks& hooks, const Notify& notify,
                           const Cancellation& cancellation) {
  const CancellationScope cancellable(cancellation);
  if (!settings.cores) throw UsageError("--cores is required");
  if (settings.gpus == 0 && (settings.gpu_memory || settings.task_gpu_memory)) {
    throw UsageError("{} needs --gpus", settings.gpu_memory ? "--gpu-memory" : "--task-gpu-memory");
  }
  const ClusterManager manager = settle_manager(settings);
  if (settings.nodes == 0 && manager != ClusterManager::kDatabricks) {
    throw UsageError("--nodes 0 is a single-node cluster, and needs --cluster-manager databricks");
  }
  PlanRequest request{.cluster = {.nodes = std::max(settings.nodes, 1),
                                  .cores = *settings.cores,
                                  .gpus = settings.gpus,
                                  .memory_bytes = settings.memory,
                                  .gpu_memory_bytes = settings.gpu_memory,
                                  .manager = manager,
                                  .is_single_node = settings.nodes == 0},
                      .runner = settings.runner,
                      .tasks_per_gpu = settings.tasks_per_gpu,
                      .discovery_script = settings.discovery_script};
  if (!settings.input.empty()) request.input = survey_input(settings, hooks, notify, cancellation);
  if (!settings.model.empty()) request.model = size_model(settings, settings.runner, hooks, notify);
  if (settings.task_gpu_memory) {
    if (!request.model) request.model.emplace();
    request.model->gpu_bytes = request.model->least_gpu_bytes = *settings.task_gpu_memory;
  }
  return request;
}

}  // namespace stoker::advice
