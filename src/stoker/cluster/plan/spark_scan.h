#pragma once

// The partitions that Spark makes when it reads files.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stoker/cluster/plan/plan_request.h"

namespace stoker::cluster {

/// The settings under `spark.sql.files.`, with Spark's defaults.
struct ScanSettings {
  int64_t max_partition_bytes = 128 * kMiB;
  int64_t open_cost_bytes = 4 * kMiB;
  int64_t min_partitions = 1;
  std::optional<int64_t> max_partitions = {};
};

/// What `conf` says, on executors with `total_cores` between them. Throws UsageError for a value
/// that Spark would not take.
ScanSettings scan_settings_of(const SparkConf& conf, int64_t total_cores);

/// Each partition's rows, and the stored bytes of those rows, in Spark's order.
struct Scan {
  std::vector<int64_t> rows;
  std::vector<int64_t> bytes;

  int64_t count() const { return std::ssize(rows); }
  int64_t empty_count() const;
};

/// Throws UsageError if the settings would cut the files into many millions of pieces.
Scan predict_scan(std::span<const StoredFile> files, const ScanSettings& settings);

}  // namespace stoker::cluster
