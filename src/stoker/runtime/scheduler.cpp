#include "stoker/runtime/scheduler.h"

#include <algorithm>
#include <thread>
#include <utility>

#include <pthread.h>

#include "stoker/base/blocking.h"
#include "stoker/base/forks.h"
#include "stoker/base/threads.h"
#include "stoker/base/transformed.h"

namespace stoker {
namespace {

/// Long, because cores stand idle whenever they gather for a lane that needs several.
constexpr double kTurnSeconds = 1;

thread_local int worker_number = 0;

template <class Function>
std::exception_ptr failure_of(const Function& function) noexcept {
  try {
    function();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

/// One thread of the scheduler.
class Scheduler::Worker final : public BlockingObserver {
 public:
  Worker(Scheduler& scheduler, std::optional<int> group, int lane)
      : scheduler_(scheduler),
        number_(static_cast<int>(scheduler.workers_.size())),
        lane_cores_(group ? scheduler.groups_[*group].backend.cores_per_lane : 0),
        needs_core_(!group || lane_cores_ > 0),
        thread_(
            start_thread([=, this] { group ? serve_as_lane(*group, lane) : serve_as_helper(); })) {}

  ~Worker() override {
    wake_.notify_one();
    thread_.join();
  }

  void begin(Workload& workload, Step step) {
    workload_ = &workload;
    step_ = std::move(step);
    resume();
  }

  /// Lets the thread start or go on with its step, on one of the free cores.
  void resume() {
    if (needs_core_) --scheduler_.free_cores_;
    scheduler_.lane_cores_ += lane_cores_;
    may_run_ = true;
    workload_->on_activity(number_, step_.stage, Activity::kNone, Activity::kComputing);
    wake_.notify_one();
  }

  void before_blocking() noexcept override {
    const std::lock_guard lock(scheduler_.mutex_);
    pause(Activity::kBlocked);
    scheduler_.dispatch();
  }

  void after_blocking() noexcept override {
    std::unique_lock lock(scheduler_.mutex_);
    workload_->on_activity(number_, step_.stage, Activity::kBlocked, Activity::kNone);
    scheduler_.back_from_blocking_.push_back(this);
    scheduler_.dispatch();
    wake_.wait(lock, [this] { return may_run_; });
  }

 private:
  void pause(Activity next) {
    if (needs_core_) ++scheduler_.free_cores_;
    scheduler_.lane_cores_ -= lane_cores_;
    may_run_ = false;
    workload_->on_activity(number_, step_.stage, Activity::kComputing, next);
  }

  void serve_as_helper() {
    pthread_setname_np(pthread_self(), "stoker-helper");
    BlockingObserver::current = this;
    serve({}, scheduler_.idle_helpers_);
  }

  void serve_as_lane(int group, int index) {
    pthread_setname_np(pthread_self(), "stoker-lane");
    std::vector<std::unique_ptr<Lane>> lanes(scheduler_.backends_.size());
    const std::exception_ptr failure = failure_of([&] {
      for (const int model : scheduler_.groups_[group].models) {
        lanes[model] = scheduler_.backends_[model]->open_lane(index);
      }
    });
    {
      const std::lock_guard lock(scheduler_.mutex_);
      if (!scheduler_.opening_failure_) scheduler_.opening_failure_ = failure;
      if (--scheduler_.unopened_lanes_ == 0) scheduler_.lane_opened_.notify_one();
    }
    serve(lanes, scheduler_.idle_lanes_[group]);
  }

  /// `lanes` are by model.
  void serve(std::span<const std::unique_ptr<Lane>> lanes, std::deque<Worker*>& idle) {
    worker_number = number_;
    std::unique_lock lock(scheduler_.mutex_);
    while (true) {
      wake_.wait(lock, [this] { return may_run_ || scheduler_.stopping_; });
      if (!may_run_) return;

      lock.unlock();
      thread_cancellation = &workload_->cancellation();
      std::exception_ptr failure = failure_of([&] {
        if (!lanes.empty()) return step_.work(lanes[step_.model].get());
        // Not for lanes, whose steps are long and mostly arithmetic.
        const ForkScope unsafe(ForkScope::Kind::kUnsafe);
        step_.work(nullptr);
      });
      thread_cancellation = nullptr;
      lock.lock();

      pause(Activity::kNone);
      if (!failure) failure = failure_of(step_.commit);
      if (failure) workload_->on_failure(std::move(failure));
      step_ = {};
      workload_->on_step_end();

      // First in line, this thread keeps its core and caches. A device's lanes take turns instead,
      // which spreads a thin supply of batches over the devices.
      if (needs_core_) {
        idle.push_front(this);
      } else {
        idle.push_back(this);
      }
      scheduler_.dispatch();
    }
  }

  Scheduler& scheduler_;
  const int number_;
  const int lane_cores_;
  const bool needs_core_;
  Workload* workload_ = nullptr;
  Step step_;
  bool may_run_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

Scheduler::Scheduler(std::vector<std::shared_ptr<const Backend>> backends, int cores)
    : backends_(std::move(backends)),
      groups_(group_lanes(transformed(backends_, &Backend::info))),
      cores_(cores),
      free_cores_(cores),
      idle_lanes_(groups_.size()) {
  try {
    std::unique_lock lock(mutex_);
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (int lane = 0; lane < groups_[group].backend.lanes; ++lane, ++unopened_lanes_) {
        idle_lanes_[group].push_back(&start_worker(group, lane));
      }
    }
    lane_opened_.wait(lock, [this] { return unopened_lanes_ == 0; });
    if (opening_failure_) std::rethrow_exception(opening_failure_);
  } catch (...) {
    stop_workers();
    throw;
  }
}

Scheduler::~Scheduler() { stop_workers(); }

int Scheduler::this_thread() { return worker_number; }

void Scheduler::add(Workload& workload) { workloads_.push_back(&workload); }

void Scheduler::remove(Workload& workload) { std::erase(workloads_, &workload); }

void Scheduler::dispatch() noexcept {
  while (free_cores_ > 0 && !back_from_blocking_.empty()) {
    back_from_blocking_.front()->resume();
    back_from_blocking_.pop_front();
  }
  while ((free_cores_ > 0 && start_step(std::nullopt)) || start_lane_step()) {
  }
}

bool Scheduler::has_spare_capacity() const {
  for (int group = 0; group < std::ssize(groups_); ++group) {
    if (free_cores_ > 0 && has_room_for(group)) return true;
  }
  return false;
}

bool Scheduler::has_room_for(int group) const {
  const int cores = groups_[group].backend.cores_per_lane;
  return !idle_lanes_[group].empty() &&
         (cores == 0 || (free_cores_ > 0 && lane_cores_ + cores <= cores_));
}

bool Scheduler::wants_cores(int group) const {
  return groups_[group].backend.cores_per_lane > 0 && !idle_lanes_[group].empty() &&
         std::ranges::any_of(workloads_, [&](Workload* workload) {
           return workload->has_lane_step(groups_[group]);
         });
}

/// Groups take turns with the cores. A turn lasts while its group has batches, or for kTurnSeconds
/// if another waits.
bool Scheduler::start_lane_step() noexcept {
  const auto count = static_cast<int>(groups_.size());
  for (int offset = 1; offset < count && turn_ && turn_->seconds() > kTurnSeconds; ++offset) {
    if (!wants_cores((turn_group_ + offset) % count)) continue;
    turn_group_ = (turn_group_ + offset) % count;
    turn_.reset();
  }
  for (int offset = 0; offset < count; ++offset) {
    const int group = (turn_group_ + offset) % count;
    const bool uses_cores = groups_[group].backend.cores_per_lane > 0;
    if (uses_cores && offset > 0 && wants_cores(turn_group_)) continue;
    if (!has_room_for(group) || !start_step(group)) continue;
    if (uses_cores && (offset > 0 || !turn_)) {
      turn_group_ = group;
      turn_.emplace();
    }
    return true;
  }
  return false;
}

bool Scheduler::start_step(std::optional<int> group) noexcept {
  std::deque<Worker*>& idle = group ? idle_lanes_[*group] : idle_helpers_;
  for (auto position = workloads_.begin(); position != workloads_.end(); ++position) {
    Workload& workload = **position;
    std::optional<Step> step;
    try {
      step = group ? workload.next_lane_step(groups_[*group]) : workload.next_helper_step();
      if (!step) continue;
      if (idle.empty()) idle.push_back(&start_worker(std::nullopt));
    } catch (...) {
      workload.on_failure(std::current_exception());
      if (step) workload.on_step_end();
      continue;
    }
    idle.front()->begin(workload, std::move(*step));
    idle.pop_front();
    std::rotate(position, position + 1, workloads_.end());
    return true;
  }
  return false;
}

Scheduler::Worker& Scheduler::start_worker(std::optional<int> group, int lane) {
  workers_.reserve(workers_.size() + 1);  // A running worker must not be dropped for lack of room.
  return *workers_.emplace_back(std::make_unique<Worker>(*this, group, lane));
}

void Scheduler::stop_workers() noexcept {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  workers_.clear();
}

}  // namespace stoker
