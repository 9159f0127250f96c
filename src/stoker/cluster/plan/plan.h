#pragma once

// The cluster planner: plain data in and out. plan_options.h gathers a request from files.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/cluster/plan/arrangement.h"
#include "stoker/cluster/plan/executor_layout.h"
#include "stoker/cluster/plan/plan_request.h"
#include "stoker/cluster/plan/plan_side_effects.h"
#include "stoker/cluster/plan/spark_scan.h"

namespace stoker::cluster {

struct PlannedSetting {
  std::string key;
  std::string value;
  std::string reason;                          ///< One line.
  std::optional<std::string> current = {};     ///< From `PlanRequest::current`, if it is set there.
  std::optional<SideEffect> side_effect = {};  ///< On other jobs.
};

/// What Spark makes of the input.
struct InputForecast {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t rows = 0;
  bool is_exact = false;  ///< Whether the rows were counted, not estimated.
  int64_t row_bytes = 0;
  Scan before;  ///< With the current settings, or Spark's defaults.
  Scan after;   ///< With the plan's, ahead of any coalesce or repartition.
};

struct Plan {
  Cluster cluster;
  Runner runner = Runner::kStoker;
  ExecutorLayout layout;
  std::optional<int64_t> task_gpu_bytes;

  std::vector<PlannedSetting> spark;         ///< For the application.
  std::vector<PlannedSetting> spark_worker;  ///< For the worker daemons of a standalone cluster.
  std::vector<PlannedSetting> ray;           ///< Every value is a number.

  Arrangement partitions;
  std::optional<InputForecast> input;

  /// The text of the script that tells Spark a node's GPUs; empty if the cluster needs none.
  std::string discovery_script;
  std::vector<std::string> notes;
};

/// With these, Spark writes those columns of embeddings to plain Parquet faster. The first matters
/// most.
std::vector<PlannedSetting> embedding_write_settings(const std::vector<std::string>& columns);

/// Reads nothing. Throws UsageError if the cluster cannot run the model as asked.
Plan make_plan(const PlanRequest& request);

/// The object that `--json` prints.
std::string plan_json(const Plan& plan);

}  // namespace stoker::cluster
