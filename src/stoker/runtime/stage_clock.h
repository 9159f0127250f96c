#pragma once

#include <span>
#include <vector>

#include "stoker/runtime/lane_group.h"
#include "stoker/runtime/metrics.h"

namespace stoker {

/// What a thread is doing for a stage. kBlocked is in a BlockingScope.
enum class Activity { kNone, kComputing, kBlocked };

/// Turns what the threads are doing from moment to moment into each stage's times.
class StageClock {
 public:
  StageClock(int cores, std::span<const LaneGroup> groups);

  /// Lets time pass with the threads as they are. `holdup` is the stage that a lane with a core but
  /// no batch would be waiting for.
  void advance(double seconds, Stage holdup);

  /// A thread changes its activity. Threads are numbered group by group, and then the helpers.
  void change(int thread, Stage stage, Activity from, Activity to);

  const PerStage<StageTimes>& times() const { return times_; }

 private:
  struct Group {
    int lanes = 0;
    int usable_lanes = 0;
    bool uses_cores = false;
    PerStage<int> computing = {};

    int busy_lanes() const { return computing[Stage::kPack] + computing[Stage::kModel]; }
  };

  int cores_;
  std::vector<Group> groups_;
  PerStage<int> computing_;
  PerStage<int> blocked_;
  PerStage<StageTimes> times_;
};

}  // namespace stoker
