#pragma once

// The settings under which Spark reads an input into partitions that fill the task slots.

#include <cstdint>

#include "stoker/cluster/plan/arrangement.h"
#include "stoker/cluster/plan/plan_request.h"
#include "stoker/cluster/plan/spark_scan.h"

namespace stoker::cluster {

struct PartitionPlan {
  ScanSettings settings;
  Scan scan;                ///< What Spark makes of the files with those.
  Arrangement arrangement;  ///< What to do with that.
};

/// The input's rows: exact for Parquet, and otherwise estimated.
int64_t count_rows(const InputLayout& input);

/// Avoids a shuffle wherever some cut of the files allows it, and then empty partitions.
PartitionPlan plan_partitions(const InputLayout& input, int slots, bool on_gpus);

}  // namespace stoker::cluster
