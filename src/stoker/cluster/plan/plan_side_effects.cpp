#include "stoker/cluster/plan/plan_side_effects.h"

#include <algorithm>
#include <array>

namespace stoker::cluster {
namespace {

struct KnownSideEffect {
  std::string_view key_prefix;
  SettingScope scope;
  std::string_view effect;
};

constexpr auto kKnownSideEffects = std::to_array<KnownSideEffect>({
    {"spark.master", SettingScope::kCluster, "they have only this many cores"},
    {"spark.worker.resource.gpu.amount", SettingScope::kCluster,
     "the workers must restart, which ends their executors"},
    {"spark.executor.instances", SettingScope::kCluster, "this application takes every node"},
    {"spark.executor.cores", SettingScope::kCluster,
     "the executors hold these cores even while they are idle"},
    {"spark.executor.resource.gpu.amount", SettingScope::kCluster,
     "the executors hold their GPUs even while they are idle"},
    {"spark.task.resource.gpu.amount", SettingScope::kApplication,
     "every task takes this share of a GPU, even one that runs no model, and must fit in it"},
    {"spark.task.cpus", SettingScope::kApplication,
     "every task takes this many cores, which limits how many run at once"},
    {"spark.sql.files.", SettingScope::kSession, "every table is cut into partitions by it"},
    {"spark.sql.adaptive.coalescePartitions.enabled", SettingScope::kSession,
     "joins and aggregations keep all of their partitions, however small"},
    {"spark.databricks.optimizer.adaptive.enabled", SettingScope::kSession,
     "queries lose all of AQE, its handling of skewed joins included"},
    {"spark.sql.execution.arrow.", SettingScope::kSession,
     "it holds for every pandas and Arrow UDF"},
    {"spark.sql.parquet.writeLegacyFormat", SettingScope::kSession,
     "all Parquet files get the older layout of lists, maps and decimals"},
    {"spark.hadoop.parquet.page.size", SettingScope::kApplication,
     "all Parquet files get smaller pages"},
});

}  // namespace

std::string_view name_of(SettingScope scope) {
  constexpr std::array kScopeNames = {"cluster", "application", "session"};
  return kScopeNames.at(static_cast<size_t>(scope));
}

std::optional<SideEffect> side_effect_of(std::string_view key, ClusterManager manager) {
  const auto known = std::ranges::find_if(kKnownSideEffects, [&](const KnownSideEffect& each) {
    return key.starts_with(each.key_prefix);
  });
  if (known == kKnownSideEffects.end()) return std::nullopt;
  // All the notebooks and jobs on a Databricks cluster are one Spark application.
  const bool reaches_cluster =
      manager == ClusterManager::kDatabricks && known->scope == SettingScope::kApplication;
  return SideEffect{reaches_cluster ? SettingScope::kCluster : known->scope,
                    std::string(known->effect)};
}

}  // namespace stoker::cluster
