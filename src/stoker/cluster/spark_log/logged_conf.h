#pragma once

// The Spark settings that the doctor of event logs reads.

#include <cstdint>
#include <optional>
#include <string_view>

#include "stoker/cluster/spark_conf.h"
#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

inline constexpr std::string_view kDatabricksClusterKey =
    "spark.databricks.clusterUsageTags.clusterId";
inline constexpr std::string_view kLoggedTaskCpus = "spark.task.cpus";
inline constexpr std::string_view kLoggedTaskGpus = "spark.task.resource.gpu.amount";
inline constexpr std::string_view kLoggedExecutorCores = "spark.executor.cores";
inline constexpr std::string_view kLoggedExecutorGpus = "spark.executor.resource.gpu.amount";
inline constexpr std::string_view kLoggedLegacyLists = "spark.sql.parquet.writeLegacyFormat";

/// Far beyond any real executor, and small enough that no sum or product overflows.
inline constexpr int kMostExecutorCores = 4096;

/// Only these are kept, since each stage of a stream repeats hundreds of others.
bool is_relevant_key(std::string_view key);

/// A number of cores or GPUs; 0 if it is not set.
int conf_count(const SparkConf& conf, std::string_view key);

/// An executor's memory setting, in which a bare number is MiB.
std::optional<int64_t> conf_mebibytes(const SparkConf& conf, std::string_view key);

/// `amount`, if a task could ask for so many cores or GPUs.
double task_amount(double amount, double otherwise);

/// What a task asks for without a resource profile.
TaskRequest default_request(const SparkConf& conf);

}  // namespace stoker::cluster
