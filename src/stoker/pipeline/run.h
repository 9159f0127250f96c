#pragma once

#include <deque>
#include <exception>
#include <set>

#include "stoker/base/clock.h"
#include "stoker/base/condition_variable.h"
#include "stoker/pipeline/batch_work.h"
#include "stoker/pipeline/intake.h"
#include "stoker/pipeline/packer.h"
#include "stoker/pipeline/pipeline.h"
#include "stoker/runtime/scheduler.h"

namespace stoker {

/// One call of `Pipeline::run`: where each batch stands, and which step comes next. All of it is
/// guarded by the scheduler's mutex, which is held only to choose and to commit steps.
class Run final : private Workload {
 public:
  /// What a run borrows from its pipeline.
  struct Means {
    const Task& task;
    const BackendInfo& backend;
    const PipelineLimits& limits;
    PreparerPool& preparers;
    Scheduler& scheduler;
  };

  Run(const Means& means, Streams& streams, const RunOptions& options);

  /// Has the scheduler do the run, while this thread keeps time and watches for cancellation.
  Metrics supervise(const Cancellation& cancellation);

 private:
  std::optional<Step> next_helper_step() override;
  std::optional<Step> next_lane_step() override;
  void on_activity(int thread, Stage stage, Activity from, Activity to) noexcept override;
  void on_step_end() noexcept override;
  void on_failure(std::exception_ptr failure) noexcept override;
  const Cancellation& cancellation() const override { return stop_; }

  std::optional<Step> read_step();
  std::optional<Step> prepare_step();
  std::optional<Step> finish_step();
  std::optional<Step> write_step();
  Step close_step(StreamState& stream);

  /// Returns `ModelOutputs::result_bytes`.
  int64_t run_on_lane(Lane& lane, std::span<const Slice> slices);

  /// Moves this lane's thread on. `entering` is the batch that it takes into the model.
  void switch_stage(Stage from, Stage to, const ModelBatch& entering = {});

  void note_if_writable(const StreamState& stream);
  void count_computed(const Batch& batch, double share);
  void count_rows(const Batch& batch);
  void tick(double seconds);
  void report_progress(std::unique_lock<std::mutex>& lock);

  bool ended() const;
  int unprepared() const;
  Stage holdup() const;
  const Metrics& metrics_now();

  const Means means_;
  Streams& streams_;
  const RunOptions& options_;
  const bool in_sequence_;

  const std::unique_ptr<ReuseCache> reuse_;  ///< May be null.
  Intake intake_;
  std::deque<Batch*> to_prepare_;
  Packer packer_;
  std::deque<Batch*> to_finish_;
  std::set<size_t> writable_;  ///< Streams whose sinks have something to do and are not doing it.
  size_t streams_to_close_;

  int running_steps_ = 0;
  PerStage<int> running_;      ///< Not kept up after a failure.
  int backlog_ = 0;            ///< Finished batches that are not yet written.
  bool helpers_idle_ = false;  ///< No helper step could start when last asked, nor has any ended.
  double part_filled_seconds_ = 0;

  Cancellation stop_;
  std::exception_ptr failure_;
  std::condition_variable end_;

  Stopwatch since_advance_;
  StageClock clock_;
  Metrics metrics_;
};

}  // namespace stoker
