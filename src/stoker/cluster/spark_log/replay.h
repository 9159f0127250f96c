#pragma once

// How long a log's tasks would take on other slots, or in other partitions.

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "stoker/cluster/plan/arrangement.h"
#include "stoker/cluster/spark_log/stage_use.h"

namespace stoker::cluster {

/// What holds a task back, which a log does not show.
enum class TaskLimit {
  kGpu,      ///< Tasks on one GPU take turns.
  kCores,    ///< It keeps all its cores busy. Of tasks with a GPU, only stoker's are taken to.
  kNeither,  ///< It uses one core, or waits, and takes as long wherever it runs.
};

struct ReplayAssumption {
  TaskLimit limit = TaskLimit::kNeither;

  /// A shuffle is free, and up to `kMostHiddenTaskMilliseconds` of a task is a fixed cost.
  /// Otherwise a shuffle costs what the constants below say, and only a fixed cost that shows
  /// counts.
  bool is_optimistic = false;

  /// Whether a task ends sooner if the JVM has less to do for it.
  bool waits_for_jvm() const { return is_optimistic && limit != TaskLimit::kGpu; }

  bool operator==(const ReplayAssumption&) const = default;
};

/// Where several give the same result, the first is the one that is reported.
inline constexpr auto kReplayAssumptions = std::to_array<ReplayAssumption>({
    {TaskLimit::kGpu, false},
    {TaskLimit::kGpu, true},
    {TaskLimit::kNeither, false},
    {TaskLimit::kNeither, true},
    {TaskLimit::kCores, false},
    {TaskLimit::kCores, true},
});

inline constexpr double kMostHiddenTaskMilliseconds = 250;
inline constexpr double kShuffleStageMilliseconds = 500;
inline constexpr double kShuffledBytesPerMillisecond = 20'000;  ///< For each task.

/// Executors that are all alike, and what a task asks of them.
struct SlotLayout {
  int64_t executors = 1;
  int cores = 1;
  int gpus = 0;
  TaskRequest request;

  int executor_slots() const;
  int64_t slots() const { return executors * executor_slots(); }
};

/// As the stage ran.
SlotLayout logged_layout(const LoggedStage& stage, const StageUse& use);

/// Milliseconds.
struct ReplayedStage {
  double alone = 0;  ///< With the executors to itself.
  double load = 0;   ///< If it left no slot idle, as when other stages fill the gaps.
};

/// `time_slices_gpu` is false for a stage that leaves its GPU alone, under any assumption.
ReplayedStage replay_stage(const LoggedStage& stage, const StageUse& use, const SlotLayout& layout,
                           const std::optional<Arrangement>& partitions,
                           ReplayAssumption assumption, bool time_slices_gpu);

/// The length of a period with these stages, which are in the order of their starts: that of its
/// longest chain of stages that followed each other, or its load if that is more.
double replay_period(std::span<const LoggedStage> stages, std::span<const ReplayedStage> replayed);

}  // namespace stoker::cluster
