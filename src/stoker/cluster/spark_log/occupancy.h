#pragma once

// What the executors' GPUs, or cores, were doing at each moment of an application.

#include <cstdint>
#include <map>
#include <vector>

#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

/// A quantity that changes in steps.
class StepCurve {
 public:
  void add(int64_t from, int64_t to, double amount);

  /// Call it once, between the last `add` and the first `integral`.
  void close();

  double integral(int64_t from, int64_t to) const { return area_until(to) - area_until(from); }
  double total() const { return steps_.empty() ? 0 : steps_.back().area; }

 private:
  struct Step {
    int64_t time = 0;
    double level = 0;  ///< From then on. Before `close`, the change.
    double area = 0;   ///< Until then.
  };

  double area_until(int64_t time) const;

  std::vector<Step> steps_;
};

/// A time in which some stage was always running.
struct BusyPeriod {
  int64_t start = 0;
  int64_t end = 0;
  size_t first_stage = 0;  ///< In `SparkHistory::stages`, which has the others right after it.
  size_t stages = 0;
};

/// GPU-hours or, if no executor had a GPU, core-hours. All the others add up to `held`.
struct HeldHours {
  bool of_gpus = false;
  double held = 0;
  double with_task = 0;       ///< For GPUs, one that runs Python. The log cannot show how busy.
  double without_python = 0;  ///< GPUs that only other tasks held.

  // With no task at all.
  double idle_in_stages = 0;
  double idle_between_stages = 0;
  double idle_outside_stages = 0;  ///< Before the first and after the last.

  const char* unit() const { return of_gpus ? "GPU-hours" : "core-hours"; }
  double idle() const { return idle_in_stages + idle_between_stages + idle_outside_stages; }
};

inline constexpr double kMillisecondsInHour = 3'600'000;

/// The log does not say which GPU a task had, so this gives them out again as Spark does: the
/// first with room. A Python task that asked for none counts as having one that is free.
class Occupancy {
 public:
  /// Sets each task's `gpu_share`. The history must have a stage.
  explicit Occupancy(SparkHistory& history);

  const std::vector<BusyPeriod>& periods() const { return periods_; }
  bool is_of_gpus() const { return of_gpus_; }
  HeldHours hours() const;

  double held_hours(int64_t from, int64_t to) const;

  /// The executors' worth of slots that ran a task, of any stage, times the milliseconds.
  double executor_milliseconds(int64_t profile, int64_t from, int64_t to) const;

 private:
  bool of_gpus_ = false;
  std::vector<BusyPeriod> periods_;
  StepCurve held_;
  StepCurve with_task_;
  StepCurve without_python_;
  std::map<int64_t, StepCurve> filled_;  ///< By the executors' profile.
};

/// The tasks that an executor runs at once, by Spark's rule; at least one.
int task_slots(const LoggedExecutor& executor, const TaskRequest& request);

}  // namespace stoker::cluster
