#pragma once

// Reading Spark's configuration.

#include <charconv>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace stoker::cluster {

/// Values by key.
using SparkConf = std::map<std::string, std::string, std::less<>>;

inline constexpr std::string_view kDatabricksClusterKey =
    "spark.databricks.clusterUsageTags.clusterId";
inline constexpr std::string_view kTaskCpusKey = "spark.task.cpus";
inline constexpr std::string_view kTaskGpusKey = "spark.task.resource.gpu.amount";
inline constexpr std::string_view kExecutorCoresKey = "spark.executor.cores";
inline constexpr std::string_view kExecutorGpusKey = "spark.executor.resource.gpu.amount";
inline constexpr std::string_view kLegacyListsKey = "spark.sql.parquet.writeLegacyFormat";

/// Empty if it is not set.
inline std::string_view conf_text(const SparkConf& conf, std::string_view key) {
  const auto found = conf.find(key);
  return found == conf.end() ? std::string_view() : found->second;
}

template <class Number>
Number number_in(std::string_view text, Number otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

}  // namespace stoker::cluster
