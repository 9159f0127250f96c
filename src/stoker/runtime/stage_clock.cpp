#include "stoker/runtime/stage_clock.h"

#include <algorithm>

namespace stoker {
namespace {

bool runs_on_lane(Stage stage) { return stage == Stage::kPack || stage == Stage::kModel; }

}  // namespace

StageClock::StageClock(int cores, std::span<const LaneGroup> groups) : cores_(cores) {
  for (const auto& [backend, models] : groups)
    groups_.push_back({backend.lanes, backend.usable_lanes(cores), backend.cores_per_lane > 0});
}

void StageClock::advance(double seconds, Stage holdup) {
  int busy_helpers = 0;
  for (const Stage stage : kStages) {
    StageTimes& times = times_[stage];
    times.busy_seconds += seconds * computing_[stage];
    times.storage_seconds += seconds * blocked_[stage];
    if (computing_[stage] + blocked_[stage] == 0) times.waiting_seconds += seconds;
    if (!runs_on_lane(stage)) busy_helpers += computing_[stage];
  }
  int free_cores = cores_ - busy_helpers;
  for (const Group& group : groups_) free_cores -= group.uses_cores ? group.busy_lanes() : 0;

  // Every row needs every model, so the job goes at the pace of the busiest lanes.
  const Group& group = *std::ranges::max_element(groups_, {}, [](const Group& each) {
    return static_cast<double>(each.busy_lanes()) / each.usable_lanes;
  });
  const int idle_lanes = group.usable_lanes - group.busy_lanes();
  // Idle lanes that could not run, or not be fed, because other stages occupy the cores.
  int displaced_lanes = free_cores == 0 ? idle_lanes : 0;
  if (group.uses_cores) displaced_lanes = std::max(idle_lanes - free_cores, 0);
  if (busy_helpers == 0) displaced_lanes = 0;

  const double lane_share = seconds / group.usable_lanes;
  const double helper_share = busy_helpers > 0 ? lane_share * displaced_lanes / busy_helpers : 0;
  for (const Stage stage : kStages) {
    times_[stage].limiting_seconds += runs_on_lane(stage) ? group.computing[stage] * lane_share
                                                          : computing_[stage] * helper_share;
  }
  times_[holdup].limiting_seconds += lane_share * (idle_lanes - displaced_lanes);
}

void StageClock::change(int thread, Stage stage, Activity from, Activity to) {
  const int computing = int{to == Activity::kComputing} - int{from == Activity::kComputing};
  for (Group& group : groups_) {
    if (thread >= 0 && thread < group.lanes) group.computing[stage] += computing;
    thread -= group.lanes;
  }
  computing_[stage] += computing;
  blocked_[stage] += int{to == Activity::kBlocked} - int{from == Activity::kBlocked};
}

}  // namespace stoker
