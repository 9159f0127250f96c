#include "stoker/job/telemetry/measured_run.h"

#include <ctime>
#include <utility>

#include "stoker/base/clock.h"
#include "stoker/job/telemetry/recording.h"

namespace stoker {

JobStats initial_stats(const Predictor& predictor, const JobOptions& options) {
  JobStats stats{.options = options, .settings = predictor.resolve(options, options.max_errors)};
  stats.metrics.models.resize(stats.settings.models.size());
  return stats;
}

void run_measured(const Predictor& predictor, Streams& streams, RunOptions options,
                  const Cancellation& cancellation,
                  const std::function<void(const JobStats&)>& on_progress, JobStats& stats) {
  const Stopwatch running;
  const std::clock_t first_cpu_time = std::clock();
  const std::vector<DeviceReading> first_readings = predictor.read_devices();
  for (const DeviceReading& reading : first_readings)
    stats.devices.push_back({.first = reading, .latest = reading});

  std::shared_ptr<Recording> recording;
  if (stats.options.report || stats.options.trace) {
    recording = std::make_shared<Recording>(
        Recording{.timeline = Timeline(stats.settings, first_readings)});
    options.row_lengths = &recording->row_lengths;
    if (stats.options.trace) options.spans = &recording->spans.emplace(Recording::kSpansAtEachEnd);
  }
  const auto update = [&](const Metrics& metrics) {
    stats.metrics = metrics;
    stats.agreements.clear();
    for (const Branch& branch : options.branches)
      stats.agreements.push_back(branch.agreement ? branch.agreement->so_far() : std::nullopt);
    const std::vector<DeviceReading> readings = predictor.read_devices();
    for (size_t i = 0; i < readings.size(); ++i) stats.devices.at(i).add(readings[i]);
    if (recording) recording->timeline.add(metrics, readings);
    stats.run_seconds = running.seconds();
    stats.cpu_seconds = static_cast<double>(std::clock() - first_cpu_time) / CLOCKS_PER_SEC;
  };
  options.expected_bytes = stats.pending_bytes;
  options.on_progress = [&](const Metrics& metrics) {
    update(metrics);
    on_progress(stats);
  };
  update(predictor.run(streams, options, cancellation));
  stats.recording = std::move(recording);
}

}  // namespace stoker
