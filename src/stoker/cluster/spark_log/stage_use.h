#pragma once

// How each stage used its executors.

#include <cstdint>
#include <vector>

#include "stoker/cluster/spark_log/history.h"
#include "stoker/cluster/spark_log/occupancy.h"

namespace stoker::cluster {

struct StageUse {
  // At `peak`, the moment when the most executors were up for the stage.
  int64_t peak = 0;
  LoggedExecutor executor;  ///< The first, which stands for all.
  int64_t executors = 0;
  int64_t cores = 0;
  int64_t gpus = 0;
  int64_t slots = 0;

  /// Of its executors' GPUs, or cores, while it ran, less the part that other stages filled.
  double held_hours = 0;

  // Shares of the time for which slots, or GPUs, were there during the stage.
  double busy_share = 0;
  double others_share = 0;         ///< Slots that ran other stages.
  double idle_tail_share = 0;      ///< Slots that had run their last task.
  double idle_gpu_tail_share = 0;  ///< A lower bound.

  double jvm_share = 0;  ///< Of the partitions' time: that in which the JVM worked on them.

  // Of each partition that succeeded, in order.
  std::vector<LoggedTask> done;
  std::vector<int64_t> rows;
  std::vector<int64_t> milliseconds;

  // The first task in each slot also starts Python and loads the model.
  int64_t first_wave_end = 0;           ///< When the last of those was launched.
  int64_t first_wave_milliseconds = 0;  ///< Their median time.

  int64_t failed_tasks = 0;  ///< Or killed.
};

/// One for each of the history's stages.
std::vector<StageUse> measure_uses(const SparkHistory& history, const Occupancy& occupancy);

}  // namespace stoker::cluster
