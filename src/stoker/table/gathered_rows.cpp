#include "stoker/table/gathered_rows.h"

#include <utility>

#include <arrow/record_batch.h>
#include <arrow/result.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>

#include "stoker/base/row_bytes.h"

namespace stoker {
namespace {

/// A batch is small if its rows take less than this many times its overhead, and so many small
/// batches are joined.
constexpr int kSmallBatchFactor = 8;

}  // namespace

void GatheredRows::add(const std::shared_ptr<arrow::RecordBatch>& rows) {
  if (rows->num_rows() == 0) return;
  const int64_t overhead = kBytesPerArray * count_leaves(rows->schema()->fields());
  int64_t bytes = overhead;
  for (const std::shared_ptr<arrow::ArrayData>& column : rows->column_data()) {
    // A slice counts for its own rows where Arrow can tell, which for view types it cannot.
    const arrow::Result<int64_t> referenced = arrow::util::ReferencedBufferSize(*column);
    bytes += referenced.ok() ? *referenced : arrow::util::TotalBufferSize(*column);
  }
  batches_.push_back(rows);
  bytes_ += bytes;

  const bool is_small = bytes < kSmallBatchFactor * overhead;
  small_batches_ = is_small ? small_batches_ + 1 : 0;
  small_bytes_ = is_small ? small_bytes_ + bytes : 0;
  if (small_batches_ == kSmallBatchFactor) join_small_batches();
}

arrow::RecordBatchVector GatheredRows::take() {
  bytes_ = small_bytes_ = small_batches_ = 0;
  return std::exchange(batches_, {});
}

void GatheredRows::join_small_batches() {
  const auto first = batches_.end() - std::exchange(small_batches_, 0);
  const int64_t bytes = std::exchange(small_bytes_, 0);
  const auto joined = arrow::ConcatenateRecordBatches({first, batches_.end()});
  if (!joined.ok()) return;  // Their dictionaries have more entries than one index can tell apart.
  batches_.erase(first, batches_.end());
  bytes_ -= bytes;
  add(*joined);
}

}  // namespace stoker
