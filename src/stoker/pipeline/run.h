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

/// One call of `run_pipeline`: where each batch stands, and which step comes next. All of it is
/// guarded by the scheduler's mutex, which is held only to choose and to commit steps.
class Run final : private Workload {
 public:
  Run(Scheduler& scheduler, const PipelineLimits& limits, Streams& streams,
      const RunOptions& options);

  /// Has the scheduler do the run, while this thread keeps time and watches for cancellation.
  Metrics supervise(const Cancellation& cancellation);

 private:
  std::optional<Step> next_helper_step() override;
  std::optional<Step> next_lane_step(const LaneGroup& group) override;
  bool has_lane_step(const LaneGroup& group) override;
  void on_activity(int thread, Stage stage, Activity from, Activity to) noexcept override;
  void on_step_end() noexcept override;
  void on_failure(std::exception_ptr failure) noexcept override;
  const Cancellation& cancellation() const override { return stop_; }

  std::optional<Step> read_step();
  std::optional<Step> prepare_step();
  std::optional<Step> finish_step();
  std::optional<Step> write_step();
  Step close_step(StreamState& stream);

  struct LaneWork;
  bool is_overdue(const BranchState& branch) const;
  BranchState* choose_branch(const LaneGroup& group);
  void run_on_lane(Lane& lane, LaneWork& work);

  /// Moves this lane's thread on. `entering` is the batch that it takes into the model.
  void switch_stage(Stage from, Stage to, std::span<const Slice> entering = {}, int model = 0);

  void note_if_writable(const StreamState& stream);
  void count_computed(const BranchRows& rows, double share);
  void count_rows(const Batch& batch);
  void tick(double seconds);
  void report_progress(std::unique_lock<std::mutex>& lock);

  bool ended() const;
  bool all_prepared() const { return intake_.all_read() && unprepared() == 0; }
  bool any_branch_fills(int model_batches) const;
  int unprepared() const;
  Stage holdup() const;
  const Metrics& metrics_now();

  Scheduler& scheduler_;
  const PipelineLimits& limits_;
  Streams& streams_;
  const RunOptions& options_;

  const bool in_sequence_;
  const std::shared_ptr<PreparerPool> preparers_;
  std::vector<BranchState> branches_;
  Intake intake_;
  std::deque<Batch*> to_prepare_;
  std::deque<BranchRows*> to_finish_;
  std::set<size_t> writable_;  ///< Streams whose sinks have something to do and are not doing it.
  size_t streams_to_close_;

  int running_steps_ = 0;
  PerStage<int> running_;      ///< Not kept up after a failure.
  int backlog_ = 0;            ///< Finished batches that are not yet written.
  bool helpers_idle_ = false;  ///< No helper step could start when last asked, nor has any ended.

  Cancellation stop_;
  std::exception_ptr failure_;
  std::condition_variable end_;

  Stopwatch since_advance_;
  StageClock clock_;
  Metrics metrics_;
};

}  // namespace stoker
