// The lanes are kept fed with full batches, within the limits on cores, memory and open streams.

#include <gmock/gmock.h>

#include "pipeline/fakes.h"

namespace stoker::test {
namespace {

/// Holds each caller, on its core, until `count` of them have come.
class Meeting {
 public:
  explicit Meeting(int count) : count_(count) {}

  void attend() {
    ++present_;
    for (const Stopwatch waited; present_ < count_; nap(0.001)) {
      if (waited.seconds() > 20) throw std::runtime_error("the others never came");
    }
  }

 private:
  const int count_;
  std::atomic<int> present_ = 0;
};

TEST(Feeding, TinyStreamsStillMakeFullBatches) {
  Rig rig;
  rig.script.stream_rows.assign(200, 3);
  rig.info.lanes = 1;
  rig.run();
  std::vector<int> expected(37, 64);
  expected.push_back(32);
  EXPECT_EQ(rig.backend->batches(), expected);
}

TEST(Feeding, OneStreamKeepsEveryLaneBusyAtOnce) {
  for (const bool lanes_use_cores : {true, false}) {
    Rig rig;
    rig.script.stream_rows = {1000};
    rig.info.lanes = 6;
    rig.info.cores_per_lane = lanes_use_cores;
    rig.limits.threads = lanes_use_cores ? 6 : 1;
    Meeting lanes(6);
    rig.script.at = [&](Place place, size_t) {
      if (place == Place::kLane) lanes.attend();
    };
    EXPECT_EQ(rig.run().rows, 1000);
  }
}

TEST(Feeding, TheLastRowsAreSharedAmongTheLanes) {
  Rig rig;
  rig.script.stream_rows = {100};
  rig.info.lanes = 4;
  rig.info.batch_tokens = 480;
  rig.info.batch_size = 480;
  rig.limits.threads = 4;
  Meeting lanes(4);
  rig.script.at = [&](Place place, size_t) {
    if (place == Place::kLane) lanes.attend();
  };
  rig.run();
  EXPECT_THAT(rig.backend->batches(), testing::Each(testing::Le(100)));
}

TEST(Feeding, TheLastRowsStayInOneBatchForLanesThatTakeTurns) {
  Rig rig;
  rig.script.stream_rows = {100};
  rig.info.lanes = 4;
  rig.info.concurrent_batches = 1;
  rig.info.batch_tokens = 480;
  rig.info.batch_size = 480;
  rig.run();
  EXPECT_THAT(rig.backend->batches(), testing::SizeIs(1));
}

TEST(Feeding, AStalledSourceSeesTheResultsOfItsRows) {
  Rig rig;
  rig.script.stream_rows = {3};
  rig.script.rows_per_read = 1;
  rig.limits.threads = 1;
  rig.limits.patience_seconds = 0.01;
  int given = 0;
  rig.script.at = [&](Place place, size_t) {
    if (place != Place::kRead) return;
    block_until([&] { return rig.streams->written_rows == given; });
    ++given;
  };
  EXPECT_EQ(rig.run().model_batches, 3);
}

TEST(Feeding, SlowSourcesAreReadInParallel) {
  Rig rig;
  rig.script.stream_rows.assign(6, 20);
  rig.limits.open_streams = 3;
  rig.script.at = [&](Place place, size_t) {
    if (place == Place::kRead) block_until([&] { return rig.streams->sources.peak() >= 3; });
  };
  EXPECT_EQ(rig.run().peak_open_streams, 3);
}

TEST(Feeding, SlowSinksAreWrittenInParallel) {
  Rig rig;
  rig.script.stream_rows.assign(3, 2000);
  rig.limits.memory_limit = 100'000;
  rig.script.at = [&](Place place, size_t) {
    if (place != Place::kWrite || rig.streams->sinks.peak() >= 3) return;
    const BlockingScope blocking;
    nap(0.01);
  };
  rig.run();
  EXPECT_EQ(rig.streams->sinks.peak(), 3);
}

TEST(Feeding, OneStreamIsOpenWhileThatFeedsTheLanes) {
  Rig rig;
  rig.script.stream_rows.assign(4, 400);
  rig.limits.threads = 1;
  rig.script.at = [&](Place place, size_t) {
    if (place == Place::kLane) nap(0.001);
  };
  EXPECT_EQ(rig.run().peak_open_streams, 1);
}

TEST(Bounds, ReadingPausesOncePrefetchIsMet) {
  Rig rig;
  rig.script.stream_rows = {3000};
  rig.limits.max_records_per_batch = 16;  // One model batch.
  rig.limits.prefetch = 3;
  rig.limits.workers = rig.info.lanes = 1;
  int64_t read_ahead = 0;
  rig.script.at = [&](Place place, size_t) {
    if (place != Place::kLane || read_ahead > 0) return;
    block_until([&] { return rig.streams->rows_under_way.value() >= int64_t{4} * 16; });
    nap(0.05);
    read_ahead = rig.streams->rows_under_way.value() / 16;
  };
  rig.run();
  EXPECT_LE(read_ahead, 1 + 3 + 2);  // Running, ready, and read while those were prepared.
}

TEST(Bounds, MemoryHoldsUnderASinkThatStops) {
  for (const bool in_sequence : {false, true}) {
    Rig rig;
    rig.script.stream_rows = {1500, 1500};
    rig.script.in_sequence = in_sequence;
    rig.info.floats = {.width = 1000};
    rig.limits.memory_limit = 2'000'000;
    const Stopwatch running;
    rig.script.at = [&](Place place, size_t) {
      if (place != Place::kWrite) return;
      block_until(
          [&] { return rig.streams->rows_under_way.peak() > 200 && running.seconds() > 0.2; });
    };
    const Metrics metrics = rig.run();
    EXPECT_LE(rig.streams->rows_under_way.peak() * 4000, 2'000'000 * 9 / 8);  // One read beyond.
    EXPECT_LE(metrics.peak_queued_bytes, 2'000'000 * 9 / 8);
    EXPECT_GE(metrics.peak_queued_bytes, rig.streams->rows_under_way.peak() * 4000);
  }
}

TEST(Bounds, OnlyTheSourcesWhosePiecesFitAreOpen) {
  for (const int fitting : {1, 2}) {
    Rig rig;
    rig.script.stream_rows.assign(6, 3);
    rig.script.rows_per_read = 1;
    rig.script.piece_bytes = rig.limits.memory_limit / 12 / (2 * fitting - 1);
    rig.limits.open_streams = 6;
    std::atomic<int> reads = 0;
    rig.script.at = [&](Place place, size_t) {
      if (place != Place::kRead) return;
      if (++reads > 1) block_until([&] { return rig.streams->sources.peak() >= fitting; });
      const BlockingScope blocking;
      nap(0.01);
    };
    EXPECT_EQ(rig.run().peak_open_streams, fitting);
  }
}

TEST(Bounds, AllStagesTogetherKeepToTheThreads) {
  for (const int threads : {1, 3}) {
    Rig rig;
    rig.script.stream_rows.assign(4, 200);
    rig.info.lanes = rig.limits.workers = 5;
    rig.limits.threads = threads;
    Gauge computing;
    rig.script.at = [&](Place, size_t) {
      {
        const BlockingScope blocking;
      }
      computing.add(1);
      nap(0.0003);
      computing.add(-1);
    };
    rig.run();
    EXPECT_EQ(computing.peak(), threads);
  }
}

TEST(Bounds, PreparingKeepsToTheWorkers) {
  Rig rig;
  rig.script.stream_rows = {800};
  rig.limits.threads = 8;
  rig.limits.workers = 3;
  Meeting workers(3);
  Gauge preparing;
  rig.script.at = [&](Place place, size_t) {
    if (place != Place::kPrepare) return;
    preparing.add(1);
    workers.attend();
    nap(0.001);
    preparing.add(-1);
  };
  rig.run();
  EXPECT_EQ(preparing.peak(), 3);
}

}  // namespace
}  // namespace stoker::test
