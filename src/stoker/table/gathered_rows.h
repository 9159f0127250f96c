#pragma once

#include <cstdint>
#include <memory>

#include <arrow/type_fwd.h>

namespace stoker {

/// Holds batches back until they make a group that is worth storing as one.
class GatheredRows {
 public:
  void add(const std::shared_ptr<arrow::RecordBatch>& rows);

  bool empty() const { return batches_.empty(); }
  int64_t bytes() const { return bytes_; }

  arrow::RecordBatchVector take();

 private:
  void join_small_batches();

  int64_t bytes_ = 0;
  arrow::RecordBatchVector batches_;

  // Of the last batches, which hold little besides Arrow's own objects.
  int small_batches_ = 0;
  int64_t small_bytes_ = 0;
};

}  // namespace stoker
