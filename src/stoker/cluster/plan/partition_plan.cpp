#include "stoker/cluster/plan/partition_plan.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <utility>

#include "stoker/base/arithmetic.h"

namespace stoker::cluster {
namespace {

using Action = Arrangement::Action;

/// The setting holds for every table that the application reads, and so little is cheap to shuffle.
constexpr int64_t kLeastSplitBytes = 256 * kKiB;

/// A task should outlast its own start many times over, and still be cheap to run again. This much
/// text is some eight million tokens. The bounds serve images, and rows of a word or two.
int64_t rows_for_a_task(int64_t row_bytes, bool on_gpus) {
  constexpr int64_t kTaskBytes = 32 * kMiB;
  constexpr int kTimesSlowerOnCpu = 8;
  const auto rows =
      std::clamp<int64_t>(kTaskBytes / std::max<int64_t>(row_bytes, 1), 4096, 250'000);
  return on_gpus ? rows : rows / kTimesSlowerOnCpu;
}

/// Looks through the sizes at which Spark could split and pack the files.
class SplitSizeSearch {
 public:
  SplitSizeSearch(const InputLayout& input, int slots, int64_t wanted)
      : files_(input.files), slots_(slots), wanted_(wanted) {
    for (const StoredFile& file : files_) {
      total_bytes_ += file.bytes;
      largest_file_ = std::max(largest_file_, file.bytes);
      if (!file.row_groups) continue;
      if (file.row_groups->size() == 1) least_split_ = std::max(least_split_, file.bytes);
      for (const RowGroup& group : *file.row_groups)
        least_split_ = std::max(least_split_, group.bytes);
    }
    // Beside the model's time, opening a file is nearly free. Spark's 4 MiB would give a partition
    // of small files a fraction of the rows of the others.
    open_cost_ = std::min(64 * kKiB, total_bytes_ / std::max(std::ssize(files_), wanted_) / 64);
  }

  PartitionPlan best() const {
    const int64_t fitting = std::max(smallest_split_for(wanted_), least_split_);
    // Smaller splits coalesce more evenly; larger ones leave fewer ends of files without a row
    // group.
    std::vector<int64_t> split_sizes = {fitting, fitting / 4, fitting / 16, fitting + fitting / 8,
                                        fitting + fitting / 2};
    if (largest_file_ < 4 * fitting) split_sizes.push_back(largest_file_);

    const auto cost = [](const PartitionPlan& plan) {
      const Action action = plan.arrangement.action;
      return std::tuple(action == Action::kRepartition, plan.scan.empty_count() > 0, action);
    };
    std::optional<PartitionPlan> best;
    for (const int64_t split_bytes : split_sizes) {
      PartitionPlan plan = plan_for(std::max(split_bytes, least_split_));
      if (!best || cost(plan) < cost(*best)) best = std::move(plan);
    }
    return std::move(*best);
  }

 private:
  /// `min_partitions` is never so high that Spark would split finer.
  ScanSettings settings_for(int64_t split_bytes) const {
    return {.max_partition_bytes = split_bytes,
            .open_cost_bytes = open_cost_,
            .min_partitions = std::clamp<int64_t>(total_bytes_ / split_bytes, 1, slots_)};
  }

  /// To within a thousandth.
  int64_t smallest_split_for(int64_t partitions) const {
    const auto fits = [&](int64_t split_bytes) {
      return predict_scan(files_, settings_for(split_bytes)).count() <= partitions;
    };
    int64_t low = std::max(ceil_div(total_bytes_, partitions), least_split_);
    if (fits(low)) return low;
    int64_t high = 4 * (low + open_cost_);
    while (high - low > 1 + low / 1000) {
      const int64_t middle = low + (high - low) / 2;
      (fits(middle) ? high : low) = middle;
    }
    return high;
  }

  /// Rows differ in length, so partitions are even only if they are so in rows and in bytes.
  PartitionPlan plan_for(int64_t split_bytes) const {
    PartitionPlan plan{
        settings_for(split_bytes), predict_scan(files_, settings_for(split_bytes)), {}};
    plan.arrangement = arrange_partitions(plan.scan.rows, slots_, wanted_);
    if (plan.arrangement.action != Action::kRepartition &&
        busy_share(coalesced(plan.scan.bytes, plan.arrangement.count), slots_) < kEvenBusyShare) {
      plan.arrangement = {Action::kRepartition, static_cast<int>(wanted_),
                          "the partitions' rows differ too much in length; a shuffle mixes them"};
    }
    return plan;
  }

  std::span<const StoredFile> files_;
  int slots_;
  int64_t wanted_;
  int64_t total_bytes_ = 0;
  int64_t largest_file_ = 0;
  int64_t least_split_ = kLeastSplitBytes;  ///< Less than a row group only adds empty partitions.
  int64_t open_cost_ = 0;
};

}  // namespace

int64_t count_rows(const InputLayout& input) {
  double rows = 0;
  for (const StoredFile& file : input.files) rows += file.rows;
  return std::llround(rows);
}

PartitionPlan plan_partitions(const InputLayout& input, int slots, bool on_gpus) {
  const int64_t tasks = ceil_div(count_rows(input), rows_for_a_task(input.row_bytes, on_gpus));
  const int64_t waves =
      std::clamp<int64_t>(ceil_div<int64_t>(tasks, slots), 1, std::max(kMostPartitions / slots, 1));
  return SplitSizeSearch(input, slots, waves * slots).best();
}

}  // namespace stoker::cluster
