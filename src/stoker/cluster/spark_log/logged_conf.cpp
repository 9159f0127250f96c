#include "stoker/cluster/spark_log/logged_conf.h"

#include <algorithm>
#include <array>
#include <string>

#include "stoker/base/sizes.h"

namespace stoker::cluster {

bool is_relevant_key(std::string_view key) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {kDatabricksClusterKey, kLoggedTaskCpus, kLoggedTaskGpus, kLoggedExecutorCores,
       kLoggedExecutorGpus, kLoggedLegacyLists, "spark.hadoop.parquet.", "spark.master",
       "spark.executor.instances", "spark.executor.memory", "spark.worker.resource.gpu.amount",
       "spark.sql.execution.arrow.", "spark.sql.adaptive.coalescePartitions.enabled",
       "spark.databricks.optimizer.adaptive.enabled"});
  return std::ranges::any_of(kPrefixes,
                             [&](std::string_view prefix) { return key.starts_with(prefix); });
}

int conf_count(const SparkConf& conf, std::string_view key) {
  return std::clamp(number_in(conf_text(conf, key), 0), 0, kMostExecutorCores);
}

std::optional<int64_t> conf_mebibytes(const SparkConf& conf, std::string_view key) {
  std::string text(conf_text(conf, key));
  if (text.ends_with('b') || text.ends_with('B')) text.pop_back();
  if (text.find_first_not_of("0123456789") == std::string::npos) text += 'm';
  const std::optional<int64_t> bytes = parse_size(text);
  return bytes ? std::optional(*bytes / kMiB) : std::nullopt;
}

double task_amount(double amount, double otherwise) {
  return amount >= 1.0 / kMostExecutorCores && amount <= kMostExecutorCores ? amount : otherwise;
}

TaskRequest default_request(const SparkConf& conf) {
  const auto amount = [&](std::string_view key, double otherwise) {
    return task_amount(number_in(conf_text(conf, key), 0.0), otherwise);
  };
  return {amount(kLoggedTaskCpus, 1), amount(kLoggedTaskGpus, 0)};
}

}  // namespace stoker::cluster
