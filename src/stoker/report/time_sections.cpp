#include <algorithm>

#include <fmt/core.h>

#include "stoker/base/number_text.h"
#include "stoker/base/sizes.h"
#include "stoker/base/transformed.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/job/telemetry/time_shares.h"
#include "stoker/report/chart.h"
#include "stoker/report/sections.h"

namespace stoker::report {
namespace {

constexpr size_t kChartedIntervals = 60;

/// An interval with few batches shows where they happened to end, and not the rate.
constexpr int64_t kBatchesPerInterval = 8;

constexpr PerStage<const char*> kStageWork{
    {"fetches and decodes the input", "makes the model's inputs", "builds the batches",
     "runs the model", "makes the result columns", "encodes and stores the output"}};

size_t colour_of(Stage stage) { return static_cast<size_t>(stage); }

Chart chart_over(const std::vector<Interval>& intervals, std::string description) {
  Chart chart{.description = std::move(description),
              .x_name = "Time",
              .x = time_axis(intervals.back().end),
              .y = share_axis(),
              .value_text = percent_text};
  for (const Interval& interval : intervals) {
    chart.ranges.push_back(
        {interval.begin, interval.end, "up to " + fine_duration_text(interval.end)});
  }
  return chart;
}

Html throughput_section(const JobStats& job, const std::vector<Interval>& intervals,
                        std::string_view unit, std::string_view subject) {
  const std::vector<double> rates = transformed(intervals, &Interval::rows_per_second);
  const auto [least, most] = std::ranges::minmax(rates);
  std::string caption = fmt::format("{} over {}", rate_title(unit), subject);
  if (rate_figure(least) != rate_figure(most)) {
    caption += fmt::format(", ranging from {} to {}", rate_figure(least), rate_figure(most));
  }
  const Metrics& metrics = job.metrics;
  caption += metrics.reused_rows + metrics.null_rows + metrics.failed_rows > 0
                 ? ". Rows that are repeated, null or failed count too."
                 : ".";
  Chart chart = chart_over(intervals, caption);
  chart.y = rate_axis(most);
  chart.value_text = rate_figure;
  chart.series = {{rate_title(unit), colour_of(Stage::kRead), rates}};
  return section("Throughput", caption, draw(chart));
}

Html utilization_section(const JobStats& job, const std::vector<Interval>& intervals) {
  const Timeline& timeline = job.recording->timeline;
  const std::vector<std::string>& devices = timeline.devices();
  Mean mean;
  const std::vector<Interval> whole = timeline.intervals(1);
  // Beside GPUs that give readings, the other devices are charted but are not in the mean.
  const size_t averaged = job.devices.empty() ? devices.size() : job.devices.size();
  for (size_t i = 0; i < averaged; ++i) mean.add(whole.front().utilization[i]);
  const std::string mean_text = percent_text(*mean.value());

  Chart chart = chart_over(intervals, "Device utilisation over time, on average " + mean_text);
  for (size_t i = 0; i < devices.size(); ++i) {
    const auto share = [i](const Interval& interval) { return interval.utilization[i]; };
    chart.series.push_back({devices[i], devices.size() == 1 ? colour_of(Stage::kModel) : i,
                            transformed(intervals, share)});
  }

  const std::vector<int> lanes = usable_lanes(job.settings);
  std::string caption =
      fmt::format("The share of the time in which {} running the model",
                  lanes[0] == 1 ? "the one lane was" : fmt::format("the {} lanes were", lanes[0]));
  if (lanes.size() > 1) caption = "The share of the time in which a device's lanes ran the models";
  if (!job.devices.empty()) {
    caption = job.devices.front().latest.utilization_percent
                  ? "GPU utilisation, as the driver reports it"
                  : "The share of the time in which a GPU computed batches";
  }
  caption += fmt::format(": {} on average.", mean_text);
  if (averaged < devices.size()) caption += " For the CPU, it is the share of its lanes in use.";
  std::optional<int64_t> memory;
  for (const DeviceUse& use : job.devices) memory = std::max(memory, use.peak_memory_bytes);
  if (memory) caption += fmt::format(" Peak memory on one GPU: {}.", format_size(*memory));
  return section("Device utilisation", caption, draw(chart));
}

Html stage_table(const Metrics& metrics) {
  PerStage<int> percents;
  for (const auto& [stage, percent] : time_shares(metrics)) percents[stage] = percent;
  Html rows;
  for (const Stage stage : kStages) {
    const StageTimes& times = metrics.stages[stage];
    rows += Html::of(
        R"(<tr><th scope="row">{}<small>{}</small></th><td class="share"><span>{}%</span>)"
        R"(<div class="meter"><div class="{}" style="width:{}%"></div></div></td>)"
        "<td>{}</td><td>{}</td><td>{}</td></tr>\n",
        name_of(stage), kStageWork[stage], percents[stage], colour_class(colour_of(stage)),
        percents[stage], fine_duration_text(times.busy_seconds),
        fine_duration_text(times.storage_seconds), fine_duration_text(times.waiting_seconds));
  }
  return Html::of(
      R"(<table class="stages"><thead><tr><th scope="col">Stage</th>)"
      R"(<th scope="col" class="share">Share</th><th scope="col">Busy</th>)"
      R"(<th scope="col">Storage</th><th scope="col">Idle</th></tr></thead><tbody>{}</tbody></table>)",
      rows);
}

Html stage_section(const Metrics& metrics, const std::vector<Interval>& intervals) {
  Chart chart = chart_over(intervals, fmt::format("Each stage's share of the time; {} has the most",
                                                  name_of(metrics.limiting_stage())));
  chart.kind = Chart::Kind::kStack;
  for (const Stage stage : kStages) {
    const auto share = [=](const Interval& interval) { return interval.limiting_share[stage]; };
    chart.series.push_back(
        {std::string(name_of(stage)), colour_of(stage), transformed(intervals, share)});
  }
  return section("Where the time went",
                 "A stage's share is the time for which it used the lanes or kept them waiting. "
                 "Busy and Storage are wall time summed over the stage's threads, so they can "
                 "exceed the run's. Idle is the time in which none of those threads was at work.",
                 Html::of(R"(<div class="pair">{}{}</div>)", stage_table(metrics), draw(chart)),
                 /*is_wide=*/true);
}

}  // namespace

Html time_sections(const JobStats& job, std::string_view unit, std::string_view subject,
                   double row_weight) {
  if (!job.recording || job.metrics.rows == 0) return {};
  std::vector<Interval> intervals = job.recording->timeline.intervals(
      std::clamp<size_t>(job.metrics.model_batches / kBatchesPerInterval, 1, kChartedIntervals));
  for (Interval& interval : intervals) interval.rows_per_second *= row_weight;
  return Html::of("{}{}{}", throughput_section(job, intervals, unit, subject),
                  utilization_section(job, intervals), stage_section(job.metrics, intervals));
}

}  // namespace stoker::report
