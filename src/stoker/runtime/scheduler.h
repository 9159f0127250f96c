#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/base/cancellation.h"
#include "stoker/base/clock.h"
#include "stoker/base/condition_variable.h"
#include "stoker/runtime/lane_group.h"
#include "stoker/runtime/stage_clock.h"

namespace stoker {

/// One stage's work on one batch.
struct Step {
  Stage stage = Stage::kRead;

  /// Runs without the scheduler's mutex. `lane` is null but in a lane step.
  std::function<void(Lane* lane)> work;

  /// Runs with the mutex, if `work` did not throw.
  std::function<void()> commit;

  int model = 0;  ///< Of a lane step: whose lane `work` is given.
};

/// What a scheduler works on. All but `cancellation` are called with the scheduler's mutex held.
class Workload {
 public:
  virtual ~Workload() = default;

  /// The most urgent step that needs a core, or that needs a lane. A step that is given is run.
  virtual std::optional<Step> next_helper_step() = 0;
  virtual std::optional<Step> next_lane_step(const LaneGroup& group) = 0;
  virtual bool has_lane_step(const LaneGroup& group) = 0;

  /// Threads are numbered from 0, the lanes first.
  virtual void on_activity(int thread, Stage stage, Activity from, Activity to) noexcept = 0;
  virtual void on_step_end() noexcept = 0;

  /// A step, or the choice of one, threw.
  virtual void on_failure(std::exception_ptr failure) noexcept = 0;

  virtual const Cancellation& cancellation() const = 0;
};

/// The pipeline's threads: one for each lane, and helpers, started as needed, for the other stages.
/// A thread sleeps until it is handed a step together with one of the cores. It lends the core out
/// while it is in a BlockingScope.
///
/// A core that comes free goes to a thread back from blocking, else to a helper step, else to a
/// lane: helper steps are short, and their number is bounded by the workload. The lanes that run
/// at once, of all groups, use no more than the cores between them.
class Scheduler {
 public:
  /// Returns once every lane has been opened on its thread. Throws what opening one threw.
  Scheduler(std::vector<std::shared_ptr<const Backend>> backends, int cores);

  /// No workload may be left.
  ~Scheduler();

  /// The number of the calling thread, which must be one of a scheduler's.
  static int this_thread();

  /// One for each model.
  const std::vector<std::shared_ptr<const Backend>>& backends() const { return backends_; }
  const std::vector<LaneGroup>& groups() const { return groups_; }

  /// Guards the scheduler and its workloads. It must be held to call any of the functions below.
  std::mutex& mutex() { return mutex_; }

  void add(Workload& workload);

  /// None of its steps may be running.
  void remove(Workload& workload);

  /// Starts every step that can start. The scheduler calls this itself whenever a step ends or
  /// blocks.
  void dispatch() noexcept;

  /// Whether a lane and a core are both unused.
  bool has_spare_capacity() const;

 private:
  class Worker;

  /// `group` is an index of `groups_`, or nothing for a helper.
  bool start_step(std::optional<int> group) noexcept;
  bool start_lane_step() noexcept;
  bool has_room_for(int group) const;
  bool wants_cores(int group) const;
  Worker& start_worker(std::optional<int> group, int lane = 0);
  void stop_workers() noexcept;

  const std::vector<std::shared_ptr<const Backend>> backends_;
  const std::vector<LaneGroup> groups_;
  const int cores_;

  std::mutex mutex_;
  int free_cores_;
  int lane_cores_ = 0;  ///< What the running lanes use, with their frameworks' threads.
  bool stopping_ = false;
  std::deque<Workload*> workloads_;  ///< The one served longest ago comes first.

  std::vector<std::unique_ptr<Worker>> workers_;
  std::deque<Worker*> idle_helpers_;
  std::vector<std::deque<Worker*>> idle_lanes_;  ///< By group.
  int turn_group_ = 0;                           ///< Whose lanes get cores first.
  std::optional<Stopwatch> turn_;                ///< Since its first step in this turn.
  std::deque<Worker*> back_from_blocking_;

  int unopened_lanes_ = 0;
  std::exception_ptr opening_failure_;
  std::condition_variable lane_opened_;
};

}  // namespace stoker
