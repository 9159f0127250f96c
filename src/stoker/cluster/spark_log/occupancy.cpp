#include "stoker/cluster/spark_log/occupancy.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace stoker::cluster {
namespace {

struct StagedTask {
  LoggedTask* task = nullptr;
  const LoggedStage* stage = nullptr;
};

/// Follows one executor's tasks through time.
class ExecutorSweep {
 public:
  ExecutorSweep(const LoggedExecutor& executor, bool of_gpus, StepCurve& with_task,
                StepCurve& without_python)
      : executor_(executor),
        of_gpus_(of_gpus),
        with_task_(with_task),
        without_python_(without_python),
        gpus_(executor.gpus) {}

  /// In the order of their launches.
  void run(const std::vector<StagedTask>& tasks) {
    for (const StagedTask& next : tasks) {
      const int64_t launched = next.task->launched;
      while (!ends_.empty() && ends_.top().first <= launched) end_first(ends_.top().first);
      // A slot is given out again a little before the driver notes that its task has finished.
      while (!ends_.empty() && !has_room(next.stage->request)) end_first(launched);
      advance(launched);
      begin(next);
    }
    while (!ends_.empty()) end_first(ends_.top().first);
  }

 private:
  static constexpr double kRounding = 1e-9;

  struct Gpu {
    double given = 0;
    int tasks = 0;
    int python_tasks = 0;
    int sharers = 0;    ///< With the Python tasks that asked for no GPU.
    double served = 0;  ///< The time that a sharer would have had so far.
  };

  struct Running {
    StagedTask staged;
    std::vector<int> gpus = {};
    int shared = -1;
    double served_before = 0;
  };

  std::vector<int> gpus_for(const TaskRequest& request) const {
    std::vector<int> chosen;
    for (int gpu = 0; gpu < executor_.gpus && std::ssize(chosen) < request.gpus; ++gpu) {
      if (gpus_[gpu].given + std::min(request.gpus, 1.0) <= 1 + kRounding) chosen.push_back(gpu);
    }
    return chosen;
  }

  bool has_room(const TaskRequest& request) const {
    return cores_ + request.cpus <= executor_.cores + kRounding &&
           (executor_.gpus == 0 || std::ssize(gpus_for(request)) >= request.gpus);
  }

  /// Adds a task for 1, and takes it away for -1.
  void count(const Running& running, int sign) {
    const LoggedStage& stage = *running.staged.stage;
    cores_ += sign * stage.request.cpus;
    for (const int index : running.gpus) {
      Gpu& gpu = gpus_[index];
      gpu.given += sign * std::min(stage.request.gpus, 1.0);
      gpu.tasks += sign;
      if (stage.runs_python) gpu.python_tasks += sign;
    }
    if (running.shared >= 0) gpus_[running.shared].sharers += sign;
    if (running.gpus.empty() && stage.runs_python) unassigned_ += sign;
  }

  void begin(const StagedTask& staged) {
    Running running{staged, gpus_for(staged.stage->request)};
    if (!running.gpus.empty()) {
      running.shared = running.gpus.front();
    } else if (staged.stage->runs_python && executor_.gpus > 0) {
      // stoker's tasks spread over the GPUs, and others take the first.
      const auto emptiest = std::ranges::min_element(gpus_, {}, &Gpu::sharers) - gpus_.begin();
      running.shared = staged.stage->runs_stoker ? static_cast<int>(emptiest) : 0;
    }
    if (running.shared >= 0) running.served_before = gpus_[running.shared].served;
    count(running, 1);
    ends_.emplace(staged.task->finished, begun_.size());
    begun_.push_back(std::move(running));
  }

  void end_first(int64_t time) {
    advance(time);
    const Running& running = begun_[ends_.top().second];
    ends_.pop();
    count(running, -1);
    LoggedTask& task = *running.staged.task;
    if (running.shared < 0 || now_ <= task.launched) return;
    task.gpu_share = static_cast<float>((gpus_[running.shared].served - running.served_before) /
                                        static_cast<double>(now_ - task.launched));
  }

  void advance(int64_t time) {
    if (time <= now_) return;
    int with_python = unassigned_;
    int with_any = unassigned_;
    for (Gpu& gpu : gpus_) {
      if (gpu.sharers > 0) gpu.served += static_cast<double>(time - now_) / gpu.sharers;
      if (gpu.python_tasks > 0) ++with_python;
      if (gpu.tasks > 0) ++with_any;
    }
    with_python = std::min(with_python, executor_.gpus);
    const int64_t from = std::max(now_, executor_.added);
    const int64_t to = std::min(time, executor_.removed);
    if (!ends_.empty()) {
      with_task_.add(from, to, of_gpus_ ? with_python : std::min<double>(cores_, executor_.cores));
      without_python_.add(from, to, std::min(with_any, executor_.gpus) - with_python);
    }
    now_ = time;
  }

  using End = std::pair<int64_t, size_t>;  ///< With the task's place in `begun_`.

  const LoggedExecutor& executor_;
  bool of_gpus_;
  StepCurve& with_task_;
  StepCurve& without_python_;

  int64_t now_ = 0;
  double cores_ = 0;
  int unassigned_ = 0;
  std::vector<Gpu> gpus_;
  std::vector<Running> begun_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
};

std::vector<BusyPeriod> busy_periods(const std::vector<LoggedStage>& stages) {
  std::vector<BusyPeriod> periods;
  for (size_t index = 0; index < stages.size(); ++index) {
    const LoggedStage& stage = stages[index];
    if (periods.empty() || periods.back().end <= stage.start) {
      periods.push_back({stage.start, stage.end, index});
    }
    periods.back().end = std::max(periods.back().end, stage.end);
    ++periods.back().stages;
  }
  return periods;
}

}  // namespace

void StepCurve::add(int64_t from, int64_t to, double amount) {
  if (from >= to || amount == 0) return;
  if (!steps_.empty() && steps_.back().time == from) {
    steps_.back().level += amount;
  } else {
    steps_.push_back({from, amount});
  }
  steps_.push_back({to, -amount});
}

void StepCurve::close() {
  std::ranges::sort(steps_, {}, &Step::time);
  for (size_t index = 1; index < steps_.size(); ++index) {
    const Step& before = steps_[index - 1];
    Step& step = steps_[index];
    step.level += before.level;
    step.area = before.area + before.level * static_cast<double>(step.time - before.time);
  }
}

double StepCurve::area_until(int64_t time) const {
  const auto after = std::ranges::upper_bound(steps_, time, {}, &Step::time);
  if (after == steps_.begin()) return 0;
  if (after == steps_.end()) return total();
  const Step& step = *std::prev(after);
  return step.area + step.level * static_cast<double>(time - step.time);
}

Occupancy::Occupancy(SparkHistory& history) : periods_(busy_periods(history.stages)) {
  of_gpus_ = std::ranges::any_of(history.executors,
                                 [](const LoggedExecutor& executor) { return executor.gpus > 0; });
  std::vector<std::vector<StagedTask>> by_executor(history.executors.size());
  for (LoggedStage& stage : history.stages) {
    for (LoggedTask& task : stage.tasks) by_executor[task.executor].push_back({&task, &stage});
  }
  for (size_t index = 0; index < by_executor.size(); ++index) {
    const LoggedExecutor& executor = history.executors[index];
    held_.add(executor.added, executor.removed,
              of_gpus_ ? executor.gpus + executor.unclaimed_gpus : executor.cores);
    std::vector<StagedTask>& tasks = by_executor[index];
    std::ranges::stable_sort(tasks, {}, [](const StagedTask& each) { return each.task->launched; });
    ExecutorSweep(executor, of_gpus_, with_task_, without_python_).run(tasks);
    StepCurve& filled = filled_[executor.profile];
    for (const auto& [task, stage] : tasks) {
      filled.add(task->launched, task->finished, 1.0 / task_slots(executor, stage->request));
    }
  }
  for (StepCurve* curve : {&held_, &with_task_, &without_python_}) curve->close();
  for (auto& [profile, curve] : filled_) curve.close();
}

HeldHours Occupancy::hours() const {
  HeldHours hours{.of_gpus = of_gpus_,
                  .held = held_.total() / kMillisecondsInHour,
                  .with_task = with_task_.total() / kMillisecondsInHour,
                  .without_python = without_python_.total() / kMillisecondsInHour};
  double in_stages = 0;
  for (const BusyPeriod& period : periods_) in_stages += held_hours(period.start, period.end);
  const double first_to_last = held_hours(periods_.front().start, periods_.back().end);
  hours.idle_in_stages = std::max(in_stages - hours.with_task - hours.without_python, 0.0);
  hours.idle_between_stages = std::max(first_to_last - in_stages, 0.0);
  hours.idle_outside_stages = std::max(hours.held - first_to_last, 0.0);
  return hours;
}

double Occupancy::held_hours(int64_t from, int64_t to) const {
  return held_.integral(from, to) / kMillisecondsInHour;
}

double Occupancy::executor_milliseconds(int64_t profile, int64_t from, int64_t to) const {
  const auto found = filled_.find(profile);
  return found == filled_.end() ? 0 : found->second.integral(from, to);
}

int task_slots(const LoggedExecutor& executor, const TaskRequest& request) {
  double slots = std::floor(executor.cores / request.cpus);
  if (request.gpus > 0) {
    slots = std::min(slots, request.gpus < 1 ? executor.gpus * std::floor(1 / request.gpus)
                                             : std::floor(executor.gpus / request.gpus));
  }
  return std::max(static_cast<int>(slots), 1);
}

}  // namespace stoker::cluster
