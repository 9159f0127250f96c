// Where the time went, and which stage limited the run.

#include <gmock/gmock.h>

#include "pipeline/fakes.h"
#include "stoker/runtime/stage_clock.h"

namespace stoker::test {
namespace {

constexpr int kHelper = 99;

/// Each group is its lanes, and the cores that one of them uses.
StageClock clock_for(int cores, const std::vector<std::pair<int, int>>& shapes) {
  std::vector<LaneGroup> groups(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i)
    std::tie(groups[i].backend.lanes, groups[i].backend.cores_per_lane) = shapes[i];
  return {cores, groups};
}

TEST(StageClock, GoesByTheBusiestLanes) {
  StageClock clock = clock_for(4, {{4, 1}, {1, 4}});
  clock.change(4, Stage::kModel, Activity::kNone, Activity::kComputing);
  clock.advance(3, Stage::kRead);
  EXPECT_EQ(clock.times()[Stage::kModel].limiting_seconds, 3);
}

TEST(StageClock, ChargesACpuLaneToTheStageOnItsCore) {
  StageClock clock = clock_for(4, {{4, 1}});
  clock.change(0, Stage::kModel, Activity::kNone, Activity::kComputing);
  clock.change(0, Stage::kModel, Activity::kNone, Activity::kComputing);
  clock.change(kHelper, Stage::kPrepare, Activity::kNone, Activity::kComputing);
  clock.change(kHelper, Stage::kRead, Activity::kNone, Activity::kBlocked);
  clock.advance(8, Stage::kRead);

  const auto are = [](double busy, double storage, double waiting, double limiting) {
    return testing::FieldsAre(busy, storage, waiting, limiting);
  };
  EXPECT_THAT(clock.times()[Stage::kModel], are(16, 0, 0, 4));
  EXPECT_THAT(clock.times()[Stage::kPrepare], are(8, 0, 0, 2));
  EXPECT_THAT(clock.times()[Stage::kRead], are(0, 8, 0, 2));
  EXPECT_THAT(clock.times()[Stage::kWrite], are(0, 0, 8, 0));
}

TEST(StageClock, ChargesAnIdleGpuToTheStagesThatFillTheCores) {
  StageClock clock = clock_for(2, {{2, 0}});
  clock.change(kHelper, Stage::kWrite, Activity::kNone, Activity::kComputing);
  clock.advance(1, Stage::kRead);
  clock.change(kHelper, Stage::kWrite, Activity::kNone, Activity::kComputing);
  clock.advance(4, Stage::kRead);
  EXPECT_EQ(clock.times()[Stage::kRead].limiting_seconds, 1);
  EXPECT_EQ(clock.times()[Stage::kWrite].limiting_seconds, 4);
}

TEST(Times, NameThePlantedBottleneck) {
  for (const bool lanes_use_cores : {true, false}) {
    for (const auto& planted :
         {std::pair{Place::kRead, Stage::kRead}, std::pair{Place::kPrepare, Stage::kPrepare},
          std::pair{Place::kLane, Stage::kModel}, std::pair{Place::kWrite, Stage::kWrite}}) {
      const Stage stage = planted.second;
      SCOPED_TRACE(name_of(stage));
      const bool is_storage = stage == Stage::kRead || stage == Stage::kWrite;
      Rig rig;
      rig.script.stream_rows = {320};
      rig.limits.max_records_per_batch = 16;
      rig.info.cores_per_lane = lanes_use_cores;
      rig.script.at = [&](Place place, size_t) {
        if (place != planted.first) return;
        std::optional<BlockingScope> blocking;
        if (is_storage) blocking.emplace();
        nap(0.015);
      };
      const Metrics metrics = rig.run();

      EXPECT_EQ(name_of(metrics.limiting_stage()), name_of(stage));
      const StageTimes& times = metrics.stages[stage];
      EXPECT_GE(is_storage ? times.storage_seconds : times.busy_seconds, 20 * 0.015);
      double limiting = 0;
      for (const Stage each : kStages) limiting += metrics.stages[each].limiting_seconds;
      EXPECT_NEAR(limiting, metrics.seconds, 1e-6);
    }
  }
}

TEST(Limits, FollowTheSettingsAndGrowWithTheDevice) {
  BackendInfo cpu;
  cpu.lanes = 2;
  cpu.batch_tokens = 512;
  cpu.batch_size = 128;
  cpu.floats = {.width = 384};
  RuntimeOptions options;
  options.threads = 2;
  EXPECT_THAT(derive_limits(options, std::vector<ModelLoad>{{cpu}}),
              testing::FieldsAre(2, 2, 8, 2048, 32 << 20, 64 << 20, 4, testing::_));

  BackendInfo gpu = cpu;
  gpu.lanes = 4;
  gpu.batch_tokens = gpu.batch_size = 65'536;
  EXPECT_EQ(derive_limits(options, std::vector<ModelLoad>{{gpu}}).memory_limit,
            3 * (4 + 16) * 4096 * 384 * 4);

  options.workers = 3;
  options.prefetch = 5;
  options.max_records_per_batch = 7;
  options.memory_limit = 1 << 20;
  EXPECT_THAT(derive_limits(options, std::vector<ModelLoad>{{gpu}}),
              testing::FieldsAre(2, 3, 5, 7, 1 << 20, 1 << 20, 1, testing::_));
}

}  // namespace
}  // namespace stoker::test
