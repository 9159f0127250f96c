#include "stoker/cluster/spark_log/stage_use.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "stoker/base/median.h"

namespace stoker::cluster {
namespace {

/// An executor that could run the stage's tasks, from when to when.
struct ExecutorInterval {
  const LoggedExecutor* executor = nullptr;
  int64_t from = 0;
  int64_t to = 0;
  std::vector<int64_t> finishes = {};  ///< Of its tasks, the latest first.

  double milliseconds() const { return static_cast<double>(to - from); }

  /// The time that `count` things, each enough for a task, must have stood idle at the end.
  double idle_tail(int count) const {
    const int used = std::min<int64_t>(count, std::ssize(finishes));
    double idle = (count - used) * milliseconds();
    for (const int64_t finish : std::span(finishes).first(used)) {
      idle += static_cast<double>(to - std::clamp(finish, from, to));
    }
    return idle;
  }
};

/// `up` has the executors that were there when the stage started, and `coming` the later ones.
std::vector<ExecutorInterval> intervals_during(const LoggedStage& stage,
                                               const std::vector<LoggedExecutor>& executors,
                                               const std::set<int>& up,
                                               std::span<const int> coming) {
  std::map<int, std::vector<int64_t>> finishes;
  for (const LoggedTask& task : stage.tasks) finishes[task.executor].push_back(task.finished);
  std::vector<ExecutorInterval> intervals;
  const auto interval_of = [&](int index) {
    const LoggedExecutor& executor = executors[index];
    const int64_t from = std::clamp(executor.added, stage.start, stage.end);
    return ExecutorInterval{&executor, from, std::clamp(executor.removed, from, stage.end)};
  };
  for (auto& [index, times] : finishes)
    intervals.emplace_back(interval_of(index)).finishes.swap(times);
  const auto add_unused = [&](int index) {
    const ExecutorInterval interval = interval_of(index);
    if (interval.from < interval.to && !finishes.contains(index) &&
        interval.executor->profile == intervals.front().executor->profile) {
      intervals.push_back(interval);
    }
  };
  std::ranges::for_each(up, add_unused);
  for (const int index : coming) {
    if (executors[index].added >= stage.end) break;
    add_unused(index);
  }
  for (ExecutorInterval& interval : intervals) std::ranges::sort(interval.finishes, std::greater());
  return intervals;
}

/// An executor that replaces a lost one is not counted beside it.
void count_at_peak(const std::vector<ExecutorInterval>& intervals, const TaskRequest& request,
                   StageUse& use) {
  const auto gone = [](const ExecutorInterval& interval) {
    return std::max(interval.to, interval.from + 1);
  };
  std::vector<std::pair<int64_t, int>> changes;
  for (const ExecutorInterval& interval : intervals)
    changes.insert(changes.end(), {{interval.from, 1}, {gone(interval), -1}});
  std::ranges::sort(changes);
  int most = 0;
  int up = 0;
  for (const auto& [time, change] : changes) {
    up += change;
    if (up <= most) continue;
    most = up;
    use.peak = time;
  }
  for (const ExecutorInterval& interval : intervals) {
    if (use.peak < interval.from || use.peak >= gone(interval)) continue;
    if (use.executors++ == 0) use.executor = *interval.executor;
    use.cores += interval.executor->cores;
    use.gpus += interval.executor->gpus;
    use.slots += task_slots(*interval.executor, request);
  }
}

void measure_partitions(const LoggedStage& stage, StageUse& use) {
  std::vector<LoggedTask> done = stage.tasks;
  use.failed_tasks = std::ranges::count(done, TaskOutcome::kFailed, &LoggedTask::outcome);
  std::erase_if(done,
                [](const LoggedTask& task) { return task.outcome != TaskOutcome::kSucceeded; });

  // A speculative copy may succeed too.
  std::ranges::sort(
      done, {}, [](const LoggedTask& task) { return std::pair(task.partition, task.finished); });
  done.erase(std::ranges::unique(done, {}, &LoggedTask::partition).begin(), done.end());
  use.done = done;
  double time = 0;
  double jvm_time = 0;
  for (const LoggedTask& task : done) {
    time += static_cast<double>(task.milliseconds());
    jvm_time += static_cast<double>(std::min(task.jvm_time, task.milliseconds()));
    use.rows.push_back(task.rows);
    use.milliseconds.push_back(task.milliseconds());
  }
  use.jvm_share = time > 0 ? jvm_time / time : 0;

  std::ranges::sort(done, {}, &LoggedTask::launched);
  std::vector<int64_t> first_wave;
  for (const LoggedTask& task : std::span(done).first(std::min(use.slots, std::ssize(done)))) {
    first_wave.push_back(task.milliseconds());
    use.first_wave_end = task.launched;
  }
  use.first_wave_milliseconds = lower_median(std::move(first_wave));
}

StageUse measure_use(const LoggedStage& stage, const std::vector<ExecutorInterval>& intervals,
                     const SparkHistory& history, const Occupancy& occupancy) {
  StageUse use;
  count_at_peak(intervals, stage.request, use);

  double executor_time = 0;
  double held_time = 0;
  double slot_time = 0;
  double gpu_time = 0;
  double idle_slot_time = 0;
  double idle_gpu_time = 0;
  const int gpus_of_task = static_cast<int>(std::ceil(stage.request.gpus));
  for (const ExecutorInterval& interval : intervals) {
    const int slots = task_slots(*interval.executor, stage.request);
    executor_time += interval.milliseconds();
    held_time +=
        interval.milliseconds() * (occupancy.is_of_gpus()
                                       ? interval.executor->gpus + interval.executor->unclaimed_gpus
                                       : interval.executor->cores);
    slot_time += slots * interval.milliseconds();
    idle_slot_time += interval.idle_tail(slots);
    const int gpus = gpus_of_task > 0 ? interval.executor->gpus / gpus_of_task : 0;
    gpu_time += gpus * interval.milliseconds();
    idle_gpu_time += interval.idle_tail(gpus);
  }
  double task_time = 0;
  double others_time =
      occupancy.executor_milliseconds(use.executor.profile, stage.start, stage.end);
  for (const LoggedTask& task : stage.tasks) {
    const auto time = static_cast<double>(task.milliseconds());
    task_time += time;
    others_time -= time / task_slots(history.executors[task.executor], stage.request);
  }
  const auto share = [](double part, double whole) {
    return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0;
  };
  use.busy_share = share(task_time, slot_time);
  use.others_share = std::min(share(others_time, executor_time), 1 - use.busy_share);
  use.held_hours = held_time * (1 - use.others_share) / kMillisecondsInHour;
  use.idle_tail_share = share(idle_slot_time, slot_time);
  use.idle_gpu_tail_share = share(idle_gpu_time, gpu_time);
  measure_partitions(stage, use);
  return use;
}

}  // namespace

std::vector<StageUse> measure_uses(const SparkHistory& history, const Occupancy& occupancy) {
  const std::vector<LoggedExecutor>& executors = history.executors;
  std::vector<int> arrivals(executors.size());
  std::iota(arrivals.begin(), arrivals.end(), 0);
  std::ranges::stable_sort(arrivals, {}, [&](int index) { return executors[index].added; });

  std::span<const int> coming = arrivals;
  std::set<int> up;
  std::vector<StageUse> uses;
  uses.reserve(history.stages.size());
  for (const LoggedStage& stage : history.stages) {
    for (; !coming.empty() && executors[coming.front()].added <= stage.start;
         coming = coming.subspan(1)) {
      up.insert(coming.front());
    }
    std::erase_if(up, [&](int index) { return executors[index].removed <= stage.start; });
    uses.push_back(
        measure_use(stage, intervals_during(stage, executors, up, coming), history, occupancy));
  }
  return uses;
}

}  // namespace stoker::cluster
