#pragma once

// What is kept of a Spark event log, as plain data. Times are in milliseconds, on a clock that
// stands still where parts of the log are missing.

#include <array>
#include <compare>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "stoker/cluster/spark_conf.h"

namespace stoker::cluster {

/// Far beyond any real executor, and small enough that no sum or product overflows.
inline constexpr int kMostExecutorCores = 4096;

struct LoggedExecutor {
  std::string host = {};
  int cores = 0;
  int gpus = 0;
  int unclaimed_gpus = 0;       ///< Of its Databricks worker, which no other executor can take.
  bool has_known_cores = true;  ///< Otherwise they are the most that its tasks were seen to hold.
  int64_t profile = 0;
  int64_t added = 0;
  int64_t removed = std::numeric_limits<int64_t>::max();
};

/// `kCutOff` is a task whose start or end lies outside the log.
enum class TaskOutcome { kSucceeded, kFailed, kCutOff };

/// One attempt.
struct LoggedTask {
  int64_t launched = 0;
  int64_t finished = 0;
  int64_t rows = 0;          ///< Read from files and from shuffles; 0 if unknown.
  int64_t bytes = 0;         ///< Likewise.
  int64_t overhead = 0;      ///< Its time outside the executor's run time: scheduling, unpacking.
  int64_t python_start = 0;  ///< Of a new Python process. Spark 3 does not log it.
  int64_t jvm_time = 0;      ///< CPU time of its thread in the JVM.
  int partition = 0;
  int executor = 0;  ///< In `SparkHistory::executors`.
  TaskOutcome outcome = TaskOutcome::kCutOff;

  /// The part of its GPU's time that it had, if all tasks there had equal parts. Set by Occupancy.
  float gpu_share = 1;

  int64_t milliseconds() const { return finished - launched; }
};

/// What each task of a stage asks for.
struct TaskRequest {
  double cpus = 1;
  double gpus = 0;
  int64_t executor_profile = 0;  ///< Of the executors that can run it.
  bool is_default = true;        ///< Otherwise it comes from a resource profile.

  auto operator<=>(const TaskRequest&) const = default;
};

/// One attempt.
struct LoggedStage {
  int64_t id = 0;
  bool is_retry = false;  ///< It then runs only the partitions that were lost.
  std::string name;
  size_t operators = 0;  ///< A hash of their names.
  int partitions = 0;
  TaskRequest request;

  /// The keys that the analysis reads, as the session had set them at the time. Stages share it.
  std::shared_ptr<const SparkConf> conf;

  bool runs_python = false;
  bool runs_stoker = false;
  bool runs_shards = false;  ///< Of `stoker.spark.run`, whose tasks read their own rows.
  bool is_probe = false;     ///< One task of stoker's, as for a trial load. It has no rows.
  bool groups_rows = false;  ///< Its Python function is called for each key of a shuffle.
  bool reads_coalesced_shuffle = false;
  bool is_streaming = false;
  std::vector<std::string> written_embeddings;  ///< Columns of `stoker.spark.predict`, in files.
  bool writes_plain_parquet = false;            ///< Not a Delta table.

  std::vector<LoggedTask> tasks;
  int64_t start = std::numeric_limits<int64_t>::max();  ///< Of its first task.
  int64_t end = 0;                                      ///< Of its last.

  int64_t milliseconds() const { return end - start; }
  double seconds() const { return static_cast<double>(milliseconds()) / 1000; }
};

/// What ran out. `kUnknown` is a process that died without a word, as when the kernel ends it.
enum class MemoryKind { kGpu, kHeap, kHost, kUnknown };

struct MemoryLosses {
  int64_t tasks = 0;
  int64_t first_stage = 0;
  std::string first_message;
};

struct SparkHistory {
  std::string application;
  std::string spark_version;
  bool has_ended = false;
  bool is_databricks = false;

  std::vector<LoggedExecutor> executors;  ///< None is `removed` after the log's end.
  std::vector<LoggedStage> stages;        ///< That ran a task, by `start`.

  std::array<MemoryLosses, 4> losses;  ///< By MemoryKind, in all stages.
  std::vector<std::string> warnings;   ///< What is missing from the log, or could not be read.

  const MemoryLosses& lost_to(MemoryKind memory) const {
    return losses.at(static_cast<size_t>(memory));
  }
};

}  // namespace stoker::cluster
