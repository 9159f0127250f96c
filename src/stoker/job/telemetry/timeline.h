#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/predictor/settings.h"
#include "stoker/runtime/metrics.h"

namespace stoker {

/// How a run went between two of its moments.
struct Interval {
  double begin = 0;  ///< Seconds from the run's start.
  double end = 0;
  double rows_per_second = 0;       ///< Through the model.
  PerStage<double> limiting_share;  ///< Of the interval; see StageTimes::limiting_seconds.
  std::vector<double> utilization;  ///< From 0 to 1, for each of `Timeline::devices`.
};

/// A run's progress over time, in bounded memory: as the run grows, the moments that are kept grow
/// further apart. A moment holds running totals, so thinning them out loses detail but no work.
class Timeline {
 public:
  static constexpr size_t kMostMoments = 2048;

  /// `readings` are from just before the run.
  Timeline(const Settings& settings, std::vector<DeviceReading> readings);

  /// To be called at an even pace, and at the run's end.
  void add(const Metrics& metrics, std::vector<DeviceReading> readings);

  /// Each GPU that gives readings, and then the models' other devices, whose utilization is that
  /// of their lanes.
  const std::vector<std::string>& devices() const { return devices_; }

  /// The whole run so far, in at most `most` intervals of about equal length.
  std::vector<Interval> intervals(size_t most) const;

 private:
  struct Moment {
    double seconds = 0;
    double rows = 0;
    PerStage<double> limiting_seconds;
    std::vector<double> utilized_seconds;  ///< By device.
  };

  static Interval between(const Moment& begin, const Moment& end);

  std::vector<int> lanes_;                        ///< By model.
  std::vector<std::optional<size_t>> device_of_;  ///< By model; absent if readings cover it.
  std::vector<std::string> devices_;
  std::vector<DeviceReading> readings_;

  Moment latest_;
  std::vector<Moment> moments_;  ///< The start, and then every `stride_`th.
  int64_t added_ = 0;
  int64_t stride_ = 1;
};

}  // namespace stoker
