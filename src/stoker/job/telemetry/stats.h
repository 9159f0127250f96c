#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/options/options.h"
#include "stoker/runtime/metrics.h"
#include "stoker/table/passed_over.h"
#include "stoker/task/agreement.h"

namespace stoker {

struct Recording;

/// The mean of the samples that were there to be taken.
class Mean {
 public:
  void add(std::optional<double> sample) {
    sum_ += sample.value_or(0);
    count_ += sample.has_value();
  }
  std::optional<double> value() const {
    return count_ > 0 ? std::optional(sum_ / count_) : std::nullopt;
  }

 private:
  double sum_ = 0;
  int64_t count_ = 0;
};

/// One GPU's readings over a run.
struct DeviceUse {
  DeviceReading first;
  DeviceReading latest;
  Mean utilization_percent = {};
  Mean power_watts = {};
  Mean clock_mhz = {};
  std::optional<int64_t> peak_memory_bytes = {};

  void add(const DeviceReading& reading);

  /// The share of `seconds` in which it computed our batches.
  double busy_share(double seconds) const;
};

/// What a job has done, so far or at its end.
struct JobStats {
  /// As in force: what was left to be derived has been filled in.
  JobOptions settings;
  std::string max_length_source;
  BackendInfo backend;

  double load_seconds = 0;  ///< From the job's start to the model being ready.
  double run_seconds = 0;   ///< From then to the last byte written.

  /// The end of `run_seconds`, after the last row. It is part of the write stage's limiting time.
  double completing_seconds = 0;

  /// Of the whole process, while the stages ran. Absent if it was not measured.
  std::optional<double> cpu_seconds = {};

  int64_t resumed_rows = 0;   ///< Committed by earlier runs, and not counted in `metrics`.
  int64_t pending_bytes = 0;  ///< What `metrics.stored_bytes` will about come to; 0 if unknown.
  bool complete = false;  ///< The whole output is there; false also if other shards are not done.

  std::vector<PassedOver> passed_over = {};

  Metrics metrics;
  std::optional<Agreement> agreement;  ///< For int8.
  std::vector<DeviceUse> devices;

  /// Null but with `--report` or `--trace`, and until the run has ended.
  std::shared_ptr<Recording> recording;

  bool takes_images() const { return settings.max_pixels.has_value(); }

  /// What the job's rates count: "image" or "row".
  std::string_view unit() const { return takes_images() ? "image" : "row"; }

  /// The images that got a result; 0 if the model takes none.
  int64_t images() const {
    return takes_images() ? metrics.rows - metrics.null_rows - metrics.failed_rows : 0;
  }
};

/// Notes in `settings` which columns are read, once a table has settled that.
void settle_columns(JobOptions& settings, std::vector<std::string> names);

/// The text of the `--stats` file, whose keys docs/reference/statistics.md explains.
std::string stats_json(const JobStats& stats);

}  // namespace stoker
