#pragma once

#include <cstddef>

namespace stoker {

/// The longest row of a text format. A longer one ends the job.
inline constexpr size_t kMaxRowBytes = size_t{64} << 20;

/// Levels of objects and arrays in a JSON row, the row included. A deeper one is an error row.
inline constexpr size_t kMaxNesting = 32;

/// Columns of one input; in JSON, nested fields count too.
inline constexpr size_t kMaxColumns = 10'000;

inline constexpr size_t kMaxPartitions = 1'000'000;

}  // namespace stoker
