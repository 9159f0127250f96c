#include "stoker/cluster/plan/plan.h"

#include <cmath>

#include <gmock/gmock.h>

#include "cluster/stored_files.h"
#include "stoker/base/error.h"
#include "support/error_matchers.h"

namespace stoker::cluster {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

/// Empty if the plan leaves it alone.
std::string value_of(const Plan& plan, std::string_view key) {
  for (const auto* settings : {&plan.spark, &plan.spark_worker, &plan.ray}) {
    for (const PlannedSetting& setting : *settings) {
      if (setting.key == key) return setting.value;
    }
  }
  return "";
}

int64_t number_of(const Plan& plan, std::string_view key) {
  return parse_size(value_of(plan, key)).value();
}

std::vector<std::string> spark_keys(const Plan& plan) {
  std::vector<std::string> keys;
  keys.reserve(plan.spark.size());
  for (const PlannedSetting& setting : plan.spark) keys.push_back(setting.key);
  return keys;
}

PlanRequest two_nodes() { return {.cluster = {.nodes = 2, .cores = 24, .gpus = 4}}; }

TEST(Plan, GivesEachGpuAnExecutorAndSharesItAmongTasks) {
  PlanRequest request = two_nodes();
  const Plan plan = make_plan(request);
  EXPECT_EQ(value_of(plan, "spark.executor.cores"), "6");
  EXPECT_EQ(value_of(plan, "spark.executor.resource.gpu.amount"), "1");
  EXPECT_EQ(value_of(plan, "spark.task.resource.gpu.amount"), "0.5");
  EXPECT_EQ(value_of(plan, "spark.task.cpus"), "3");
  EXPECT_EQ(value_of(plan, "spark.worker.resource.gpu.amount"), "4");
  EXPECT_EQ(plan.layout.slots(), 16);

  request.runner = Runner::kUdf;
  EXPECT_EQ(value_of(make_plan(request), "spark.task.resource.gpu.amount"), "0.333333");
}

TEST(Plan, AsksForTwoLevelListsOnlyWhereStokersEmbeddingsGoToParquet) {
  constexpr const char* kKey = "spark.sql.parquet.writeLegacyFormat";
  PlanRequest request = two_nodes();
  EXPECT_EQ(value_of(make_plan(request), kKey), "");
  request.model = {.gpu_bytes = kGiB, .least_gpu_bytes = kGiB};
  EXPECT_EQ(value_of(make_plan(request), kKey), "");

  request.model = {.gpu_bytes = kGiB, .least_gpu_bytes = kGiB, .embedding_columns = {"embedding"}};
  EXPECT_EQ(value_of(make_plan(request), kKey), "true");
  EXPECT_EQ(value_of(make_plan(request), "spark.hadoop.parquet.enable.dictionary#embedding.array"),
            "false");
  EXPECT_THAT(make_plan(request).notes,
              Contains(testing::AllOf(StartsWith("other jobs"), HasSubstr(kKey))));

  request.cluster.manager = ClusterManager::kDatabricks;
  EXPECT_EQ(value_of(make_plan(request), kKey), "");
  EXPECT_THAT(make_plan(request).notes, Contains(HasSubstr(kKey)));

  request.cluster.manager = ClusterManager::kAuto;
  request.runner = Runner::kUdf;
  EXPECT_EQ(value_of(make_plan(request), kKey), "");
}

TEST(Plan, OnAnyNodeSparkFindsTheSameSlotsByCoresAsByGpus) {
  for (const Runner runner : {Runner::kStoker, Runner::kUdf}) {
    for (const int gpus : {0, 1, 3, 8}) {
      for (int cores = std::max(gpus, 1); cores <= 130; ++cores) {
        const Plan plan = make_plan({.cluster = {.cores = cores, .gpus = gpus}, .runner = runner});
        const int64_t executor_cores = number_of(plan, "spark.executor.cores");
        ASSERT_LE(executor_cores * gpus, cores);
        ASSERT_EQ(executor_cores / number_of(plan, "spark.task.cpus"), plan.layout.tasks);
        ASSERT_LT(number_of(plan, "num_cpus") * number_of(plan, "max_actors"), cores);
        const std::string amount = value_of(plan, "spark.task.resource.gpu.amount");
        ASSERT_EQ(amount.empty(), gpus == 0);
        if (gpus > 0) {
          ASSERT_EQ(std::floor(1 / std::stod(amount)), plan.layout.tasks);
        }
      }
    }
  }
}

TEST(Plan, RunsOnlyAsManyCopiesAsFitAGpu) {
  PlanRequest request{.cluster = {.cores = 16, .gpus = 1, .gpu_memory_bytes = 16 * kGiB},
                      .runner = Runner::kUdf,
                      .model = ModelNeeds{.gpu_bytes = 6 * kGiB, .least_gpu_bytes = 5 * kGiB}};
  EXPECT_EQ(make_plan(request).layout.tasks, 2);
  EXPECT_THAT(make_plan(request).layout.why_tasks, HasSubstr("6.0 GiB"));

  request.tasks_per_gpu = 3;
  EXPECT_THAT(make_plan(request).notes, Contains(HasSubstr("batches shrink")));
  request.tasks_per_gpu = 8;
  EXPECT_THAT([&] { make_plan(request); }, test::throws<UsageError>("5.0 GiB", "3 at most"));
  request.tasks_per_gpu.reset();
  request.cluster.gpu_memory_bytes = 4 * kGiB;
  EXPECT_THAT([&] { make_plan(request); }, test::throws<UsageError>("does not fit"));
}

TEST(Plan, ContainersFitTheNodeWithTheirPythonWorkers) {
  PlanRequest request = two_nodes();
  request.runner = Runner::kUdf;
  request.cluster.manager = ClusterManager::kKubernetes;
  for (int gibibytes = 18; gibibytes < 1000; gibibytes += 7) {
    request.cluster.memory_bytes = gibibytes * kGiB;
    const Plan plan = make_plan(request);
    const int64_t overhead = number_of(plan, "spark.executor.memoryOverhead");
    ASSERT_LT(4 * (number_of(plan, "spark.executor.memory") + overhead), gibibytes * kGiB);
    ASSERT_GT(overhead, plan.layout.tasks * (1200 * kMiB));
  }
  request.cluster.memory_bytes = 8 * kGiB;
  const Plan tight = make_plan(request);
  EXPECT_EQ(tight.layout.tasks, 1);
  EXPECT_THAT(tight.notes, Contains(HasSubstr("memory is short")));
  EXPECT_EQ(value_of(tight, "spark.executor.instances"), "8");
  EXPECT_EQ(value_of(tight, "spark.executor.resource.gpu.vendor"), "nvidia.com");
  EXPECT_EQ(value_of(tight, "spark.executor.resource.gpu.discoveryScript"),
            kDefaultDiscoveryScript);
}

TEST(Plan, OnDatabricksOneExecutorHoldsAWorkersGpus) {
  PlanRequest request = two_nodes();
  request.cluster.manager = ClusterManager::kDatabricks;
  request.cluster.memory_bytes = 192 * kGiB;
  const Plan plan = make_plan(request);
  EXPECT_EQ(plan.layout.executors, 2);
  EXPECT_EQ(plan.layout.slots(), 16);
  EXPECT_THAT(spark_keys(plan), ElementsAre("spark.task.resource.gpu.amount",
                                            "spark.sql.execution.arrow.maxRecordsPerBatch"));
  EXPECT_EQ(value_of(plan, "spark.task.resource.gpu.amount"), "0.5");
  EXPECT_EQ(plan.discovery_script, "");
  EXPECT_EQ(number_of(plan, "num_cpus"), number_of(make_plan(two_nodes()), "num_cpus"));

  request.current = {{"spark.task.cpus", "4"}, {"spark.executor.resource.gpu.amount", "1"}};
  EXPECT_EQ(value_of(make_plan(request), "spark.task.cpus"), "1");
  EXPECT_THAT(make_plan(request).notes,
              Contains(HasSubstr("remove spark.executor.resource.gpu.amount=1 ")));
}

/// The tasks that Spark runs at once on a Databricks node, by its own arithmetic.
int64_t databricks_tasks(const Plan& plan) {
  const std::string master = value_of(plan, "spark.master");
  const std::string cpus = value_of(plan, "spark.task.cpus");
  const std::string amount = value_of(plan, "spark.task.resource.gpu.amount");
  const int cores = master.empty() ? plan.cluster.cores : std::stoi(master.substr(6));
  const int64_t by_cores = cores / (cpus.empty() ? 1 : std::stoi(cpus));
  if (amount.empty()) return by_cores;
  return std::min(by_cores, plan.cluster.gpus * static_cast<int64_t>(1 / std::stod(amount)));
}

TEST(Plan, OnAnyDatabricksNodeTheTasksReachEveryGpu) {
  for (const Runner runner : {Runner::kStoker, Runner::kUdf}) {
    for (const bool is_single_node : {false, true}) {
      for (const int gpus : {0, 1, 3, 8}) {
        for (int cores = std::max(gpus, 1); cores <= 100; ++cores) {
          const Plan plan = make_plan({.cluster = {.cores = cores,
                                                   .gpus = gpus,
                                                   .manager = ClusterManager::kDatabricks,
                                                   .is_single_node = is_single_node},
                                       .runner = runner});
          ASSERT_EQ(databricks_tasks(plan), std::max(gpus, 1) * plan.layout.tasks);
          ASSERT_EQ(databricks_tasks(plan), plan.layout.slots());
          ASSERT_THAT(spark_keys(plan), Each(Not(StartsWith("spark.executor."))));
          ASSERT_EQ(value_of(plan, "spark.task.resource.gpu.amount").empty(),
                    is_single_node || gpus == 0);
        }
      }
    }
  }
}

TEST(Plan, OnDatabricksCpuTasksTakeMoreCoresOnlyToSaveMemory) {
  PlanRequest request{
      .cluster = {.cores = 8, .memory_bytes = 32 * kGiB, .manager = ClusterManager::kDatabricks}};
  EXPECT_EQ(value_of(make_plan(request), "spark.task.cpus"), "");
  request.model = ModelNeeds{.weight_bytes = 3 * kGiB};
  EXPECT_EQ(value_of(make_plan(request), "spark.task.cpus"), "2");
}

TEST(Plan, OnlyAUdfNeedsAdaptiveExecutionChanged) {
  PlanRequest request = two_nodes();
  EXPECT_THAT(spark_keys(make_plan(request)), Each(Not(HasSubstr("adaptive"))));
  request.runner = Runner::kUdf;
  EXPECT_EQ(value_of(make_plan(request), "spark.sql.adaptive.coalescePartitions.enabled"), "false");
  EXPECT_EQ(value_of(make_plan(request), "spark.databricks.optimizer.adaptive.enabled"), "");
  request.cluster.manager = ClusterManager::kDatabricks;
  EXPECT_EQ(value_of(make_plan(request), "spark.databricks.optimizer.adaptive.enabled"), "false");
}

TEST(Plan, OnYarnARelativeDiscoveryScriptIsShipped) {
  constexpr const char* kScriptKey = "spark.executor.resource.gpu.discoveryScript";
  PlanRequest request = two_nodes();
  request.cluster.manager = ClusterManager::kYarn;
  EXPECT_EQ(value_of(make_plan(request), "spark.files"), "find_gpus.sh");
  EXPECT_EQ(value_of(make_plan(request), kScriptKey), "./find_gpus.sh");
  EXPECT_THAT(make_plan(request).notes, Contains(HasSubstr("isolate")));

  request.discovery_script = "scripts/gpus.sh";
  for (const char* files : {"a.txt", "a.txt,scripts/gpus.sh"}) {
    request.current = {{"spark.files", files}};
    EXPECT_EQ(value_of(make_plan(request), "spark.files"), "a.txt,scripts/gpus.sh");
  }
  EXPECT_EQ(value_of(make_plan(request), kScriptKey), "./gpus.sh");

  request.discovery_script = "/usr/lib/gpus.sh";
  EXPECT_EQ(value_of(make_plan(request), "spark.files"), "");
  EXPECT_EQ(value_of(make_plan(request), kScriptKey), "/usr/lib/gpus.sh");
  request.discovery_script = "a,b.sh";
  EXPECT_THAT([&] { make_plan(request); }, test::throws<UsageError>("--discovery-script"));
}

TEST(Plan, ArrowBatchesFollowTheSizeOfARow) {
  PlanRequest request = two_nodes();
  const auto records_for = [&](int64_t row_bytes) {
    request.input = InputLayout{{test::parquet_file(1, kMiB, 100)}, row_bytes};
    return number_of(make_plan(request), "spark.sql.execution.arrow.maxRecordsPerBatch");
  };
  EXPECT_EQ(records_for(130), 4096);
  EXPECT_EQ(records_for(220'000), 64);
  EXPECT_EQ(records_for(100 * kMiB), 1);
}

TEST(Plan, RayGrowsOnlyAsFarAsThereIsWork) {
  PlanRequest request = two_nodes();
  request.input = InputLayout{{test::parquet_file(100, 13 * kMiB, 100'000)}, 130};
  const Plan large = make_plan(request);
  EXPECT_EQ(value_of(large, "num_gpus"), "0.5");
  EXPECT_EQ(number_of(large, "min_actors"), 8);
  EXPECT_EQ(number_of(large, "max_actors"), 16);
  EXPECT_EQ(number_of(large, "max_worker_nodes"), 2);

  request.input = InputLayout{{test::parquet_file(1, kMiB, 8000)}, 130};
  const Plan small = make_plan(request);
  EXPECT_EQ(number_of(small, "min_actors"), 2);
  EXPECT_EQ(number_of(small, "max_actors"), 2);
  EXPECT_EQ(number_of(small, "max_worker_nodes"), 1);
}

TEST(Plan, ComparesWithTheCurrentSettings) {
  PlanRequest request = two_nodes();
  request.input = InputLayout{{test::parquet_file(64, kMiB, 10'000)}, 130};
  request.current = {{"spark.executor.cores", "24"},
                     {"spark.master", "local[4]"},
                     {"spark.sql.files.maxPartitionNum", "2"}};
  const Plan plan = make_plan(request);
  EXPECT_EQ(plan.spark.front().current, "24");
  EXPECT_LE(plan.input->before.count(), 3);
  EXPECT_EQ(number_of(plan, "spark.sql.files.maxPartitionNum"), plan.input->after.count());
  EXPECT_THAT(plan.notes, Contains(HasSubstr("local")));
}

TEST(Plan, RefusesWhatNoExecutorCouldRun) {
  EXPECT_THAT([] { make_plan({.cluster = {.cores = 2, .gpus = 4}}); },
              test::throws<UsageError>("--cores"));
  EXPECT_THAT([] { make_plan({.cluster = {.cores = 8, .gpus = 4}, .tasks_per_gpu = 3}); },
              test::throws<UsageError>("--tasks-per-gpu", "2 at most"));
  EXPECT_THAT([] { make_plan({.cluster = {.cores = 8}, .tasks_per_gpu = 1}); },
              test::throws<UsageError>("needs --gpus"));
}

}  // namespace
}  // namespace stoker::cluster
