#include "stoker/cluster/spark_log/unlogged_executors.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include "stoker/base/number_text.h"

namespace stoker::cluster {
namespace {

/// A number of cores or GPUs; 0 if it is not set.
int conf_count(const SparkConf& conf, std::string_view key) {
  return std::clamp(number_in(conf_text(conf, key), 0), 0, kMostExecutorCores);
}

/// The most cores and GPUs that the tasks of any one unannounced executor held at once.
std::pair<int, int> most_held_by_tasks(const SparkHistory& history) {
  std::vector<std::tuple<int, int64_t, double, double>> changes;
  for (const LoggedStage& stage : history.stages) {
    const TaskRequest& request = stage.request;
    for (const LoggedTask& task : stage.tasks) {
      if (history.executors[task.executor].cores > 0) continue;
      // A slot is given out again a little before the driver notes that its task has finished.
      changes.emplace_back(task.executor, task.launched, request.cpus, request.gpus);
      changes.emplace_back(task.executor, task.finished - task.overhead, -request.cpus,
                           -request.gpus);
    }
  }
  std::ranges::sort(changes);
  double cores = 0;
  double gpus = 0;
  double most_cores = 1;
  double most_gpus = 0;
  for (const auto& [executor, time, more_cores, more_gpus] : changes) {
    most_cores = std::max(most_cores, cores += more_cores);
    most_gpus = std::max(most_gpus, gpus += more_gpus);
  }
  const auto whole = [](double count) {
    return static_cast<int>(std::min<double>(std::ceil(count - 1e-6), kMostExecutorCores));
  };
  return {whole(most_cores), whole(most_gpus)};
}

void size_unannounced(const SparkConf& conf, SparkHistory& history) {
  const int64_t count = std::ranges::count(history.executors, 0, &LoggedExecutor::cores);
  if (count == 0) return;
  auto [cores, gpus] = most_held_by_tasks(history);
  int known_cores = conf_count(conf, kExecutorCoresKey);
  int known_gpus = conf_count(conf, kExecutorGpusKey);
  for (const LoggedExecutor& executor : history.executors) {
    if (executor.cores == 0 || executor.profile != 0) continue;
    known_cores = executor.cores;
    known_gpus = executor.gpus;
  }
  if (known_cores > 0) cores = known_cores;
  if (known_gpus > 0) gpus = known_gpus;
  for (LoggedExecutor& executor : history.executors) {
    if (executor.cores > 0) continue;
    executor.cores = cores;
    executor.gpus = gpus;
    executor.has_known_cores = known_cores > 0;
  }
  history.warnings.push_back(fmt::format(
      "the log lacks the start of {}; each is taken to have {} and {}{}",
      count_of(count, "executor"), count_of(gpus, "GPU"), count_of(cores, "core"),
      known_cores > 0 ? "" : ", the most that tasks held at once, and spare cores go unnoticed"));
}

void complete_lifetimes(int64_t end, SparkHistory& history) {
  std::vector<int64_t> first_launches(history.executors.size(), end);
  for (const LoggedStage& stage : history.stages) {
    for (const LoggedTask& task : stage.tasks) {
      first_launches[task.executor] = std::min(first_launches[task.executor], task.launched);
    }
  }
  for (size_t index = 0; index < first_launches.size(); ++index) {
    LoggedExecutor& executor = history.executors[index];
    if (executor.added == 0) executor.added = first_launches[index];
    executor.removed = std::max(std::min(executor.removed, end), executor.added);
  }
}

void find_unclaimed_gpus(const SparkConf& conf, std::vector<LoggedExecutor>& executors) {
  std::set<std::string_view> hosts;
  for (const LoggedExecutor& executor : executors) hosts.insert(executor.host);
  const bool may_share_workers =
      conf.contains(kExecutorCoresKey) && hosts.size() < executors.size();
  if (may_share_workers) return;
  const int worker_gpus = conf_count(conf, "spark.worker.resource.gpu.amount");
  for (LoggedExecutor& executor : executors) {
    if (executor.gpus > 0) executor.unclaimed_gpus = std::max(worker_gpus - executor.gpus, 0);
  }
}

}  // namespace

void complete_executors(const SparkConf& conf, int64_t end, SparkHistory& history) {
  complete_lifetimes(end, history);
  size_unannounced(conf, history);
  if (history.is_databricks) find_unclaimed_gpus(conf, history.executors);
}

}  // namespace stoker::cluster
