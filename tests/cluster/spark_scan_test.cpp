// tests/python/spark/test_plan_spark.py checks the same rules against Spark itself.

#include "stoker/cluster/plan/spark_scan.h"

#include <gmock/gmock.h>

#include "cluster/stored_files.h"
#include "stoker/base/error.h"
#include "support/error_matchers.h"

namespace stoker::cluster {
namespace {

using testing::ElementsAre;

TEST(SparkScan, GivesARowGroupToTheSplitThatHoldsItsMiddle) {
  const std::vector files = {test::parquet_file(1, 400 * kMiB, 1000)};
  const Scan scan = predict_scan(files, {});
  EXPECT_THAT(scan.rows, ElementsAre(0, 1000, 0, 0));
  EXPECT_EQ(scan.empty_count(), 3);
}

TEST(SparkScan, PacksSmallFilesByTheirOpenCost) {
  std::vector files(7, test::parquet_file(1, 3000, 30));
  files.push_back(test::parquet_file(1, 129'000, 1290));
  EXPECT_THAT(predict_scan(files, {.min_partitions = 2}).rows, ElementsAre(1380, 120));
}

TEST(SparkScan, CutsPlainTextButNotCompressedOrEmptyFiles) {
  const std::vector<StoredFile> files = {
      {.bytes = 250, .rows = 25}, {.bytes = 0}, {.bytes = 300, .is_splittable = false, .rows = 90}};
  ScanSettings settings{.max_partition_bytes = 100, .open_cost_bytes = 0};
  EXPECT_THAT(predict_scan(files, settings).rows, ElementsAre(90, 10, 10, 5));
  settings.max_partitions = 2;
  EXPECT_THAT(predict_scan(files, settings).rows, ElementsAre(90, 25));
}

TEST(SparkScan, RefusesToListMillionsOfSplits) {
  const std::vector<StoredFile> files = {{.bytes = kGiB}};
  EXPECT_THAT([&] { predict_scan(files, {.max_partition_bytes = 1}); },
              test::throws<UsageError>("maxPartitionBytes"));
}

TEST(SparkScan, ReadsSettingsAsSparkDoes) {
  EXPECT_EQ(scan_settings_of({}, 1).min_partitions, 2);
  for (const char* size : {"8388608", "8388608b", "8m", "8MB", "8192k"}) {
    EXPECT_EQ(
        scan_settings_of({{"spark.sql.files.maxPartitionBytes", size}}, 1).max_partition_bytes,
        8 * kMiB);
  }
  const SparkConf both = {{"spark.default.parallelism", "9"},
                          {"spark.sql.files.minPartitionNum", "3"}};
  EXPECT_EQ(scan_settings_of(both, 48).min_partitions, 3);
  EXPECT_THAT([] { scan_settings_of({{"spark.default.parallelism", "0"}}, 1); },
              test::throws<UsageError>("spark.default.parallelism", "'0'"));
}

}  // namespace
}  // namespace stoker::cluster
