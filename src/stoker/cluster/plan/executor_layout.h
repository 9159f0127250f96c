#pragma once

// How a cluster's cores, GPUs and memory are shared out among executors and their tasks.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/cluster/plan/plan_request.h"

namespace stoker::cluster {

/// An executor has one GPU. On Databricks, and where there are no GPUs, it has a whole node.
struct ExecutorLayout {
  int executors = 1;  ///< In the whole cluster.
  int cores = 1;
  int gpus = 0;
  int tasks = 1;      ///< At once on each GPU or, without any, on the executor.
  int task_cpus = 1;  ///< A task's share of the cores.
  std::string why_tasks;

  int64_t worker_bytes = 0;           ///< An estimate of the memory of each task's Python process.
  std::optional<int64_t> heap_bytes;  ///< Absent if Spark's own value can stay.

  int cores_per_gpu() const { return cores / std::max(gpus, 1); }
  int executor_tasks() const { return std::max(gpus, 1) * tasks; }
  int slots() const { return executors * executor_tasks(); }
};

/// Adds what the user should know to `notes`. Throws UsageError if the model does not fit a GPU,
/// or the cluster cannot run the tasks that were asked for.
ExecutorLayout lay_out_executors(const PlanRequest& request, std::vector<std::string>& notes);

inline constexpr int kMostTasksPerGpu = 64;

/// `spark.task.resource.gpu.amount`. Spark runs floor(1 / amount) tasks, so 1/6 is "0.166666": the
/// nearer 0.1667 would give five. Both of these throw UsageError outside 1 to kMostTasksPerGpu.
std::string task_gpu_amount(int tasks_per_gpu);

/// An actor's `num_gpus`, which Ray counts in ten-thousandths.
double ray_gpu_share(int actors_per_gpu);

}  // namespace stoker::cluster
