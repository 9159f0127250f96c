#include "stoker/cluster/plan/plan_options.h"

#include <algorithm>
#include <array>

#include "stoker/base/strings.h"
#include "stoker/cluster/plan/executor_layout.h"
#include "stoker/cluster/plan/input_layout.h"
#include "stoker/cluster/plan/model_needs.h"
#include "stoker/options/option_builders.h"

namespace stoker::cluster {
namespace {

using option_builders::required;
using option_builders::single;
using PlanFlags = std::vector<OptionOf<PlanOptions>>;

constexpr std::array kManagerNames = {"auto", "standalone", "yarn", "kubernetes", "databricks"};
constexpr std::array kRunnerNames = {"stoker", "udf"};
constexpr std::array kPlanFormatNames = {"text",     "json",       "conf",
                                         "defaults", "databricks", "script"};

OptionOf<PlanOptions> as_in_run(std::string_view name, std::string_view help = {}) {
  return option_builders::borrowed<PlanOptions>(name, help);
}

/// It goes into a line of a configuration file, whose reader drops the spaces at its ends.
ValueType<std::string> one_line_path() {
  ValueType<std::string> type = values::path("PATH");
  type.expectation = "a path on one line, in UTF-8, with no space at either end";
  type.parse = [](const std::string& text) {
    const bool is_plain =
        !text.empty() && printable(text) == text && text.front() != ' ' && text.back() != ' ';
    return is_plain ? std::optional(text) : std::nullopt;
  };
  return type;
}

PlanFlags cluster_options() {
  return {
      single("nodes", &PlanOptions::nodes, values::integer(0, 10'000),
             "Worker nodes; with autoscaling, the most that there can be. 0 is a single-node "
             "cluster on Databricks."),
      required(single("cores", &PlanOptions::cores, values::integer(1, 1024),
                      "The cores of one node that tasks may use.")),
      single("gpus", &PlanOptions::gpus, values::integer(0, 64), "The GPUs of one node."),
      single("memory", &PlanOptions::memory, values::size(kGiB), "The memory of one node.",
             "unknown, and the executors' heap is left as it is"),
      single("gpu_memory", &PlanOptions::gpu_memory, values::size(kGiB), "The memory of one GPU.",
             "15GiB, as a T4 has"),
      single("cluster_manager", &PlanOptions::cluster_manager, values::choice(kManagerNames),
             "What starts Spark's executors.", "databricks for that format, or else standalone"),
      single("discovery_script", &PlanOptions::discovery_script, one_line_path(),
             "Where the nodes will have the script that lists their GPUs. On YARN, a relative "
             "path is shipped with the job.",
             "find_gpus.sh on YARN, or else /opt/spark/find_gpus.sh"),
  };
}

PlanFlags job_options() {
  return {
      single("for", &PlanOptions::runner, values::choice(kRunnerNames),
             "What runs the model: stoker, or a pandas UDF of your own."),
      single("tasks_per_gpu", &PlanOptions::tasks_per_gpu, values::integer(1, kMostTasksPerGpu),
             "Tasks that share one GPU.",
             "about 2 for stoker and 4 for a UDF, as cores and memory allow"),
      single("task_gpu_memory", &PlanOptions::task_gpu_memory, values::size(64 * kMiB),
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

PlanFlags table_options() {
  OptionOf<PlanOptions> column = as_in_run("column", "The column that the model reads.");
  column.default_text = "whole rows are measured";
  return {
      as_in_run("input", "Files, folders or globs, for the partitions and the size of a row."),
      column,
      as_in_run("input_format"),
      as_in_run("delimiter"),
      as_in_run("encoding"),
  };
}

ClusterManager settle_manager(const PlanOptions& options) {
  const ClusterManager asked = options.cluster_manager;
  if (options.format != PlanFormat::kDatabricks) {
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

std::span<const OptionGroupOf<PlanOptions>> plan_option_groups() {
  static const std::vector<OptionGroupOf<PlanOptions>> groups = {
      {"Cluster", cluster_options()},
      {"Job", job_options()},
      {"Input", table_options()},
      {"Output",
       {single("format", &PlanOptions::format, values::choice(kPlanFormatNames),
               "For people; as JSON; as --conf flags, spark-defaults.conf or a Databricks "
               "cluster's JSON; or the discovery script alone.")}},
  };
  return groups;
}

PlanRequest gather_request(const PlanOptions& options, const JobContext& context) {
  const CancellationScope cancellable(context.cancellation);
  if (!options.cores) throw UsageError("--cores is required");
  if (options.gpus == 0 && (options.gpu_memory || options.task_gpu_memory)) {
    throw UsageError("{} needs --gpus", options.gpu_memory ? "--gpu-memory" : "--task-gpu-memory");
  }
  const ClusterManager manager = settle_manager(options);
  if (options.nodes == 0 && manager != ClusterManager::kDatabricks) {
    throw UsageError("--nodes 0 is a single-node cluster, and needs --cluster-manager databricks");
  }
  PlanRequest request{.cluster = {.nodes = std::max(options.nodes, 1),
                                  .cores = *options.cores,
                                  .gpus = options.gpus,
                                  .memory_bytes = options.memory,
                                  .gpu_memory_bytes = options.gpu_memory,
                                  .manager = manager,
                                  .is_single_node = options.nodes == 0},
                      .runner = options.runner,
                      .tasks_per_gpu = options.tasks_per_gpu,
                      .discovery_script = options.discovery_script};
  if (!options.input.empty()) request.input = inspect_input(options, context);
  if (!options.model.empty() || !options.models.empty())
    request.model = size_models(options, context);
  if (options.task_gpu_memory) {
    if (!request.model) request.model.emplace();
    request.model->gpu_bytes = request.model->least_gpu_bytes = *options.task_gpu_memory;
  }
  return request;
}

}  // namespace stoker::cluster
