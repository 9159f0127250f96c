#pragma once

#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

/// Adds what no event said. An executor without cores was announced in a missing part of the log,
/// and gets its size from `conf` or from the most that its tasks held at once, with a warning. On
/// Databricks, an executor gets the GPUs of its worker that it left unclaimed, if `conf` tells.
/// One without a time came with its first task, and none stays beyond `end`.
void complete_executors(const SparkConf& conf, int64_t end, SparkHistory& history);

}  // namespace stoker::cluster
