#pragma once

// The rules that find what is wrong in a history. docs/spark-tuning.md lists the kinds.

#include <optional>
#include <vector>

#include "stoker/cluster/spark_log/history.h"
#include "stoker/cluster/spark_log/stage_use.h"
#include "stoker/tuning/findings.h"

namespace stoker::cluster {

/// Tasks that were lost to memory, in any stage.
std::vector<tuning::Note> memory_symptoms(const SparkHistory& history);

/// Cores and GPUs that the stage's task slots could not have filled.
std::vector<tuning::Note> slot_symptoms(const LoggedStage& stage, const StageUse& use);

/// Slots that the stage's partitions did not fill.
std::vector<tuning::Note> partition_symptoms(const LoggedStage& stage, const StageUse& use);

/// Embeddings that the JVM spends much of a stage's time on writing.
std::optional<tuning::Note> write_symptom(const LoggedStage& stage, const StageUse& use);

/// The most of the stage's time that two-level Parquet lists would save; 0 if that is little.
double legacy_lists_gain(const LoggedStage& stage, const StageUse& use);

/// Whether the JVM's work on embeddings is so much that `stoker.spark.run` is the better route.
bool is_bound_by_writing(const LoggedStage& stage, const StageUse& use);

/// Whether some task took much longer than its like, although the rows were even.
bool is_skewed_in_time_alone(const StageUse& use);

}  // namespace stoker::cluster
