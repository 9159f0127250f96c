// Shards, and other runs that use one folder at the same time.

#include <random>
#include <set>

#include <gmock/gmock.h>

#include "job/counting_job.h"
#include "stoker/job/output/shares.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

TEST(Shares, GiveEveryPartToExactlyOneShard) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<int64_t> bytes(1 + random() % 8);
    for (int64_t& size : bytes) size = static_cast<int64_t>(random() >> 10 >> random() % 60);
    const int count = 1 + static_cast<int>(random() % 12);
    std::vector<Ids> parts(bytes.size());
    for (int index = 0; index < count; ++index) {
      for (PartitionShare share : shares_of(bytes, {index, count})) {
        for (int64_t part = share.next_part(); part < 50; part = share.next_part()) {
          parts[share.partition()].push_back(part);
        }
      }
    }
    for (Ids& dealt : parts) {
      std::ranges::sort(dealt);
      ASSERT_EQ(dealt, ids_below(50)) << trial;
    }
  }
}

TEST(Shards, AreBalancedAndTheLastOneCompletesTheFolder) {
  const std::vector<std::vector<int64_t>> layouts{
      {240}, {200, 10, 0, 30}, std::vector<int64_t>(24, 10), {7, 113, 120}};
  std::mt19937 random(3);
  for (const std::vector<int64_t>& partitions : layouts) {
    for (const int count : {2, 3, 5}) {
      const TemporaryFolder folder;
      CountingJob job(folder, partitions);
      Ids order = ids_below(count);
      std::ranges::shuffle(order, random);
      size_t computed = 0;
      for (const int64_t index : order) {
        job.options.shard = Shard{static_cast<int>(index), count};
        EXPECT_EQ(job.run(), index == order.back());
        EXPECT_EQ(job.marked_complete(), index == order.back());
        EXPECT_NEAR(job.computed.size(), 240.0 / count, job.options.part_rows);
        computed += job.computed.size();
      }
      EXPECT_EQ(computed, 240);
      EXPECT_EQ(job.stored(), ids_below(240));
    }
  }
}

TEST(Shards, MayOutnumberThePartsAndChangeInNumber) {
  const TemporaryFolder folder;
  CountingJob job(folder, {25});
  for (const int index : {8, 1}) {
    job.options.shard = Shard{index, 9};
    EXPECT_FALSE(job.run());
  }
  EXPECT_THAT(job.messages, testing::Contains(testing::HasSubstr("more shards than partitions")));
  job.options.shard.reset();
  EXPECT_TRUE(job.run());
  EXPECT_EQ(job.computed.size(), 15);
  EXPECT_EQ(job.stored(), ids_below(25));
}

TEST(Shards, WithOverwriteLeaveEachOthersPartsAlone) {
  const TemporaryFolder folder;
  CountingJob(folder, {70}).run();
  CountingJob job(folder, {30, 20});
  job.options.overwrite = true;
  for (const int index : {0, 1, 0}) {
    job.options.shard = Shard{index, 2};
    job.run();
    EXPECT_GE(job.computed.size(), 20);
  }
  EXPECT_TRUE(job.marked_complete());
  EXPECT_EQ(job.stored(), ids_below(50));
}

/// Runs `first`, and calls `interrupt` before its operation number `moment`. Returns whether it got
/// that far. A run may lose the folder; whether it completed it is left in `completed`.
bool run_interrupted(CountingJob& first, int moment, const std::function<void()>& interrupt,
                     bool& completed) {
  int operations = 0;
  first.storage->watch = [&](std::string_view operation, const std::string&) {
    // Nobody else can see a write, so the moments between writes are all alike.
    if (operation != "write" && operations++ == moment) interrupt();
    return true;
  };
  try {
    completed = first.run();
  } catch (const Error&) {
    completed = false;
  }
  first.storage = std::make_shared<WatchedStorage>();
  return operations > moment;
}

TEST(TwoRuns, OfOneJobBothSucceedWheneverTheSecondComes) {
  bool completed = false;
  for (int moment = 0, reached = 1; reached; ++moment) {
    const TemporaryFolder folder;
    CountingJob first(folder, {15, 8});
    CountingJob second(folder, {15, 8});
    reached = run_interrupted(first, moment, [&] { EXPECT_TRUE(second.run()); }, completed);
    ASSERT_TRUE(completed) << moment;
    ASSERT_EQ(first.stored(), ids_below(23));
  }
}

TEST(TwoRuns, OfTwoShardsCompleteTheFolderWheneverTheSecondComes) {
  bool completed = false;
  for (int moment = 0, reached = 1; reached; ++moment) {
    const TemporaryFolder folder;
    CountingJob first(folder, {25, 8});
    CountingJob second(folder, {25, 8});
    first.options.shard = Shard{0, 2};
    second.options.shard = Shard{1, 2};
    reached = run_interrupted(first, moment, [&] { second.run(); }, completed);
    ASSERT_EQ(first.marked_complete(), reached) << moment;
    if (reached) {
      ASSERT_EQ(first.stored(), ids_below(33));
    }
  }
}

TEST(TwoRuns, OfDifferentJobsNeverMixTheirRows) {
  for (const bool overwrite : {false, true}) {
    std::set<size_t> winners;
    for (int moment = 0, reached = 1; reached; ++moment) {
      SCOPED_TRACE(testing::Message() << "overwrite " << overwrite << ", moment " << moment);
      const TemporaryFolder folder;
      CountingJob first(folder, {15, 8});
      CountingJob second(folder, {31});
      second.options.overwrite = overwrite;
      bool first_completed = false;
      bool second_completed = false;
      reached = run_interrupted(
          first, moment, [&] { run_interrupted(second, -1, [] {}, second_completed); },
          first_completed);
      ASSERT_NE(first_completed, second_completed);
      ASSERT_EQ(first.stored(), ids_below(first_completed ? 23 : 31));
      winners.insert(first.stored().size());

      // The loser may have taken back _SUCCESS, which it cannot tell from its own.
      second.options.overwrite = false;
      CountingJob& winner = first_completed ? first : second;
      ASSERT_TRUE(winner.run());
      ASSERT_THAT(winner.computed, testing::IsEmpty());
    }
    EXPECT_EQ(winners.size(), 2);
  }
}

TEST(TwoRuns, ThatBothFoundTheFolderEmptyCannotBothKeepAPart) {
  const TemporaryFolder folder;
  CountingJob first(folder, {15, 8});
  CountingJob second(folder, {5, 9});
  const auto first_destination = first.open();
  const auto second_destination = second.open();
  first.storage->watch = [&](std::string_view operation, const std::string&) {
    if (operation == "publish") second.copy(*second_destination, 0);
    return true;
  };
  EXPECT_THAT([&] { first.finish(*first_destination); }, throws<OutputError>("another run"));
  EXPECT_TRUE(second.finish(*second_destination, 1));
  EXPECT_EQ(second.stored(), ids_below(14));
}

TEST(TwoRuns, IntoOneFileKeepTheFirstToFinish) {
  const TemporaryFolder folder;
  CountingJob slow(folder, {5});
  CountingJob fast(folder, {3});
  slow.options.output = fast.options.output = folder.path() / "rows.parquet";
  const auto destination = slow.open();
  fast.run();
  EXPECT_THAT([&] { slow.finish(*destination); }, throws<OutputError>("exists", "--overwrite"));
  Ids ids;
  CountingJob::read_ids(fast.options.output, ids);
  EXPECT_EQ(ids, ids_below(3));
}

}  // namespace
}  // namespace stoker::test
