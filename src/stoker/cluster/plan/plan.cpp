#include "stoker/cluster/plan/plan.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/cluster/plan/partition_plan.h"

namespace stoker::cluster {
namespace {

constexpr const char* kDiscoveryScript = R"sh(#!/bin/sh
# Tells Spark which GPUs this node or container has, numbered as CUDA numbers them there.
set -e
gpus=$(nvidia-smi --query-gpu=index --format=csv,noheader)
# nvidia-smi ignores CUDA_VISIBLE_DEVICES.
gpus=$(echo "${CUDA_VISIBLE_DEVICES:-$gpus}" | tr , '\n' | awk '{ print NR - 1 }')
printf '{"name": "gpu", "addresses": [%s]}\n' "$(printf '"%s"\n' $gpus | paste -sd, -)"
)sh";

/// Without an input: a long post.
constexpr int64_t kAssumedRowBytes = kKiB;

/// Tasks for each slot when the input is unknown, and batches for each of Ray's actors.
constexpr int kWaves = 4;

template <class T>
void advise(std::vector<PlannedSetting>& settings, std::string key, const T& value,
            std::string reason) {
  settings.push_back({std::move(key), fmt::format("{}", value), std::move(reason)});
}

bool runs_in_containers(const Cluster& cluster) {
  return cluster.manager == ClusterManager::kYarn || cluster.manager == ClusterManager::kKubernetes;
}

void advise_executors(Plan& plan) {
  const Cluster& cluster = plan.cluster;
  const ExecutorLayout& layout = plan.layout;
  const bool on_gpus = cluster.gpus > 0;
  if (runs_in_containers(cluster)) {
    advise(plan.spark, "spark.executor.instances", layout.executors,
           on_gpus ? "one for each GPU" : "one for each node");
  }
  advise(plan.spark, "spark.executor.cores", layout.cores,
         on_gpus ? "a node's cores, split evenly among its GPUs" : "all of a node's cores");
  const std::string tasks = fmt::format("{} at a time: {}", layout.tasks, layout.why_tasks);
  if (on_gpus) {
    advise(plan.spark, "spark.executor.resource.gpu.amount", 1,
           "one executor for each GPU, so that tasks spread over all of them");
    advise(plan.spark, "spark.task.resource.gpu.amount", task_gpu_amount(layout.tasks), tasks);
  }
  advise(plan.spark, "spark.task.cpus", layout.task_cpus,
         on_gpus ? "an executor's cores, split evenly among its tasks" : tasks);

  const int64_t python_bytes = layout.tasks * layout.worker_bytes;
  const auto mebibytes = [](int64_t bytes) { return fmt::format("{}m", bytes / kMiB); };
  if (layout.heap_bytes) {
    advise(plan.spark, "spark.executor.memory", mebibytes(*layout.heap_bytes),
           fmt::format("leaves room for every executor, and about {} for each one's Python",
                       format_size(python_bytes)));
  }
  if (runs_in_containers(cluster)) {
    const int64_t jvm_bytes = std::max(384 * kMiB, layout.heap_bytes.value_or(0) / 10);
    advise(plan.spark, "spark.executor.memoryOverhead", mebibytes(python_bytes + jvm_bytes),
           "the Python workers count against the container's limit");
  }
}

/// Databricks sizes its executors itself, and its settings hold for everybody on the cluster, so
/// only those that the job needs are given.
void advise_databricks(const PlanRequest& request, Plan& plan) {
  const ExecutorLayout& layout = plan.layout;
  const bool schedules_gpus = layout.gpus > 0 && !plan.cluster.is_single_node;
  const std::string tasks = fmt::format("{} at a time{}: {}", layout.tasks,
                                        layout.gpus > 0 ? " on each GPU" : "", layout.why_tasks);
  const double current_cpus = number_in(conf_text(request.current, "spark.task.cpus"), 0.0);
  if (!schedules_gpus) {
    if (layout.task_cpus > 1 || current_cpus > 1) {
      advise(plan.spark, "spark.task.cpus", layout.task_cpus, tasks);
    }
  } else {
    advise(plan.spark, "spark.task.resource.gpu.amount", task_gpu_amount(layout.tasks), tasks);
    if (request.runner == Runner::kUdf && layout.task_cpus > 1) {
      advise(plan.spark, "spark.task.cpus", layout.task_cpus,
             "a worker's cores, split evenly among its tasks; it sets a UDF's OMP_NUM_THREADS");
    } else if (current_cpus > layout.task_cpus) {
      advise(plan.spark, "spark.task.cpus", 1,
             "Spark's default; with too many, the tasks would not reach the last GPUs");
    }
  }

  if (plan.cluster.is_single_node) {
    if (layout.cores / layout.task_cpus != layout.slots()) {
      advise(plan.spark, "spark.master",
             fmt::format("local[{}, 4]", layout.slots() * layout.task_cpus),
             fmt::format("all of the cores would run more than {} tasks", layout.slots()));
    }
    if (layout.gpus > 0) {
      plan.notes.push_back(fmt::format(
          "a single-node cluster schedules no GPUs, and hangs if it is given GPU amounts; {}",
          request.runner == Runner::kStoker ? "stoker spreads its tasks over the GPUs itself"
                                            : "the UDF must choose a GPU for each task itself"));
    }
    return;
  }
  for (const auto& [key, whole] : {std::pair("spark.executor.cores", layout.cores),
                                   std::pair("spark.executor.resource.gpu.amount", layout.gpus)}) {
    const double set = number_in(conf_text(request.current, key), 0.0);
    if (set > 0 && set < whole) {
      plan.notes.push_back(fmt::format(
          "remove {}={} from the cluster's configuration: a worker has {}, and its one executor "
          "should hold them all",
          key, set, whole));
    }
  }
}

/// YARN links the job's files into each container's working folder, where Spark runs the script.
void ship_discovery_script(const std::string& path, const SparkConf& current, Plan& plan) {
  // Spark reads spark.files as a list of URIs with globs.
  if (path.find_first_of(",#?*[]{}\\:%") != std::string::npos || path.ends_with('/')) {
    throw UsageError("--discovery-script: Spark cannot ship {}; give the file a plainer name",
                     path);
  }
  std::string files = path;
  if (const std::string_view listed = conf_text(current, "spark.files"); !listed.empty()) {
    files = std::ranges::count(split(listed, ','), path) > 0 ? std::string(listed)
                                                             : fmt::format("{},{}", listed, path);
  }
  advise(plan.spark, "spark.files", files,
         "ships the discovery script; spark-submit's --files replaces this, so list it there too");
  advise(plan.spark, "spark.executor.resource.gpu.discoveryScript",
         "./" + std::filesystem::path(path).filename().string(),
         "lists a container's GPUs; the shipped script is in its working folder");
}

void advise_discovery(const PlanRequest& request, Plan& plan) {
  const Cluster& cluster = plan.cluster;
  if (cluster.gpus == 0 || cluster.manager == ClusterManager::kDatabricks) return;
  plan.discovery_script = kDiscoveryScript;
  const std::string reason = fmt::format(
      "lists the GPUs; it must be executable, {}",
      cluster.manager == ClusterManager::kKubernetes ? "in the executors' image" : "on every node");
  const bool is_yarn = cluster.manager == ClusterManager::kYarn;
  std::string path = request.discovery_script;
  if (path.empty()) path = is_yarn ? kDefaultYarnDiscoveryScript : kDefaultDiscoveryScript;
  if (is_yarn && !path.starts_with('/')) {
    ship_discovery_script(path, request.current, plan);
  } else if (runs_in_containers(cluster)) {
    advise(plan.spark, "spark.executor.resource.gpu.discoveryScript", path, reason);
  } else {
    advise(plan.spark_worker, "spark.worker.resource.gpu.amount", cluster.gpus,
           "a standalone worker offers no GPU unless it is told to");
    advise(plan.spark_worker, "spark.worker.resource.gpu.discoveryScript", path, reason);
  }
  if (cluster.manager == ClusterManager::kKubernetes) {
    advise(plan.spark, "spark.executor.resource.gpu.vendor", "nvidia.com",
           "names the device plugin's resource");
  }
  if (is_yarn) {
    plan.notes.emplace_back(
        "YARN must schedule yarn.io/gpu and isolate it with cgroups; otherwise every container "
        "sees all of its node's GPUs, and they all use the first");
  }
}

void advise_partitions(const PlanRequest& request, Plan& plan) {
  const int slots = plan.layout.slots();
  if (!request.input) {
    plan.partitions = {Arrangement::Action::kRepartition, kWaves * slots,
                       "a few for each slot; --input tells whether the shuffle can be avoided"};
    return;
  }
  const InputLayout& input = *request.input;
  PartitionPlan chosen = plan_partitions(input, slots, plan.cluster.gpus > 0);
  advise(plan.spark, "spark.sql.files.maxPartitionBytes", chosen.settings.max_partition_bytes,
         fmt::format("{}: a task's worth of work, but never less than a row group",
                     format_size(chosen.settings.max_partition_bytes)));
  advise(plan.spark, "spark.sql.files.openCostInBytes", chosen.settings.open_cost_bytes,
         "small files are packed by their size, not their number");
  advise(plan.spark, "spark.sql.files.minPartitionNum", chosen.settings.min_partitions,
         "the cut no longer depends on how many cores have registered");
  plan.partitions = chosen.arrangement;
  if (plan.partitions.action != Arrangement::Action::kKeep && request.runner == Runner::kUdf) {
    plan.notes.push_back(
        fmt::format("the settings alone are not enough: call {}({}) before the UDF",
                    name_of(plan.partitions.action), plan.partitions.count));
  }

  InputForecast& forecast = plan.input.emplace();
  forecast.files = std::ssize(input.files);
  for (const StoredFile& file : input.files) forecast.bytes += file.bytes;
  forecast.rows = count_rows(input);
  forecast.is_exact = std::ranges::all_of(
      input.files, [](const StoredFile& file) { return file.row_groups.has_value(); });
  forecast.row_bytes = input.row_bytes;
  const ScanSettings current =
      scan_settings_of(request.current, int64_t{plan.cluster.nodes} * plan.cluster.cores);
  forecast.before = predict_scan(input.files, current);
  forecast.after = std::move(chosen.scan);
  if (current.max_partitions && *current.max_partitions < forecast.after.count()) {
    advise(plan.spark, "spark.sql.files.maxPartitionNum", forecast.after.count(),
           "a lower limit would pack the partitions again");
  }
}

/// stoker.spark.predict repartitions to a count, which AQE leaves alone, and `run` has no shuffle.
void advise_adaptive_execution(Plan& plan) {
  if (plan.runner == Runner::kStoker) return;
  advise(plan.spark, "spark.sql.adaptive.coalescePartitions.enabled", "false",
         "after a shuffle, AQE merges partitions that are small in bytes but long in work");
  if (plan.cluster.manager == ClusterManager::kDatabricks) {
    advise(plan.spark, "spark.databricks.optimizer.adaptive.enabled", "false",
           "Databricks' own switch for AQE");
  }
}

/// A row on its way in and its result on the way out.
int64_t bytes_in_and_out(const PlanRequest& request) {
  const int64_t result_bytes = request.model ? request.model->result_bytes : 0;
  return (request.input ? request.input->row_bytes : kAssumedRowBytes) +
         (result_bytes > 0 ? result_bytes : kAssumedResultBytes);
}

/// A power of two, from 1 to `most`.
int64_t rows_in(int64_t batch_bytes, int64_t row_bytes, int64_t most) {
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(batch_bytes / row_bytes, 1, most)));
}

void advise_arrow_batches(int64_t row_bytes, Plan& plan) {
  const int64_t rows = rows_in(16 * kMiB, row_bytes, 8192);
  advise(plan.spark, "spark.sql.execution.arrow.maxRecordsPerBatch", rows,
         fmt::format("{} a batch, at about {} for a row and its result",
                     format_size(rows * row_bytes), format_size(row_bytes)));
}

/// Two-level lists need elements that cannot be null, as stoker.spark.predict declares of an
/// embedding's. Delta makes them nullable, and on Databricks a table is Delta.
void advise_embedding_writes(const PlanRequest& request, Plan& plan) {
  if (request.runner != Runner::kStoker || !request.model) return;
  const std::vector<std::string>& columns = request.model->embedding_columns;
  if (columns.empty()) return;
  if (plan.cluster.manager == ClusterManager::kDatabricks) {
    plan.notes.push_back(fmt::format(
        "to write embeddings as plain Parquet, set {}=true for that write; Delta gains nothing",
        kLegacyListsKey));
    return;
  }
  std::ranges::move(embedding_write_settings(columns), std::back_inserter(plan.spark));
}

void advise_ray(int64_t row_bytes, Plan& plan) {
  const Cluster& cluster = plan.cluster;
  const ExecutorLayout& layout = plan.layout;
  const bool on_gpus = cluster.gpus > 0;

  // Ray Data reads and writes in tasks of their own, which stall if actors hold every core.
  const int free_cores = layout.cores_per_gpu() - std::max(layout.cores_per_gpu() / 8, 1);
  const int actors = on_gpus ? layout.tasks : std::clamp(free_cores, 1, layout.tasks);
  const int per_node = actors * std::max(cluster.gpus, 1);
  int64_t most_actors = int64_t{per_node} * cluster.nodes;
  int64_t batch_rows =
      on_gpus ? rows_in(64 * kMiB, row_bytes, 32'768) : rows_in(16 * kMiB, row_bytes, 4096);
  int64_t blocks = kWaves * most_actors;
  if (plan.input) {
    constexpr int64_t kLeastUsefulRows = 1024;
    batch_rows = std::min(
        batch_rows, std::max(rows_in(plan.input->rows, blocks, batch_rows), kLeastUsefulRows));
    blocks = std::max<int64_t>(ceil_div(plan.input->rows, batch_rows), 1);
    most_actors = std::min(most_actors, ceil_div(blocks, kWaves));
  }

  if (on_gpus) {
    advise(plan.ray, "num_gpus", ray_gpu_share(actors),
           fmt::format("as many actors on a GPU as Spark has tasks: {}", actors));
  }
  advise(plan.ray, "num_cpus", free_cores / actors,
         "leaves cores for the tasks that read and write");
  advise(plan.ray, "block_rows", batch_rows,
         "rows in one call of an actor, which works best on many");
  advise(plan.ray, "min_actors", std::min<int64_t>(per_node, most_actors),
         "up to one node's worth starts at once");
  advise(plan.ray, "max_actors", most_actors,
         most_actors < int64_t{per_node} * cluster.nodes ? "the input has no work for more"
                                                         : "fills the cluster");
  advise(plan.ray, "blocks", blocks, "the pool grows only while blocks are waiting");
  advise(plan.ray, "min_worker_nodes", 1, "the first actors need not wait for a node");
  advise(plan.ray, "max_worker_nodes", ceil_div(most_actors, per_node), "holds max_actors");
  advise(plan.ray, "num_cpus_worker_node", cluster.cores, "for Ray on Spark: a whole node each");
  advise(plan.ray, "num_gpus_worker_node", cluster.gpus, "likewise");
}

void compare_with(const SparkConf& current, Plan& plan) {
  for (PlannedSetting& setting : plan.spark) {
    const auto found = current.find(setting.key);
    if (found != current.end()) setting.current = found->second;
  }
  const std::string_view master = conf_text(current, "spark.master");
  if (plan.cluster.gpus > 0 && !plan.cluster.is_single_node &&
      (master == "local" || master.starts_with("local["))) {
    plan.notes.emplace_back(
        "this session is local, where Spark schedules no GPUs and hangs if it is given GPU "
        "amounts; those settings are for a cluster");
  }
}

/// The notes repeat the marks, for the formats that have no room for those.
void mark_side_effects(Plan& plan) {
  std::map<SettingScope, std::vector<std::string_view>> keys;
  for (auto* settings : {&plan.spark, &plan.spark_worker}) {
    for (PlannedSetting& setting : *settings) {
      setting.side_effect = side_effect_of(setting.key, plan.cluster.manager);
      if (setting.side_effect) keys[setting.side_effect->scope].push_back(setting.key);
    }
  }
  for (const auto& [scope, marked] : keys) {
    plan.notes.push_back(fmt::format(
        "other jobs in the {} are affected by {}{}", name_of(scope), fmt::join(marked, ", "),
        scope == SettingScope::kSession
            ? "; use spark.conf.set for this job, since a cluster's configuration holds for every "
              "session"
            : ""));
  }
}

}  // namespace

std::vector<PlannedSetting> embedding_write_settings(const std::vector<std::string>& columns) {
  std::vector<PlannedSetting> settings;
  advise(settings, std::string(kLegacyListsKey), "true",
         "Spark writes embeddings to Parquet much faster as two-level lists; not to Delta");
  for (const std::string& column : columns) {
    advise(
        settings, fmt::format("spark.hadoop.parquet.enable.dictionary#{}.array", column), "false",
        "an embedding's values never repeat, which Parquet would find out anew in each row group");
  }
  advise(settings, "spark.hadoop.parquet.page.size", 256 * kKiB,
         "smaller pages of embeddings are less work for the garbage collector");
  return settings;
}

Plan make_plan(const PlanRequest& request) {
  Plan plan;
  plan.cluster = request.cluster;
  plan.runner = request.runner;
  if (request.model) plan.notes = request.model->notes;
  plan.layout = lay_out_executors(request, plan.notes);
  if (request.cluster.gpus > 0) {
    if (request.model) plan.task_gpu_bytes = request.model->gpu_bytes;
    if (!request.cluster.gpu_memory_bytes) {
      plan.notes.push_back(fmt::format("each GPU is taken to have {}; --gpu-memory gives its own",
                                       format_size(kAssumedGpuBytes)));
    }
  }
  if (request.cluster.manager == ClusterManager::kDatabricks) {
    advise_databricks(request, plan);
  } else {
    advise_executors(plan);
  }
  advise_discovery(request, plan);
  advise_partitions(request, plan);
  advise_adaptive_execution(plan);
  advise_arrow_batches(bytes_in_and_out(request), plan);
  advise_embedding_writes(request, plan);
  advise_ray(bytes_in_and_out(request), plan);
  compare_with(request.current, plan);
  mark_side_effects(plan);
  return plan;
}

}  // namespace stoker::cluster
