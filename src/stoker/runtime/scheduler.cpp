#include "stoker/runtime/scheduler.h"

#include <algorithm>
#include <thread>
#include <utility>

#include <pthread.h>

#include "stoker/base/blocking.h"
#include "stoker/base/threads.h"

namespace stoker {
namespace {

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
  Worker(Scheduler& scheduler, std::optional<int> lane)
      : scheduler_(scheduler),
        number_(static_cast<int>(scheduler.workers_.size())),
        needs_core_(!lane || scheduler.lanes_use_cores_),
        thread_(start_thread([this, lane] { lane ? serve_as_lane(*lane) : serve_as_helper(); })) {}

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
    may_run_ = false;
    workload_->on_activity(number_, step_.stage, Activity::kComputing, next);
  }

  void serve_as_helper() {
    pthread_setname_np(pthread_self(), "stoker-helper");
    BlockingObserver::current = this;
    serve(nullptr, scheduler_.idle_helpers_);
  }

  void serve_as_lane(int index) {
    pthread_setname_np(pthread_self(), "stoker-lane");
    std::unique_ptr<Lane> lane;
    const std::exception_ptr failure =
        failure_of([&] { lane = scheduler_.backend_.open_lane(index); });
    {
      const std::lock_guard lock(scheduler_.mutex_);
      if (!scheduler_.opening_failure_) scheduler_.opening_failure_ = failure;
      if (--scheduler_.unopened_lanes_ == 0) scheduler_.lane_opened_.notify_one();
    }
    serve(lane.get(), scheduler_.idle_lanes_);
  }

  void serve(Lane* lane, std::deque<Worker*>& idle) {
    worker_number = number_;
    std::unique_lock lock(scheduler_.mutex_);
    while (true) {
      wake_.wait(lock, [this] { return may_run_ || scheduler_.stopping_; });
      if (!may_run_) return;

      lock.unlock();
      thread_cancellation = &workload_->cancellation();
      std::exception_ptr failure = failure_of([&] { step_.work(lane); });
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
  const bool needs_core_;
  Workload* workload_ = nullptr;
  Step step_;
  bool may_run_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

Scheduler::Scheduler(const Backend& backend, int cores)
    : backend_(backend), lanes_use_cores_(backend.info().cores_per_lane > 0), free_cores_(cores) {
  try {
    std::unique_lock lock(mutex_);
    unopened_lanes_ = backend.info().lanes;
    for (int lane = 0; lane < backend.info().lanes; ++lane)
      idle_lanes_.push_back(&start_worker(lane));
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
  const auto start_helper = [this] { return free_cores_ > 0 && start_step(false); };
  const auto start_lane = [this] {
    return !idle_lanes_.empty() && (free_cores_ > 0 || !lanes_use_cores_) && start_step(true);
  };
  while (start_helper() || start_lane()) {
  }
}

bool Scheduler::start_step(bool on_lane) noexcept {
  std::deque<Worker*>& idle = on_lane ? idle_lanes_ : idle_helpers_;
  for (auto position = workloads_.begin(); position != workloads_.end(); ++position) {
    Workload& workload = **position;
    std::optional<Step> step;
    try {
      step = on_lane ? workload.next_lane_step() : workload.next_helper_step();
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

Scheduler::Worker& Scheduler::start_worker(std::optional<int> lane) {
  workers_.reserve(workers_.size() + 1);  // A running hand must not be dropped for lack of room.
  return *workers_.emplace_back(std::make_unique<Worker>(*this, lane));
}

void Scheduler::stop_workers() noexcept {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  workers_.clear();
}

}  // namespace stoker
