#pragma once

#include <cstdint>
#include <vector>

#include "stoker/table/table_file.h"

namespace stoker {

/// Consecutive rows of one file.
struct FilePiece {
  size_t file = 0;
  Extent extent;
  int64_t bytes = 0;
};

using Partition = std::vector<FilePiece>;

inline constexpr const char* kWideTableRule = "a table of over 1,000 columns has larger partitions";

/// Enough partitions for many cores and shards to share, each worth its own output parts. With 0
/// `columns`, it is the size without kWideTableRule.
int64_t default_partition_bytes(int64_t total, int64_t columns);

/// Divides the files, in order, into at least one partition, as `--partitions` and
/// `--max-partition-bytes` say. Resuming depends on every version giving the same division.
/// `columns` counts the leaves of the carried ones.
std::vector<Partition> divide_into_partitions(const TableFiles& files, const ReadOptions& options,
                                              int64_t columns);

/// Likewise, for files of these sizes that cannot be cut.
std::vector<Partition> divide_whole_files(const std::vector<int64_t>& sizes,
                                          const ReadOptions& options);

}  // namespace stoker
