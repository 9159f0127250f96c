#include "stoker/runtime/stage_clock.h"

#include <algorithm>

namespace stoker {
namespace {

bool runs_on_lane(Stage stage) { return stage == Stage::kPack || stage == Stage::kModel; }

}  // namespace

void StageClock::advance(double seconds, Stage holdup) {
  int busy_lanes = 0;
  int busy_helpers = 0;
  for (const Stage stage : kStages) {
    StageTimes& times = times_[stage];
    times.busy_seconds += seconds * computing_[stage];
    times.storage_seconds += seconds * blocked_[stage];
    if (computing_[stage] + blocked_[stage] == 0) times.waiting_seconds += seconds;
    (runs_on_lane(stage) ? busy_lanes : busy_helpers) += computing_[stage];
  }

  const int usable_lanes = lanes_use_cores_ ? std::min(lanes_, cores_) : lanes_;
  const int idle_lanes = usable_lanes - busy_lanes;
  const int free_cores = cores_ - busy_helpers - (lanes_use_cores_ ? busy_lanes : 0);
  // Idle lanes that could not run, or not be fed, because other stages occupy the cores.
  int displaced_lanes = free_cores == 0 ? idle_lanes : 0;
  if (lanes_use_cores_) displaced_lanes = std::max(idle_lanes - free_cores, 0);

  const double lane_share = seconds / usable_lanes;
  const double helper_share = busy_helpers > 0 ? lane_share * displaced_lanes / busy_helpers : 0;
  for (const Stage stage : kStages) {
    times_[stage].limiting_seconds +=
        computing_[stage] * (runs_on_lane(stage) ? lane_share : helper_share);
  }
  times_[holdup].limiting_seconds += lane_share * (idle_lanes - displaced_lanes);
}

void StageClock::change(Stage stage, Activity from, Activity to) {
  computing_[stage] += int{to == Activity::kComputing} - int{from == Activity::kComputing};
  blocked_[stage] += int{to == Activity::kBlocked} - int{from == Activity::kBlocked};
}

}  // namespace stoker
