#include "stoker/cluster/plan/spark_scan.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "stoker/base/arithmetic.h"
#include "stoker/base/error.h"

namespace stoker::cluster {
namespace {

constexpr int64_t kMostSplits = 10'000'000;

/// Spark's units are all powers of 1024, "128MB" too. A count reads as a size without a unit.
std::optional<int64_t> conf_number(const SparkConf& conf, std::string_view key, int64_t least) {
  const auto found = conf.find(key);
  if (found == conf.end()) return std::nullopt;
  std::string text = found->second;
  std::erase(text, ' ');
  if (text.ends_with('b') || text.ends_with('B')) text.pop_back();
  const std::optional<int64_t> number = parse_size(text);
  if (!number || *number < least) {
    throw UsageError("{} must be {} or more, not '{}'", key, least, found->second);
  }
  return number;
}

/// A range of a file's bytes.
struct Split {
  size_t file = 0;
  int64_t start = 0;
  int64_t length = 0;
};

/// The largest first. Among equals Spark goes by the file system's listing, which has no order.
std::vector<Split> cut_into_splits(std::span<const StoredFile> files, int64_t split_bytes) {
  std::vector<Split> splits;
  for (size_t file = 0; file < files.size(); ++file) {
    const int64_t size = files[file].bytes;
    const int64_t step = files[file].is_splittable ? split_bytes : size;
    for (int64_t start = 0; start < size; start += step) {
      splits.push_back({file, start, std::min(step, size - start)});
    }
  }
  std::ranges::sort(splits, {},
                    [](Split split) { return std::tuple(-split.length, split.file, split.start); });
  return splits;
}

/// Adds the split's rows to the last partition. A row group goes whole to the split that holds its
/// middle, which is how splits come to be empty.
void add_rows(const StoredFile& file, Split split, Scan& scan) {
  const int64_t end = split.start + split.length;
  if (file.row_groups) {
    const auto last = std::ranges::lower_bound(*file.row_groups, end, {}, &RowGroup::middle);
    for (auto group =
             std::ranges::lower_bound(*file.row_groups, split.start, {}, &RowGroup::middle);
         group != last; ++group) {
      scan.rows.back() += group->rows;
      scan.bytes.back() += group->rows > 0 ? group->bytes : 0;
    }
    return;
  }
  // A line goes to the split in which it starts.
  const auto rows_before = [&](int64_t offset) {
    const double rows = std::round(std::max(file.rows, 1.0));
    return static_cast<int64_t>(std::ceil(static_cast<double>(offset) / file.bytes * rows));
  };
  const int64_t rows = rows_before(end) - rows_before(split.start);
  scan.rows.back() += rows;
  scan.bytes.back() += rows > 0 ? split.length : 0;
}

Scan pack_splits(std::span<const StoredFile> files, std::span<const Split> splits,
                 int64_t partition_bytes, int64_t open_cost_bytes) {
  Scan scan;
  int64_t taken = 0;
  for (const Split split : splits) {
    if (scan.rows.empty() || taken + split.length > partition_bytes) {
      scan.rows.push_back(0);
      scan.bytes.push_back(0);
      taken = 0;
    }
    taken += split.length + open_cost_bytes;
    add_rows(files[split.file], split, scan);
  }
  return scan;
}

}  // namespace

ScanSettings scan_settings_of(const SparkConf& conf, int64_t total_cores) {
  ScanSettings settings;
  const auto take = [&](std::string_view key, int64_t least, int64_t& value) {
    value = conf_number(conf, key, least).value_or(value);
  };
  take("spark.sql.files.maxPartitionBytes", 1, settings.max_partition_bytes);
  take("spark.sql.files.openCostInBytes", 0, settings.open_cost_bytes);
  settings.min_partitions = std::max<int64_t>(total_cores, 2);
  // Each of these overrides the one before.
  take("spark.default.parallelism", 1, settings.min_partitions);
  take("spark.sql.leafNodeDefaultParallelism", 1, settings.min_partitions);
  take("spark.sql.files.minPartitionNum", 1, settings.min_partitions);
  settings.max_partitions = conf_number(conf, "spark.sql.files.maxPartitionNum", 1);
  return settings;
}

int64_t Scan::empty_count() const { return std::ranges::count(rows, 0); }

Scan predict_scan(std::span<const StoredFile> files, const ScanSettings& settings) {
  const int64_t open_cost = settings.open_cost_bytes;
  int64_t stored = 0;
  int64_t charged = 0;
  for (const StoredFile& file : files) {
    stored += file.bytes;
    if (file.bytes > 0) charged += file.bytes + open_cost;
  }
  const int64_t split_bytes = std::clamp<int64_t>(
      std::max(open_cost, charged / settings.min_partitions), 1, settings.max_partition_bytes);
  if (stored / split_bytes > kMostSplits) {
    throw UsageError(
        "Spark would cut {} of input every {}; raise spark.sql.files.maxPartitionBytes",
        format_size(stored), format_size(split_bytes));
  }

  const std::vector<Split> splits = cut_into_splits(files, split_bytes);
  Scan scan = pack_splits(files, splits, split_bytes, open_cost);
  if (scan.count() <= settings.max_partitions.value_or(scan.count())) return scan;
  const int64_t total = stored + std::ssize(splits) * open_cost;
  return pack_splits(files, splits, ceil_div(total, *settings.max_partitions), open_cost);
}

}  // namespace stoker::cluster
