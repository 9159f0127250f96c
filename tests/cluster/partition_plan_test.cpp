#include "stoker/cluster/plan/partition_plan.h"

#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "cluster/stored_files.h"

namespace stoker::cluster {
namespace {

using Step = Arrangement::Action;

PartitionPlan for_posts(std::vector<StoredFile> files, int slots) {
  return plan_partitions({.files = std::move(files), .row_bytes = 130}, slots, true);
}

TEST(PartitionPlan, CutsOneTextFileIntoEqualTasks) {
  const PartitionPlan plan = for_posts({{.bytes = kGiB + 1, .rows = 7'900'000}}, 16);
  EXPECT_EQ(plan.arrangement.action, Step::kKeep);
  EXPECT_EQ(plan.arrangement.count, 32);
}

TEST(PartitionPlan, PacksManySmallFilesWithoutAShuffle) {
  const PartitionPlan plan = for_posts(std::vector(5000, test::parquet_file(1, 9000, 100)), 8);
  EXPECT_NE(plan.arrangement.action, Step::kRepartition);
  EXPECT_EQ(plan.arrangement.count, 8);
}

TEST(PartitionPlan, ShufflesWhatCannotBeCutAndAddsNoEmptyTasks) {
  for (const StoredFile& file : {test::parquet_file(1, 500 * kMiB, 4'000'000),
                                 StoredFile{500 * kMiB, false, {}, 4'000'000}}) {
    const PartitionPlan plan = for_posts({file}, 4);
    EXPECT_EQ(plan.arrangement.action, Step::kRepartition);
    EXPECT_EQ(plan.arrangement.count, 16);
    EXPECT_THAT(plan.scan.rows, testing::ElementsAre(4'000'000));
  }
}

TEST(PartitionPlan, PrefersLongTasksToAShuffleOfLargeRowGroups) {
  const PartitionPlan plan =
      for_posts(std::vector(16, test::parquet_file(4, 128 * kMiB, 1'000'000)), 8);
  EXPECT_EQ(plan.arrangement.action, Step::kKeep);
  EXPECT_EQ(plan.arrangement.count, 64);
}

TEST(PartitionPlan, EqualRowsOfUnequalLengthAreNotEven) {
  const PartitionPlan plan =
      for_posts({test::parquet_file(1, 9'000'000, 1000), test::parquet_file(1, 100'000, 1000)}, 2);
  EXPECT_EQ(plan.arrangement.action, Step::kRepartition);
}

TEST(PartitionPlan, AnInputWithoutRowsStillGetsAPlan) {
  for (const StoredFile& file : {StoredFile{}, test::parquet_file(0, 0, 0)}) {
    EXPECT_EQ(for_posts({file}, 4).arrangement.count, 4);
  }
}

TEST(PartitionPlan, AnyInputKeepsItsRowsAndFillsTheSlots) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  int unshuffled = 0;
  for (int trial = 0; trial < 200; ++trial) {
    InputLayout input{.files = {}, .row_bytes = 100};
    const int most_rows = 1 << (11 + up_to(8));  // A small input is always shuffled.
    for (int files = up_to(60); files > 0; --files) {
      const int64_t rows = up_to(most_rows);
      input.files.push_back(test::parquet_file(up_to(6), rows * 100, rows));
    }
    const int slots = up_to(16);
    const PartitionPlan plan = plan_partitions(input, slots, trial % 2 == 0);
    ASSERT_EQ(std::reduce(plan.scan.rows.begin(), plan.scan.rows.end()), count_rows(input));
    ASSERT_EQ(plan.arrangement.count % slots, 0);
    if (plan.arrangement.action == Step::kRepartition) continue;
    ++unshuffled;
    ASSERT_GE(plan.scan.count(), plan.arrangement.count);
    ASSERT_GE(busy_share(coalesced(plan.scan.rows, plan.arrangement.count), slots), 0.85);
  }
  EXPECT_GT(unshuffled, 100);
}

}  // namespace
}  // namespace stoker::cluster
