#pragma once

// What a change of slots would save over a whole application, with the partitions to go with
// it.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "stoker/cluster/spark_log/occupancy.h"
#include "stoker/cluster/spark_log/replay.h"
#include "stoker/cluster/spark_log/stage_verdicts.h"

namespace stoker::cluster {

/// A stage's slots before and after the advice, from which those of the others follow.
struct SlotChange {
  SlotLayout before;
  SlotLayout after;
};

/// By the executors' profile.
using SlotChanges = std::map<int64_t, SlotChange>;

template <class T>
using ByAssumption = std::array<T, kReplayAssumptions.size()>;

struct LogForecast {
  // For each verdict.
  std::vector<std::optional<Arrangement>> partitions;
  std::vector<ReplayRange> stage_seconds;

  ByAssumption<double> saved_hours = {};
  ByAssumption<double> seconds = {};  ///< In which some stage runs.
};

/// Keeps references to all that it is given.
class Forecaster {
 public:
  Forecaster(const SparkHistory& history, const std::vector<StageUse>& uses,
             const Occupancy& occupancy, const std::vector<StageVerdict>& verdicts);

  /// Gives other partitions only to stages that gain by them.
  LogForecast forecast(const SlotChanges& changes) const;

  /// As logged: the time in which some stage ran, and what was held meanwhile.
  double seconds() const { return seconds_; }
  double held_hours() const { return held_hours_; }

 private:
  SlotLayout layout_of(size_t stage, const SlotChanges& changes) const;
  ReplayedStage replay(size_t stage, const SlotLayout& layout,
                       const std::optional<Arrangement>& partitions, size_t assumption) const;

  /// GPU-hours or core-hours that the replayed stage takes even if it leaves no slot idle.
  double needed_hours(size_t stage, const ReplayedStage& replayed) const;

  /// The share of the logged time, from `start` to `end`, that is left if a replay takes `after`
  /// milliseconds instead of `before`, and needs `needed` hours.
  double share_left(double before, double after, double needed, int64_t start, int64_t end) const;

  double scaled_seconds(size_t stage, const ReplayedStage& replayed, size_t assumption) const;

  std::optional<Arrangement> partitions_for(const StageVerdict& verdict,
                                            const SlotChanges& changes) const;

  const SparkHistory& history_;
  const std::vector<StageUse>& uses_;
  const Occupancy& occupancy_;
  const std::vector<StageVerdict>& verdicts_;

  bool has_python_ = false;
  double seconds_ = 0;
  double held_hours_ = 0;
  std::vector<bool> has_slot_finding_;
  ByAssumption<std::vector<ReplayedStage>> logged_;
};

}  // namespace stoker::cluster
