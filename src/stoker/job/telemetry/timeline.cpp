#include "stoker/job/telemetry/timeline.h"

#include <algorithm>
#include <utility>

#include "stoker/job/telemetry/time_shares.h"

namespace stoker {

Timeline::Timeline(const Settings& settings, std::vector<DeviceReading> readings)
    : lanes_(usable_lanes(settings)), readings_(std::move(readings)) {
  for (const DeviceReading& reading : readings_) devices_.push_back(reading.device);
  for (const ModelSettings& model : settings.models) {
    const std::string& device = model.backend.device;
    std::optional<size_t>& place = device_of_.emplace_back();
    if (!readings_.empty() && device != "cpu") continue;
    place = std::ranges::find(devices_, device) - devices_.begin();
    if (place == devices_.size()) devices_.push_back(device);
  }
  latest_.utilized_seconds.resize(devices_.size());
  moments_ = {latest_};
}

void Timeline::add(const Metrics& metrics, std::vector<DeviceReading> readings) {
  const double elapsed = metrics.seconds - latest_.seconds;
  latest_.seconds = metrics.seconds;
  latest_.rows = metrics.computed_rows;
  for (const Stage stage : kStages) {
    latest_.limiting_seconds[stage] = metrics.stages[stage].limiting_seconds;
  }
  std::vector<double>& utilized = latest_.utilized_seconds;
  std::fill(utilized.begin() + std::ssize(readings_), utilized.end(), 0);
  const std::vector<double> busy = busy_seconds_by_model(metrics, lanes_);
  for (size_t model = 0; model < busy.size(); ++model) {
    if (const auto device = device_of_[model]) utilized[*device] += busy[model] / lanes_[model];
  }
  for (size_t i = 0; i < readings.size(); ++i) {
    const DeviceReading& now = readings[i];
    utilized.at(i) += now.utilization_percent ? elapsed * *now.utilization_percent / 100
                                              : now.busy_seconds - readings_.at(i).busy_seconds;
  }
  readings_ = std::move(readings);

  if (++added_ % stride_ != 0) return;
  moments_.push_back(latest_);
  if (moments_.size() <= kMostMoments) return;
  for (size_t i = 1; i <= kMostMoments / 2; ++i) moments_[i] = std::move(moments_[2 * i]);
  moments_.resize(kMostMoments / 2 + 1);
  stride_ *= 2;
}

std::vector<Interval> Timeline::intervals(size_t most) const {
  std::vector<Interval> intervals;
  const size_t step = (moments_.size() + most - 1) / most;
  const Moment* begin = &moments_.front();
  for (size_t i = step; i < moments_.size(); i += step) {
    const Moment& end = moments_[i];
    // A short remainder would be mostly noise, so it joins the interval before it.
    if (latest_.seconds - end.seconds <= (end.seconds - begin->seconds) / 2) break;
    intervals.push_back(between(*begin, end));
    begin = &end;
  }
  if (latest_.seconds > begin->seconds) intervals.push_back(between(*begin, latest_));
  return intervals;
}

Interval Timeline::between(const Moment& begin, const Moment& end) {
  const double seconds = end.seconds - begin.seconds;
  Interval interval;
  interval.begin = begin.seconds;
  interval.end = end.seconds;
  interval.rows_per_second = (end.rows - begin.rows) / seconds;
  for (const Stage stage : kStages) {
    interval.limiting_share[stage] =
        (end.limiting_seconds[stage] - begin.limiting_seconds[stage]) / seconds;
  }
  for (size_t i = 0; i < end.utilized_seconds.size(); ++i) {
    // A GPU's busy time arrives a batch at a time, so an interval can get more than its share.
    const double share = (end.utilized_seconds[i] - begin.utilized_seconds[i]) / seconds;
    interval.utilization.push_back(std::clamp(share, 0.0, 1.0));
  }
  return interval;
}

}  // namespace stoker
