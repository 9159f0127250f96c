#pragma once

// The memory that rows take, when they may be a slice of much larger arrays.

#include <cstdint>

#include <arrow/type_fwd.h>

namespace stoker {

/// About what Arrow's own objects and rounded-up buffers take for each leaf of a batch. That is
/// most of a batch that has few rows.
inline constexpr int64_t kBytesPerArray = 512;

/// The fields, at any depth, that have no fields of their own.
int64_t count_leaves(const arrow::FieldVector& fields);

/// About the memory that the rows of `column` take. A slice counts only its own, and a dictionary,
/// which all the slices share, does not count.
int64_t referenced_bytes(const arrow::ArrayData& column);
int64_t referenced_bytes(const arrow::ArrayVector& columns);

/// How many rows from `first` on take about `max_bytes` or less: from 1 to `max_rows`.
int64_t rows_that_fit(const arrow::ArrayVector& columns, int64_t first, int64_t max_rows,
                      int64_t max_bytes);

}  // namespace stoker
