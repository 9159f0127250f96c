#include "stoker/cluster/plan/executor_layout.h"

#include <algorithm>
#include <cstdlib>

#include "stoker/base/error.h"

namespace stoker::cluster {
namespace {

constexpr int64_t kLeastHeapBytes = kGiB;

/// From 32 GiB on, the JVM's pointers double in size.
constexpr int64_t kMostHeapBytes = 31 * kGiB;

struct TaskCount {
  int tasks = 1;
  std::string reason;
};

TaskCount ideal_tasks(const PlanRequest& request, int cores) {
  const bool is_stoker = request.runner == Runner::kStoker;
  if (request.cluster.gpus == 0) {
    if (!is_stoker) return {cores, "a UDF spends much of its time on one core"};
    if (request.cluster.manager == ClusterManager::kDatabricks) {
      return {cores, "Spark's default, which slows no other job on the cluster"};
    }
    return {std::max(cores / 4, 1), "a task's cores share one copy of the model"};
  }
  if (is_stoker) return {2, "one keeps the GPU fed while another starts or ends"};
  return {4, "a UDF leaves the GPU idle while it reads and tokenizes"};
}

/// The interpreter with its libraries and queues, the weights while they load, and CUDA's own.
int64_t python_worker_bytes(const PlanRequest& request) {
  return (request.runner == Runner::kStoker ? 512 * kMiB : 1280 * kMiB) +
         (request.model ? request.model->weight_bytes : 0) + (request.cluster.gpus > 0 ? kGiB : 0);
}

/// One GPU's part of a node's memory, or all of it without any, less a tenth for the system.
int64_t executor_bytes(const Cluster& cluster) {
  return *cluster.memory_bytes / std::max(cluster.gpus, 1) / 10 * 9;
}

/// What is left for the Python workers of one GPU, or of a node that has none. Databricks sizes the
/// heap itself, and is taken to give it half.
int64_t python_room_bytes(const Cluster& cluster) {
  const int64_t share = executor_bytes(cluster);
  return cluster.manager == ClusterManager::kDatabricks ? share / 2
                                                        : share - kLeastHeapBytes * 3 / 2;
}

int64_t gpu_bytes(const Cluster& cluster) {
  return cluster.gpu_memory_bytes.value_or(kAssumedGpuBytes);
}

/// The count nearest the ideal that memory allows, and that the cores divide into: Spark then finds
/// the same number of slots by cores as by GPUs.
TaskCount choose_tasks(const PlanRequest& request, const ExecutorLayout& layout) {
  const Cluster& cluster = request.cluster;
  const int cores = layout.cores_per_gpu();
  TaskCount ideal = ideal_tasks(request, cores);
  int64_t most = cores;
  const auto limit = [&](int64_t room, int64_t each, std::string_view kind) {
    if (room / each >= most) return;
    most = room / each;
    if (most >= ideal.tasks) return;
    ideal.reason = fmt::format("each takes about {} of the {} of {} that they share",
                               format_size(each), format_size(std::max<int64_t>(room, 0)), kind);
  };
  if (cluster.gpus > 0 && request.model && request.model->gpu_bytes > 0) {
    limit(gpu_bytes(cluster), request.model->gpu_bytes, "GPU memory");
  }
  if (cluster.memory_bytes) {
    limit(python_room_bytes(cluster), layout.worker_bytes, "memory");
  }

  int chosen = 1;
  for (int tasks = 2; tasks <= most; ++tasks) {
    if (cores / (cores / tasks) != tasks) continue;
    if (std::abs(tasks - ideal.tasks) < std::abs(chosen - ideal.tasks)) chosen = tasks;
  }
  if (chosen == 1 && ideal.tasks > 1 && most == cores) {
    return {1, fmt::format("a GPU's cores, {}, do not divide in two", cores)};
  }
  return {chosen, ideal.reason};
}

void check_gpu_memory(const PlanRequest& request, int tasks, std::vector<std::string>& notes) {
  if (!request.model) {
    notes.push_back(fmt::format(
        "a task has {} of GPU memory; give --model or --task-gpu-memory to check that it fits",
        format_size(gpu_bytes(request.cluster) / tasks)));
    return;
  }
  const ModelNeeds& model = *request.model;
  if (model.gpu_bytes == 0) return;
  const int64_t memory = gpu_bytes(request.cluster);
  if (const int64_t fit = memory / model.least_gpu_bytes; fit < tasks) {
    throw UsageError(
        "a task needs about {} of GPU memory, and a GPU has {}{}; {}",
        format_size(model.least_gpu_bytes), format_size(memory),
        request.cluster.gpu_memory_bytes ? "" : " unless --gpu-memory says otherwise",
        fit > 0 ? fmt::format("--tasks-per-gpu can be {} at most", fit) : "the model does not fit");
  }
  if (memory / tasks < model.gpu_bytes) {
    notes.push_back(
        fmt::format("a task has {} of GPU memory and could use {}, so its batches shrink",
                    format_size(memory / tasks), format_size(model.gpu_bytes)));
  }
}

/// Rows stream through the JVM, so half of the memory is plenty.
std::optional<int64_t> heap_bytes(const Cluster& cluster, const ExecutorLayout& layout,
                                  std::vector<std::string>& notes) {
  if (cluster.manager == ClusterManager::kDatabricks) {
    notes.push_back(fmt::format(
        "the Python workers take about {} on each node, beside the heap that Databricks sets",
        format_size(layout.executor_tasks() * layout.worker_bytes)));
    return std::nullopt;
  }
  if (!cluster.memory_bytes) return std::nullopt;
  const int64_t share = executor_bytes(cluster);
  const int64_t left = (share - layout.tasks * layout.worker_bytes) / 11 * 10;
  if (left < kLeastHeapBytes) {
    notes.push_back(fmt::format(
        "memory is short: an executor has {}, for a JVM of {} and about {} of Python workers",
        format_size(share), format_size(kLeastHeapBytes),
        format_size(layout.tasks * layout.worker_bytes)));
  }
  return std::clamp(std::min(share / 2, left), kLeastHeapBytes, kMostHeapBytes);
}

/// 1 / `count`, rounded down to a whole number of `1 / units`.
double share_rounded_down(int count, int units) {
  if (count < 1 || count > kMostTasksPerGpu) {
    throw UsageError("a GPU can be shared by 1 to {} tasks, not {}", kMostTasksPerGpu, count);
  }
  const int share = units / count;
  return static_cast<double>(share) / units;
}

}  // namespace

ExecutorLayout lay_out_executors(const PlanRequest& request, std::vector<std::string>& notes) {
  const Cluster& cluster = request.cluster;
  if (cluster.cores < std::max(cluster.gpus, 1)) {
    throw UsageError("--cores must be at least --gpus, {}: each GPU's task needs a core",
                     cluster.gpus);
  }
  const int per_node =
      cluster.manager == ClusterManager::kDatabricks ? 1 : std::max(cluster.gpus, 1);
  ExecutorLayout layout;
  layout.executors = cluster.nodes * per_node;
  layout.cores = cluster.cores / per_node;
  layout.gpus = cluster.gpus / per_node;
  layout.worker_bytes = python_worker_bytes(request);

  if (request.tasks_per_gpu && cluster.gpus == 0) throw UsageError("--tasks-per-gpu needs --gpus");
  if (request.tasks_per_gpu > layout.cores_per_gpu()) {
    throw UsageError(
        "--tasks-per-gpu can be {} at most: a task needs a core, and a GPU has no more",
        layout.cores_per_gpu());
  }
  const TaskCount count = request.tasks_per_gpu ? TaskCount{*request.tasks_per_gpu, "as asked"}
                                                : choose_tasks(request, layout);
  layout.tasks = count.tasks;
  layout.why_tasks = count.reason;
  layout.task_cpus = layout.cores / layout.executor_tasks();
  if (cluster.gpus > 0) check_gpu_memory(request, layout.tasks, notes);
  layout.heap_bytes = heap_bytes(cluster, layout, notes);

  const int used = per_node * layout.executor_tasks() * layout.task_cpus;
  if (used < cluster.cores) {
    notes.push_back(fmt::format("tasks use {} of each node's {} cores", used, cluster.cores));
  }
  return layout;
}

std::string task_gpu_amount(int tasks_per_gpu) {
  return fmt::format("{:g}", share_rounded_down(tasks_per_gpu, 1'000'000));
}

double ray_gpu_share(int actors_per_gpu) { return share_rounded_down(actors_per_gpu, 10'000); }

}  // namespace stoker::cluster
