#pragma once

// The settings that answer what a log shows, by way of the planner.

#include <optional>
#include <string>
#include <vector>

#include "stoker/cluster/plan/arrangement.h"
#include "stoker/cluster/plan/plan.h"
#include "stoker/cluster/spark_log/replay.h"
#include "stoker/cluster/spark_log/stage_use.h"

namespace stoker::cluster {

struct LogRemedies {
  std::vector<PlannedSetting> settings;  ///< Only those that differ from the stage's.
  std::vector<std::string> notes;        ///< What they assume.
  std::optional<SlotLayout> layout;      ///< The stage's, if they change it.

  /// Those that it has already stand.
  void add(const LogRemedies& more);
};

/// A stage of the history.
struct StageContext {
  const SparkHistory& history;
  const LoggedStage& stage;
  const StageUse& use;
};

/// Shares the executors' cores and GPUs out anew.
LogRemedies slot_remedies(const StageContext& context);

/// Whether tasks were lost for want of memory of which each task needs its own. More tasks at once
/// would then do harm.
bool is_short_beside_heap(const SparkHistory& history);

/// For the history's losses, of which it must have some.
LogRemedies memory_remedies(const StageContext& context);

/// Stops adaptive execution from coalescing a shuffle.
LogRemedies coalescing_remedies(const StageContext& context);

/// For a stage with the finding `embedding_writes`.
LogRemedies write_remedies(const StageContext& context);

/// Whether the partitions, as they are, would keep so many slots busy.
bool fills_slots(const LoggedStage& stage, const StageUse& use, int64_t slots);

/// Nothing if the partitions can stay.
std::optional<Arrangement> partition_remedy(const LoggedStage& stage, const StageUse& use,
                                            int64_t slots);

}  // namespace stoker::cluster
