#pragma once

// A row whose input repeats an earlier one's is not computed, but given that one's results.

#include <atomic>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "stoker/base/mapped_memory.h"
#include "stoker/pipeline/row_keys.h"
#include "stoker/task/task.h"

namespace stoker {

/// All that the stages make of some rows. Its lists are in row order.
struct RowResults {
  arrow::ArrayVector columns;
  std::vector<RowError> errors;
  std::vector<int64_t> null_rows;
  std::vector<int64_t> truncated_rows;
};

/// The results of the rows that one batch computes, shared with the batches that repeat them.
struct SharedResults {
  RowResults rows;
  std::atomic<bool> ready = false;  ///< Once set, `rows` is there and never changes.
};

/// Where a batch's rows get their results from.
class ReusePlan {
 public:
  int64_t reused_rows() const { return reused_rows_; }

  /// The rows of `inputs` that the batch must compute itself.
  arrow::ArrayVector new_rows(const arrow::ArrayVector& inputs) const;

  /// Whether the batches that it takes results from have given them. They were all planned before
  /// it, so waiting for them cannot deadlock.
  bool can_assemble() const;

  /// The results of all of the batch's rows, once its own have been kept.
  RowResults assemble() const;

 private:
  friend class ReuseCache;

  /// Consecutive rows of the batch, whose results are consecutive too.
  struct Piece {
    std::shared_ptr<const SharedResults> from;
    int64_t first = 0;
    int64_t count = 0;
    bool is_new = false;
  };

  std::shared_ptr<SharedResults> own_ = std::make_shared<SharedResults>();
  std::vector<Piece> pieces_;
  std::vector<const SharedResults*> awaited_;  ///< Others' that were not ready at the time.
  int64_t reused_rows_ = 0;
};

/// The rows of one run that were seen last. It shares the output's memory, and copies nothing until
/// a row repeats. Thread-safe.
class ReuseCache {
 public:
  /// About what a row takes besides its results.
  static constexpr int64_t kIndexBytesPerRow = 56;

  explicit ReuseCache(int64_t max_bytes) : max_bytes_(max_bytes) {}

  /// Later batches will wait for this one's new rows, so `keep` must follow unless the run fails.
  ReusePlan plan(const arrow::ArrayVector& inputs);

  /// Takes the results of the plan's new rows.
  void keep(const ReusePlan& plan, RowResults results);

 private:
  /// The cache forgets half of what it holds at a time, so that no row needs bookkeeping.
  struct Generation {
    struct Place {
      uint32_t batch;
      uint32_t row;
    };

    std::pmr::monotonic_buffer_resource memory{mapped_memory()};
    std::pmr::unordered_map<RowKey, Place, RowKey::Hash> places{&memory};
    std::vector<std::shared_ptr<const SharedResults>> batches;
    int64_t bytes = 0;
  };

  const int64_t max_bytes_;
  std::mutex mutex_;
  std::unique_ptr<Generation> newer_ = std::make_unique<Generation>();
  std::unique_ptr<Generation> older_ = std::make_unique<Generation>();
};

}  // namespace stoker
