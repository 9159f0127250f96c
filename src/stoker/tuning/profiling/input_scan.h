#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "stoker/table/input_table.h"
#include "stoker/tuning/profiling/pending_work.h"
#include "stoker/tuning/profiling/repeat_counter.h"
#include "stoker/tuning/profiling/row_sample.h"

namespace stoker::tuning {

/// The pending rows of one partition. What the scan did not reach is estimated.
struct PartitionRows {
  size_t partition = 0;
  double bytes_per_row = 0;  ///< As stored.
  double rows = 0;
  double nulls = 0;
  double unreadable = 0;
  double reused = 0;
  double input_bytes = 0;  ///< Of the model's columns, in memory.

  double computed() const { return rows - nulls - unreadable - reused; }
};

struct InputScan {
  std::vector<PartitionRows> partitions;  ///< As PendingWork::partitions.
  PartitionRows total;                    ///< Their counts, summed.
  double scanned_rows = 0;
  bool is_whole = false;

  /// The repeats that do not follow on from the one before, each of which is copied by itself.
  double scattered_share = 0;

  // Weighted so as to stand for all such rows, and in order of size.
  std::vector<SampledRow> computed;  ///< No two are the same, if the job reuses results.
  std::vector<SampledRow> reused;
};

/// Which of the model's columns must be null for a row to skip the model.
enum class NullColumns { kAll, kAny };

/// Reads the pending rows in the job's order, and counts those that the model of this `request`
/// would not compute. Whenever it falls behind the pace of finishing in `seconds`, it jumps ahead
/// to a later partition. `clock` gives the time since it began.
InputScan scan_input(const InputTable& input, size_t request, const PendingWork& work,
                     CacheLimits cache, NullColumns nulls, double seconds,
                     const std::function<double()>& clock);

}  // namespace stoker::tuning
