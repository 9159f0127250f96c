// A fork waits for the steps that may hold a lock of the whole process, and for no others.

#include <future>

#include "pipeline/fakes.h"
#include "stoker/base/forks.h"

namespace stoker::test {
namespace {

TEST(Fork, FindsNoHelperStepRunningAndNoneStarts) {
  Rig rig;
  rig.script.stream_rows = {2000};
  rig.script.rows_per_read = 20;
  Gauge running;
  std::atomic<int> started = 0;
  rig.script.at = [&](Place place, size_t) {
    if (place == Place::kLane) return;
    running.add(1);
    ++started;
    nap(0.001);
    running.add(-1);
  };
  auto run = std::async(std::launch::async, [&] { rig.run(); });
  for (int steps = 10; steps <= 200; steps += 10) {
    block_until([&] { return started >= steps; });
    before_fork();
    const int before = started;
    EXPECT_EQ(running.value(), 0);
    nap(0.003);
    EXPECT_EQ(started, before);
    after_fork_in_parent();
  }
  run.get();
  EXPECT_TRUE(rig.streams->written() == rig.expected());
}

TEST(Fork, DoesNotWaitForALaneOrABlockedStep) {
  for (const Place waiting : {Place::kLane, Place::kRead}) {
    Rig rig;
    rig.script.stream_rows = {1};
    std::atomic<bool> is_waiting = false;
    std::promise<void> forked;
    const std::shared_future<void> has_forked = forked.get_future();
    rig.script.at = [&](Place place, size_t) {
      if (place != waiting) return;
      std::optional<BlockingScope> blocking;
      if (place == Place::kRead) blocking.emplace();
      is_waiting = true;
      // Less than the patience of a fork, which would otherwise go ahead in the end.
      EXPECT_EQ(has_forked.wait_for(std::chrono::seconds(4)), std::future_status::ready);
    };
    auto run = std::async(std::launch::async, [&] { rig.run(); });
    block_until([&] { return is_waiting.load(); });
    before_fork();
    after_fork_in_parent();
    forked.set_value();
    run.get();
  }
}

}  // namespace
}  // namespace stoker::test
