#include "stoker/cli/run_text.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "stoker/base/number_text.h"
#include "stoker/base/sizes.h"

namespace stoker::cli {
namespace {

/// A quarter of the way through a job on one GPU, whose driver reports no power or clock.
JobStats gpu_job() {
  JobStats stats;
  stats.options.output = "vectors/";
  stats.settings.limits.threads = 16;
  stats.settings.models[0].backend.device = "cuda:0";
  stats.settings.models[0].backend.processor = "Test GPU";
  stats.settings.models[0].backend.instruction_set = "sm_90";
  stats.settings.models[0].backend.precision = Precision::kFp16;
  stats.load_seconds = 1.5;
  stats.run_seconds = stats.metrics.seconds = 100;
  stats.pending_bytes = 4000;
  stats.resumed_rows = 50'000;
  stats.complete = true;
  stats.metrics.stored_bytes = 1000;
  stats.metrics.rows = 1'234'567;
  stats.metrics.tokens = 30'000'000;
  stats.metrics.truncated_rows = 12;
  stats.metrics.stages[Stage::kModel].limiting_seconds = 30;
  stats.metrics.stages[Stage::kWrite].limiting_seconds = 69.6;
  stats.metrics.stages[Stage::kRead].limiting_seconds = 0.4;

  DeviceReading reading;
  reading.device = "cuda:0";
  reading.busy_seconds = 5;
  DeviceUse use{.first = reading, .latest = reading};
  reading.utilization_percent = 20;
  reading.memory_used_bytes = 3 * kGiB;
  use.add(reading);
  reading.busy_seconds = 35;
  reading.utilization_percent = 50;
  reading.memory_used_bytes = 2 * kGiB;
  use.add(reading);
  stats.devices = {use};
  return stats;
}

TEST(RunText, ProgressShowsWhatIsKnownAndFits) {
  JobStats stats = gpu_job();
  const std::string line = "25%  1,234,567 rows  12,346 rows/s  5 min 0 s left  GPU 50% 2.0 GiB";
  EXPECT_EQ(progress_bar(stats, 100), "[#####...............] " + line);
  EXPECT_EQ(progress_bar(stats, 80), line);

  stats.pending_bytes = 0;
  stats.devices.clear();
  stats.metrics.failed_rows = 3;
  EXPECT_EQ(progress_bar(stats, 100), "1,234,567 rows  12,346 rows/s  3 failed");
  stats.options.limit = 50'000 + 2 * 1'234'567;
  EXPECT_EQ(progress_line(stats),
            "50%  1,234,567 rows  12,346 rows/s  at most 1 min 40 s left  3 failed");
  EXPECT_EQ(progress_line(JobStats()), "0 rows  0.0 rows/s");
}

TEST(RunText, ProgressCountsRowsThatAreComputedButNotYetWritten) {
  JobStats stats;
  stats.pending_bytes = 3000;
  stats.run_seconds = 2;
  stats.metrics.rows = stats.metrics.stored_bytes = 64;
  stats.metrics.computed_rows = stats.metrics.computed_bytes = 1500;
  EXPECT_EQ(progress_line(stats), "50%  1,500 rows  750 rows/s  2.0 s left");
}

TEST(RunText, ProgressCountsOnlyImagesWithAResult) {
  JobStats stats;
  stats.settings.models[0].max_pixels = 100;
  stats.metrics.rows = 80;
  stats.metrics.null_rows = 40;
  EXPECT_THAT(progress_line(stats), testing::StartsWith("40 images"));
}

TEST(RunText, TheSummaryNamesTheDeviceAndTheLimitingStage) {
  EXPECT_THAT(
      summary_lines(gpu_job()),
      testing::ElementsAre("wrote 1,234,567 rows to vectors/ in 1 min 40 s (12,346 rows/s, 300,000 "
                           "tokens/s), after 1.5 s of loading",
                           "rows: 12 truncated, 0 failed; 50,000 more from earlier runs",
                           "device: cuda:0 (Test GPU), fp16, sm_90, 16 threads",
                           "cuda:0: busy 30% of the run, mean utilisation 35%, peak memory 3.0 GiB",
                           "limited by: write (share of the time: write 70%, model 30%)"));
}

TEST(RunText, TheSummaryNamesEveryStageThatIsCloseToTheLimitingOne) {
  JobStats stats = gpu_job();
  stats.metrics.stages[Stage::kModel].limiting_seconds = 48;
  stats.metrics.stages[Stage::kWrite].limiting_seconds = 51.6;
  EXPECT_EQ(summary_lines(stats).back(),
            "limited by: write and model (share of the time: write 52%, model 48%)");
}

TEST(RunText, CountsWhatTheModelTakes) {
  JobStats stats = gpu_job();
  stats.settings.models[0].max_pixels = 100;
  EXPECT_THAT(progress_line(stats), testing::HasSubstr("1,234,567 images  12,346 images/s"));
  EXPECT_THAT(summary_lines(stats).front(), testing::HasSubstr("40 s (12,346 images/s), after"));

  stats.settings.models[0].max_pixels.reset();
  stats.settings.models[0].options.columns = {{"price"}};
  stats.metrics.tokens = 0;
  stats.metrics.rows = 2;
  EXPECT_THAT(summary_lines(stats)[0], testing::HasSubstr("40 s (0.02 rows/s), after"));
  EXPECT_EQ(summary_lines(stats)[1], "rows: 0 failed; 50,000 more from earlier runs");
}

TEST(PercentText, KeepsNoneAndAllForNoneAndAll) {
  EXPECT_EQ(percent_text(0), "0%");
  EXPECT_EQ(percent_text(1e-7), "0.00001%");
  EXPECT_EQ(percent_text(0.0012), "0.1%");
  EXPECT_EQ(percent_text(0.99999), "99.9%");
  EXPECT_EQ(percent_text(1), "100%");
}

TEST(StatsJson, SumsUpTheGpuReadings) {
  EXPECT_EQ(nlohmann::json::parse(stats_json(gpu_job()))["gpus"], nlohmann::json::parse(R"([{
    "device": "cuda:0", "busy_share": 0.3, "mean_utilization_percent": 35,
    "peak_memory_bytes": 3221225472, "total_memory_bytes": null, "mean_power_watts": null,
    "mean_clock_mhz": null}])"));
}

}  // namespace
}  // namespace stoker::cli
