#include "stoker/job/telemetry/timeline.h"

#include <algorithm>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "stoker/job/telemetry/recording.h"
#include "stoker/job/telemetry/trace.h"

namespace stoker::test {
namespace {

struct Lanes {
  const char* device;
  int count;
};

/// With a model for each entry.
Settings settings_with(const std::vector<Lanes>& models, int threads) {
  Settings settings{.models = {}};
  settings.limits.threads = threads;
  for (const auto& [device, lanes] : models) {
    BackendInfo& backend = settings.models.emplace_back().backend;
    backend.device = device;
    backend.lanes = lanes;
    backend.cores_per_lane = backend.device == "cpu" ? 1 : 0;
  }
  return settings;
}

TEST(Timeline, ChargesEachModelToTheLanesAndTheDeviceThatItRunsOn) {
  std::vector<DeviceReading> gpus(1);
  gpus[0].device = "cuda:0";
  gpus[0].utilization_percent = 90;
  Timeline timeline(settings_with({{"cpu", 4}, {"cuda:0", 3}, {"cpu", 1}}, 4), gpus);
  Metrics metrics;
  metrics.seconds = 10;
  metrics.models.resize(3);
  metrics.models[0].model_seconds = 5;
  metrics.models[1].model_seconds = 9;
  metrics.models[2].model_seconds = 2;
  metrics.stages[Stage::kModel].busy_seconds = 4 * 5 + 3 * 9 + 2;
  timeline.add(metrics, gpus);

  EXPECT_THAT(timeline.devices(), testing::ElementsAre("cuda:0", "cpu"));
  EXPECT_THAT(timeline.intervals(1).at(0).utilization,
              testing::ElementsAre(testing::DoubleEq(0.9), testing::DoubleNear(0.7, 1e-6)));
}

TEST(Timeline, ShowsWhereATenHourJobSlowedDownInBoundedMemory) {
  constexpr double kHour = 3600;
  Timeline timeline(settings_with({{"cpu", 8}}, /*threads=*/4), {});
  Metrics metrics;
  for (int tick = 1; tick <= 10 * kHour * 10; ++tick) {
    const bool is_slow = tick > 7 * kHour * 10;
    metrics.seconds = tick / 10.0;
    metrics.computed_rows += is_slow ? 25 : 100;
    metrics.stages[Stage::kModel].busy_seconds += is_slow ? 0.1 : 0.4;
    metrics.stages[is_slow ? Stage::kRead : Stage::kModel].limiting_seconds += 0.1;
    timeline.add(metrics, {});
  }
  EXPECT_LE(timeline.intervals(1'000'000).size(), Timeline::kMostMoments);

  const std::vector<Interval> intervals = timeline.intervals(60);
  EXPECT_THAT(intervals.size(), testing::AllOf(testing::Ge(55U), testing::Le(60U)));
  double reached = 0;
  double rows = 0;
  for (const Interval& interval : intervals) {
    EXPECT_EQ(interval.begin, reached);
    reached = interval.end;
    rows += interval.rows_per_second * (interval.end - interval.begin);
    const double slow =
        std::clamp((interval.end - 7 * kHour) / (interval.end - interval.begin), 0.0, 1.0);
    EXPECT_NEAR(interval.rows_per_second, 1000 - 750 * slow, 1e-3);
    EXPECT_NEAR(interval.utilization.at(0), 1 - 0.75 * slow, 1e-6);
    EXPECT_NEAR(interval.limiting_share[Stage::kRead], slow, 1e-6);
  }
  EXPECT_EQ(reached, 10 * kHour);
  EXPECT_NEAR(rows, metrics.computed_rows, 1e-3);
}

TEST(Timeline, TakesTheDriversUtilizationOrElseTheBusyTime) {
  std::vector<DeviceReading> gpus(2);
  gpus[0].device = "cuda:0";
  gpus[0].utilization_percent = 80;
  gpus[1].device = "cuda:1";
  gpus[1].busy_seconds = 100;
  Timeline timeline(settings_with({{"cuda:0,1", 6}}, 1), gpus);
  Metrics metrics;
  metrics.seconds = 2;
  gpus[1].busy_seconds += 0.5;
  timeline.add(metrics, gpus);

  EXPECT_THAT(timeline.devices(), testing::ElementsAre("cuda:0", "cuda:1"));
  EXPECT_THAT(timeline.intervals(10).at(0).utilization,
              testing::ElementsAre(testing::DoubleEq(0.8), testing::DoubleEq(0.25)));
}

TEST(Trace, SaysWhereSpansWereLeftOut) {
  Recording recording{.timeline = Timeline(settings_with({{"cpu", 1}}, 1), {}),
                      .spans = SpanLog(2)};
  for (int second = 0; second <= 10; ++second) {
    recording.spans->enter({.begin = 1.0 * second, .activity = Activity::kComputing});
  }
  const JobStats stats{.recording = std::make_shared<Recording>(recording)};
  const auto trace = nlohmann::json::parse(trace_json(stats));
  std::vector<int> starts;
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] == "X") starts.push_back(event["ts"].get<int>() / 1'000'000);
  }
  EXPECT_THAT(starts, testing::ElementsAre(0, 1, 8, 9));
  const auto& mark = trace["traceEvents"].back();
  EXPECT_EQ(mark["ph"], "i");
  EXPECT_EQ(mark["ts"], 2'000'000);
  EXPECT_EQ(mark["args"]["spans"], 6);
}

}  // namespace
}  // namespace stoker::test
