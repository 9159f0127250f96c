// Every row comes out once, in order, with its own result.

#include <random>
#include <set>

#include <gmock/gmock.h>

#include "pipeline/fakes.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

void randomise(Rig& rig, unsigned seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  const auto one_of = [&](std::vector<int> values) { return values[up_to(values.size()) - 1]; };

  rig.script.stream_rows.resize(one_of({0, 1, 1, 3, 25}));
  for (int& rows : rig.script.stream_rows) rows = up_to(one_of({1, 4, 20, 150})) - 1;
  rig.script.in_sequence = up_to(2) == 1;
  rig.script.rows_per_read = one_of({1, 7, 1000});
  rig.script.lengths = [longest = one_of({1, 9, 90}), most = up_to(3), seed](int id) {
    std::minstd_rand row_random(seed * 1000 + id + 1);
    std::vector<int> lengths(row_random() % (most + 1));
    for (int& length : lengths) length = 1 + static_cast<int>(row_random() % longest);
    return lengths;
  };
  rig.script.fails = [](int id, Place place) { return id % (5 + static_cast<int>(place)) == 1; };

  // Stalls shuffle the order in which steps end.
  const auto calls = std::make_shared<std::atomic<int>>();
  rig.script.at = [calls, period = one_of({7, 31, 1000})](Place, size_t) {
    if (++*calls % period != 0) return;
    const BlockingScope blocking;
    nap(0.0002);
  };

  rig.info.lanes = up_to(5);
  rig.info.cores_per_lane = up_to(2) == 1;
  rig.info.batch_tokens = one_of({1, 30, 200, 100'000});
  rig.info.batch_size = one_of({1, 6, 100'000});
  rig.info.floats = {.width = up_to(3)};
  rig.limits.threads = up_to(4);
  rig.limits.workers = up_to(4);
  rig.limits.prefetch = one_of({1, 2, 50});
  rig.limits.max_records_per_batch = one_of({1, 5, 2048});
  rig.limits.memory_limit = one_of({1, 10'000, 40'000, 1 << 26});
  rig.limits.open_streams = up_to(4);
}

TEST(Rows, KeepTheirOrderAndResultsUnderRandomShapesAndLimits) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Rig rig;
    randomise(rig, seed);
    const Metrics metrics = rig.run();

    const std::vector<WrittenRow> expected = rig.expected();
    ASSERT_TRUE(rig.streams->written() == expected);
    EXPECT_EQ(rig.streams->closed_sinks, rig.script.stream_rows.size());
    EXPECT_LE(rig.streams->sources.peak(), rig.limits.open_streams);

    const std::vector<int> batches = rig.backend->batches();
    EXPECT_EQ(metrics.rows, std::ssize(expected));
    EXPECT_EQ(metrics.failed_rows,
              metrics.rows - std::ranges::count(expected, "", &WrittenRow::error));
    EXPECT_EQ(metrics.truncated_rows, (metrics.rows + 9) / 10);
    EXPECT_EQ(metrics.tokens, std::accumulate(batches.begin(), batches.end(), 0));
    EXPECT_EQ(metrics.model_batches, std::ssize(batches));
    EXPECT_EQ(metrics.stored_bytes, metrics.rows * FakeStreams::kStoredBytesPerRow);
  }
}

TEST(Rows, ThatRepeatAreComputedOnceAndCountedAsIfTheyWereNot) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Rig rig;
    randomise(rig, seed);
    rig.script.input = [kinds = 1 + seed](int id) { return (id * id + id / 3) % kinds; };
    const Metrics plain = rig.run();
    const bool forgets = seed % 3 == 0;
    rig.reuse_bytes = forgets ? 5000 : 1 << 26;
    const Metrics metrics = rig.run();

    ASSERT_TRUE(rig.streams->written() == rig.expected());
    EXPECT_EQ(metrics.null_rows, plain.null_rows);
    EXPECT_EQ(metrics.failed_rows, plain.failed_rows);
    EXPECT_EQ(metrics.truncated_rows, plain.truncated_rows);
    EXPECT_EQ(plain.reused_rows, 0);
    if (forgets) continue;
    std::set<int> distinct;
    for (int id = 0; id < metrics.rows; ++id) distinct.insert(rig.script.input(id));
    int tokens = 0;
    for (const int input : distinct) {
      for (const int length : rig.script.lengths(input)) tokens += length;
    }
    EXPECT_EQ(metrics.reused_rows, metrics.rows - std::ssize(distinct));
    EXPECT_EQ(metrics.tokens, tokens);
  }
}

TEST(Rows, AreForgottenBeyondTheRoomForReuse) {
  Rig rig;
  rig.script.stream_rows = {4000};
  rig.script.input = [](int id) { return id % 2000; };
  rig.reuse_bytes = 10'000;
  EXPECT_EQ(rig.run().reused_rows, 0);
  rig.reuse_bytes = 1 << 24;
  EXPECT_EQ(rig.run().reused_rows, 2000);
}

TEST(Rows, SurviveLaterStreamsOvertakingTheFirstUnderATightLimit) {
  for (const bool in_sequence : {false, true}) {
    Rig rig;
    rig.script.stream_rows = {600, 600, 0, 600};
    rig.script.in_sequence = in_sequence;
    rig.limits.memory_limit = 40'000;
    std::atomic<bool> overtaken = false;
    rig.script.at = [&](Place place, size_t stream) {
      if (place == Place::kRead && stream > 0) overtaken = true;
      if (place == Place::kRead && stream == 0) block_until([&] { return overtaken.load(); });
    };
    rig.run();
    EXPECT_TRUE(rig.streams->written() == rig.expected());
  }
}

TEST(Rows, OfSeveralRunsShareOneSchedulerWithoutHoldingEachOtherUp) {
  Rig rig;
  rig.script.stream_rows = {300, 5};
  rig.limits.threads = rig.limits.workers = 1;
  std::atomic<int> lanes_opened = 0;
  rig.script.at_open_lane = [&](int) { ++lanes_opened; };
  Scheduler& scheduler = rig.scheduler();

  std::atomic<bool> others_done = false;
  Script stalled = rig.script;
  stalled.at = [&](Place place, size_t) {
    if (place == Place::kWrite) block_until([&] { return others_done.load(); });
  };
  const auto run_and_check = [&](const Script& script) {
    FakeStreams streams(script);
    run_pipeline(scheduler, rig.limits, streams, rig.options, rig.cancellation);
    EXPECT_TRUE(streams.written() == rig.expected());
  };
  const std::jthread stalled_run([&] { run_and_check(stalled); });
  {
    const std::jthread other([&] { run_and_check(rig.script); });
    for (int i = 0; i < 3; ++i) run_and_check(rig.script);
  }
  others_done = true;

  EXPECT_EQ(lanes_opened, rig.info.lanes);
  EXPECT_EQ(rig.task->preparers_made, 1);
}

}  // namespace
}  // namespace stoker::test
