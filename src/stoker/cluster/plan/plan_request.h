#pragma once

// What the cluster planner is told, as plain data.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/sizes.h"
#include "stoker/cluster/spark_conf.h"

namespace stoker::cluster {

enum class ClusterManager { kAuto, kStandalone, kYarn, kKubernetes, kDatabricks };

/// The worker nodes, all alike. Every member but `nodes` and `manager` is that of one node.
struct Cluster {
  int nodes = 1;
  int cores = 1;
  int gpus = 0;
  std::optional<int64_t> memory_bytes = {};
  std::optional<int64_t> gpu_memory_bytes = {};  ///< Of one GPU.
  ClusterManager manager = ClusterManager::kAuto;

  /// Databricks without workers: Spark runs on the one node in local mode, and schedules no GPUs.
  bool is_single_node = false;
};

/// What calls the model in each task.
enum class Runner { kStoker, kUdf };

/// For a model whose results' size is unknown: an embedding of 768 floats.
inline constexpr int64_t kAssumedResultBytes = 3 * kKiB;

/// What one task's copies of the job's models take together.
struct ModelNeeds {
  int64_t gpu_bytes = 0;        ///< At full speed, with the process's CUDA context; 0 if none.
  int64_t least_gpu_bytes = 0;  ///< With the smallest batches.
  int64_t weight_bytes = 0;     ///< In fp32; 0 if unknown.
  int64_t result_bytes = 0;     ///< For each row; 0 if unknown.
  std::vector<std::string> embedding_columns = {};
  std::vector<std::string> notes = {};  ///< What was added up, for named models.
};

struct RowGroup {
  int64_t middle = 0;  ///< An offset in the file.
  int64_t bytes = 0;
  int64_t rows = 0;
};

struct StoredFile {
  int64_t bytes = 0;
  bool is_splittable = true;

  /// Of a Parquet file, in the order of their middles. The rows of any other file are taken to be
  /// spread evenly over it.
  std::optional<std::vector<RowGroup>> row_groups = {};
  double rows = 0;
};

struct InputLayout {
  std::vector<StoredFile> files;
  int64_t row_bytes = 0;  ///< The mean size in memory of what the model reads of a row.
};

inline constexpr const char* kDefaultDiscoveryScript = "/opt/spark/find_gpus.sh";
inline constexpr const char* kDefaultYarnDiscoveryScript = "find_gpus.sh";

/// The smallest that clouds commonly rent out: a T4's, less what its driver keeps.
inline constexpr int64_t kAssumedGpuBytes = 15 * kGiB;

struct PlanRequest {
  Cluster cluster;
  Runner runner = Runner::kStoker;
  std::optional<int> tasks_per_gpu = {};
  std::optional<ModelNeeds> model = {};
  std::optional<InputLayout> input = {};

  /// Its path on the nodes; empty for the default. On YARN, a relative path is one where the job is
  /// submitted, and the script is shipped from there.
  std::string discovery_script = {};
  SparkConf current = {};  ///< What a job runs with now, to compare with; empty if there is none.
};

}  // namespace stoker::cluster
