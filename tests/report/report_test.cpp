// Pages of jobs too large to run here. tests/python/cli/test_report.py looks at real ones in a
// browser.

#include "stoker/report/report.h"

#include <gmock/gmock.h>

#include "stoker/base/sizes.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/report/axis.h"

namespace stoker::report {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> labels_of(const Axis& axis) {
  std::vector<std::string> labels;
  labels.reserve(axis.ticks.size());
  for (const Axis::Tick& tick : axis.ticks) labels.push_back(tick.label);
  return labels;
}

TEST(Axis, HasRoundLabelsInAUnitThatSuits) {
  EXPECT_THAT(labels_of(time_axis(36'500)), ElementsAre("0", "5 h", "10 h"));
  EXPECT_THAT(labels_of(time_axis(0.33)), ElementsAre("0", "100 ms", "200 ms", "300 ms"));
  EXPECT_THAT(labels_of(rate_axis(0.25)), ElementsAre("0", "0.05", "0.1", "0.15", "0.2", "0.25"));
  EXPECT_THAT(labels_of(rate_axis(520'000)), ElementsAre("0", "200k", "400k", "600k"));
  EXPECT_THAT(labels_of(count_axis(2, AxisEnd::kExact)), ElementsAre("0", "1", "2"));
  EXPECT_THAT(labels_of(byte_axis(128 * kMiB)), ElementsAre("0", "50 MiB", "100 MiB", "150 MiB"));
  EXPECT_EQ(byte_axis(128 * kMiB).end, 150 * kMiB);
  EXPECT_EQ(time_axis(36'500).end, 36'500);
}

/// Ten hours on eight GPUs, which wait for storage from the third hour on.
JobStats long_run_on_gpus() {
  JobStats run;
  run.options.input.assign(5000, "posts.parquet");
  std::vector<DeviceReading> gpus(8);
  for (size_t i = 0; i < gpus.size(); ++i) {
    gpus[i].device = "cuda:" + std::to_string(i);
    gpus[i].utilization_percent = 0;
    run.devices.push_back({.first = gpus[i], .latest = gpus[i], .peak_memory_bytes = 3 * kGiB});
  }
  run.recording = std::make_shared<Recording>(Recording{.timeline = Timeline({}, gpus)});
  run.recording->partition_bytes.assign(50'000, 16 * kMiB);
  run.recording->partition_bytes[31'234] = 2 * kGiB;
  for (int length = 1; length <= 100'000; ++length) run.recording->row_lengths.add(length);

  Metrics& metrics = run.metrics;
  while (++metrics.seconds <= 36'000) {
    const double fed = metrics.seconds > 7200 ? 0.1 : 0.9;
    metrics.computed_rows += 1e5 * fed;
    metrics.stages[Stage::kModel].limiting_seconds += fed;
    metrics.stages[Stage::kRead].limiting_seconds += 1 - fed;
    metrics.stages[Stage::kRead].storage_seconds += 1;
    for (DeviceReading& gpu : gpus) gpu.utilization_percent = static_cast<int>(100 * fed);
    run.recording->timeline.add(metrics, gpus);
  }
  run.run_seconds = metrics.seconds;
  metrics.rows = static_cast<int64_t>(metrics.computed_rows);
  metrics.model_batches = 1'000'000;
  return run;
}

TEST(Report, OfSeveralModelsGivesEachItsFactsSettingsAndNotes) {
  JobStats run = long_run_on_gpus();
  run.options.models = {{"topic", "x"}, {"mood", "y"}};
  run.settings.models.resize(2);
  run.metrics.models.resize(2);
  for (int index = 0; index < 2; ++index) {
    ModelSettings& model = run.settings.models[index];
    model.options.name = run.options.models[index].name;
    model.options.model = run.options.models[index].model;
    model.columns = {index == 0 ? "text" : "title"};
    model.max_length = 100 * (index + 1);
    model.backend.device = index == 0 ? "cuda:0" : "cpu";
    run.metrics.models[index].model_seconds = 3 - 2 * index;
  }
  run.metrics.models[1].truncated_rows = 7;

  const std::string page = report_html(run);
  for (const char* text : {"Model topic</dt><dd>x, reading text, on cuda:0 (), fp32: 75% of the",
                           "Model mood</dt><dd>y, reading title, on cpu (), fp32: 25% of the",
                           "Model mood: cut at 200 tokens: 7 rows"}) {
    EXPECT_NE(page.find(text), std::string::npos) << text;
  }
  const size_t mood = page.find("<h3>Model mood</h3>");
  EXPECT_LT(page.find("--max-length</dt><dd>100<"), mood);
  EXPECT_NE(page.find("--max-length</dt><dd>200<", mood), std::string::npos);
}

TEST(Report, OfAHugeJobIsSmallAndMissesNothing) {
  const std::string page = report_html(long_run_on_gpus());
  EXPECT_LT(page.size(), 150 * kKiB);
  for (const char* text :
       {"<h1>Limited by the input</h1>",
        "The read stage took 74% of the time. The rest went to model 26%.",
        "read stage waited 10 h 0 min for storage", "The partitions are skewed", "<td>2.0 GiB</td>",
        "cuda:7", "reports it: 26% on average", "one GPU: 3.0 GiB", "the longest has 100,000",
        "posts.parquet and 4,997 more"}) {
    EXPECT_NE(page.find(text), std::string::npos) << text;
  }
}

TEST(Report, OfTheDoctorGivesEveryRateInOneUnitAndTheTimeBesideItsRows) {
  tuning::Diagnosis diagnosis;
  diagnosis.input.is_images = true;
  diagnosis.input.resumed_rows = 10;
  diagnosis.input.scanned_share = 0.5;
  diagnosis.input.rows = 5000;
  diagnosis.job_rate = 50;
  diagnosis.projected_seconds = 100;
  diagnosis.model_multiply_adds = diagnosis.peak_multiply_adds = 1e9;
  diagnosis.cpu = {.elapsed = 10, .own = 5, .waited = 5, .others = 5};

  // The trial did 10 rows a second, each five times as costly as the input's mean.
  JobStats& job = diagnosis.job;
  job.settings.models[0].max_pixels = 1;
  job.metrics.seconds = 2;
  job.metrics.computed_rows = 20;
  job.metrics.rows = 20;
  job.recording = std::make_shared<Recording>(Recording{.timeline = Timeline({}, {})});
  job.recording->timeline.add(job.metrics, {});
  diagnosis.trials = {{.seconds = 2, .rows = 20, .rows_per_second = 50}};

  const std::string page = report_html(diagnosis);
  for (const char* text : {"The job, images/s</dt><dd>50.0<", "Images still to run</dt><dd>~5,000<",
                           "while busy</dt><dd>1 min 40 s<", "up to 2.0 s</th><td>50</td>"}) {
    EXPECT_NE(page.find(text), std::string::npos) << text;
  }
  for (const char* text : {"share of peak", "ows/s"}) {
    EXPECT_EQ(page.find(text), std::string::npos) << text;
  }
}

TEST(Report, OfTheTunerSaysThatNothingWasFasterOnlyIfSomethingWasTried) {
  tuning::Tuning tuning;
  tuning.trials = {{.rows_per_second = 100}};
  EXPECT_THAT(report_html(tuning), HasSubstr("<h1>No settings were compared"));
  tuning.trials.push_back({.changes = {{"lanes", int64_t{1}}}, .rows_per_second = 50});
  EXPECT_THAT(report_html(tuning), HasSubstr("<h1>No faster settings were found"));
}

TEST(Report, ShowsTrialsThatFailedOrWereCutShort) {
  tuning::Tuning tuning;
  tuning.trials = {{.rows_per_second = 100},
                   {.changes = {{"lanes", int64_t{9}}}, .failure = "out of <memory>"},
                   {.changes = {{"lanes", int64_t{1}}}, .rows_per_second = 5, .cut_short = true}};
  const std::string page = report_html(tuning);
  EXPECT_THAT(page, HasSubstr("--lanes 9</code><small>failed: out of &#60;memory&#62;"));
  EXPECT_THAT(page, HasSubstr("--lanes 1</code><small>cut short"));
}

}  // namespace
}  // namespace stoker::report
