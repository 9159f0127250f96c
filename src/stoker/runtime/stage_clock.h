#pragma once

#include "stoker/runtime/metrics.h"

namespace stoker {

/// What a thread is doing for a stage. kBlocked is in a BlockingScope.
enum class Activity { kNone, kComputing, kBlocked };

/// Turns what the threads are doing from moment to moment into each stage's times.
class StageClock {
 public:
  StageClock(int cores, int lanes, bool lanes_use_cores)
      : cores_(cores), lanes_(lanes), lanes_use_cores_(lanes_use_cores) {}

  /// Lets time pass with the threads as they are. `holdup` is the stage that a lane with a core but
  /// no batch would be waiting for.
  void advance(double seconds, Stage holdup);

  /// One thread of `stage` changes its activity.
  void change(Stage stage, Activity from, Activity to);

  const PerStage<StageTimes>& times() const { return times_; }

 private:
  int cores_;
  int lanes_;
  bool lanes_use_cores_;
  PerStage<int> computing_;
  PerStage<int> blocked_;
  PerStage<StageTimes> times_;
};

}  // namespace stoker
