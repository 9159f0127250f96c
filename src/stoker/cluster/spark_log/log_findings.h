#pragma once

// The rules that find what is wrong in a history. docs/spark-tuning.md lists the kinds.

#include <vector>

#include "stoker/cluster/spark_log/history.h"
#include "stoker/cluster/spark_log/stage_use.h"
#include "stoker/cluster/spark_log/stage_verdicts.h"
#include "stoker/tuning/findings.h"

namespace stoker::cluster {

/// Tasks that were lost to memory, in any stage.
std::vector<tuning::Note> memory_findings(const SparkHistory& history);

/// With only the findings: on the stage's slots, its partitions, and its writing of embeddings.
StageVerdict verdict_on(const LoggedStage& stage, const StageUse& use);

/// The most of the stage's time that two-level Parquet lists would save; 0 if that is little.
double legacy_lists_gain(const LoggedStage& stage, const StageUse& use);

/// Whether the JVM's work on embeddings is so much that `stoker.spark.run` is the better route.
bool is_bound_by_writing(const LoggedStage& stage, const StageUse& use);

/// Whether some task took much longer than its like, although the rows were even.
bool is_skewed_in_time_alone(const StageUse& use);

}  // namespace stoker::cluster
