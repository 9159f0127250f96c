#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/job/update/input_changes.h"
#include "stoker/predictor/settings.h"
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
  JobOptions options = {};
  Settings settings = {};
  std::optional<int> partitions = {};  ///< Of a job over files.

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

  /// With `--incremental`.
  std::optional<InputChanges> input_changes = {};

  /// For a cluster's driver: the plan that it has prepared was made before the input's latest
  /// changes, so another must follow.
  bool leaves_changes = false;

  Metrics metrics = {};
  std::vector<std::optional<Agreement>> agreements =
      {};  ///< By model, for int8; empty before the run.
  std::vector<DeviceUse> devices = {};

  /// Null but with `--report` or `--trace`, and until the run has ended.
  std::shared_ptr<Recording> recording = {};

  /// Whether its models have names, as `--model NAME=MODEL` gives them.
  bool has_named_models() const { return !options.models.empty(); }

  /// That of the first model on a GPU, or else of the first model.
  const BackendInfo& main_backend() const;

  /// Whether every model does.
  bool takes_images() const;

  /// What the job's rates count: "image" or "row".
  std::string_view unit() const { return takes_images() ? "image" : "row"; }

  /// The images that got a result from one model, or from the one that gave the most.
  int64_t images(size_t model) const;
  int64_t images() const;
};

/// The options that would ask for exactly these settings, for one of the models alone.
JobOptions options_in_force(const JobStats& stats, size_t model);

/// Likewise for the job: with named models, their options are left as they were given.
JobOptions options_in_force(const JobStats& stats);

/// The text of the `--stats` file, whose keys docs/reference/statistics.md explains.
std::string stats_json(const JobStats& stats);

}  // namespace stoker
