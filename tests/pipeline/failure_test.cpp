// Failures, cancellation and the budget for bad rows.

#include <gmock/gmock.h>

#include "pipeline/fakes.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

TEST(Failure, InAnyStageIsThrownAndLeavesThePipelineUsable) {
  for (const Place failing : {Place::kOpenSource, Place::kRead, Place::kPrepare, Place::kLane,
                              Place::kFinish, Place::kOpenSink, Place::kWrite, Place::kClose}) {
    SCOPED_TRACE(static_cast<int>(failing));
    Rig rig;
    rig.script.stream_rows.assign(5, 200);
    std::atomic<int> calls = 0;
    rig.script.at = [&](Place place, size_t) {
      if (place == failing && ++calls == 3) throw DeviceError("planted");
    };
    EXPECT_THAT([&] { rig.run(); }, throws<DeviceError>("planted"));
    EXPECT_EQ(rig.streams->sources.value(), 0);
    EXPECT_EQ(rig.streams->sinks.value(), 0);
    EXPECT_LT(rig.streams->closed_sinks, 5U);

    rig.run();
    EXPECT_TRUE(rig.streams->written() == rig.expected());
  }
}

TEST(Failure, ToOpenALaneIsThrownAtOnce) {
  Rig rig;
  rig.script.at_open_lane = [](int lane) {
    if (lane == 1) throw DeviceError("no room for a lane");
  };
  EXPECT_THAT([&] { rig.scheduler(); }, throws<DeviceError>("no room for a lane"));
}

TEST(Failure, StopsABlockedSourceAndIsNotMaskedByIt) {
  Rig rig;
  rig.script.stream_rows = {1000};
  std::atomic<int> reads = 0;
  rig.script.at = [&](Place place, size_t) {
    if (place == Place::kRead && ++reads == 2) block_until([] { return false; });
    if (place != Place::kWrite) return;
    block_until([&] { return reads == 2; });
    throw OutputError("disk full");
  };
  const Stopwatch running;
  EXPECT_THAT([&] { rig.run(); }, throws<OutputError>("disk full"));
  EXPECT_LT(running.seconds(), 10);
}

TEST(Failure, InTheProgressCallbackEndsTheRun) {
  Rig rig;
  rig.script.stream_rows = {10};
  rig.script.at = [](Place, size_t) { block_until([] { return false; }); };
  rig.options.on_progress = [](const Metrics&) { throw InputError("from the caller"); };
  EXPECT_THAT([&] { rig.run(); }, throws<InputError>("from the caller"));
}

TEST(Cancellation, ReachesWhicheverStageIsWaiting) {
  for (const Place waiting : {Place::kRead, Place::kLane, Place::kWrite}) {
    Rig rig;
    rig.script.stream_rows = {1000};
    rig.script.at = [&](Place place, size_t) {
      if (place != waiting) return;
      rig.cancellation.request();
      block_until([] { return false; });
    };
    const Stopwatch running;
    EXPECT_THROW(rig.run(), Cancelled);
    EXPECT_LT(running.seconds(), 10);
    EXPECT_EQ(rig.streams->closed_sinks, 0U);
  }
}

/// A run of one stream in which the rows from `first` up to `end` cannot be read.
struct BadRows : Rig {
  BadRows(int rows, int first, int end, std::optional<ErrorBudget> budget) {
    script.stream_rows = {rows};
    script.fails = [=](int id, Place place) {
      return place == Place::kRead && id >= first && id < end;
    };
    options.max_errors = budget;
  }
};

TEST(BadRowBudget, OfZeroLetsNoFailedRowReachTheSink) {
  BadRows rig(500, 300, 302, ErrorBudget{.amount = 0});
  EXPECT_THAT([&] { rig.run(); }, throws<InputError>("--max-errors 0", "unread 300"));
  EXPECT_LE(rig.streams->written_rows, 300);
}

TEST(BadRowBudget, MayBeUsedUpButNotExceeded) {
  for (const ErrorBudget budget : {ErrorBudget{7, false}, ErrorBudget{3.5, true}}) {
    EXPECT_EQ(BadRows(200, 0, 7, budget).run().failed_rows, 7);
    BadRows over(200, 0, 8, budget);
    EXPECT_THAT([&] { over.run(); }, throws<InputError>("8 of", "--max-errors"));
    EXPECT_EQ(over.streams->closed_sinks, 0U);
  }
}

TEST(BadRowBudget, AsAPercentageIsOfTheWholeRun) {
  const auto run = [](int bad_rows) {
    BadRows rig(4000, 0, bad_rows, ErrorBudget{10, true});
    rig.options.expected_bytes = int64_t{4000} * FakeStreams::kStoredBytesPerRow;
    try {
      rig.run();
    } catch (const InputError&) {
      EXPECT_GT(bad_rows, 400);
    }
    return rig.streams->written_rows.load();
  };
  EXPECT_EQ(run(390), 4000);
  EXPECT_LE(run(1000), 400);
}

TEST(BadRowBudget, ByDefaultStopsOnlyWhenNearlyEveryRowFails) {
  BadRows hopeless(50'000, 10, 50'000, std::nullopt);
  EXPECT_THAT([&] { hopeless.run(); }, throws<InputError>("nearly every row", "unread 10"));
  EXPECT_LT(hopeless.streams->written_rows, 1000);
  EXPECT_THROW(BadRows(50, 0, 50, std::nullopt).run(), InputError);

  EXPECT_EQ(BadRows(2000, 0, 900, std::nullopt).run().failed_rows, 900);
  EXPECT_EQ(BadRows(2, 0, 2, std::nullopt).run().failed_rows, 2);
  const Metrics allowed = BadRows(1500, 0, 1500, ErrorBudget{100, true}).run();
  EXPECT_THAT(allowed.failure_reasons,
              testing::ElementsAre("unread 0", "unread 1", "unread 2", "unread 3", "unread 4"));
}

}  // namespace
}  // namespace stoker::test
