#pragma once

// How `--shard` divides a job. The partitions lie end to end on a line, each as long as its bytes,
// and the line is cut into equal shares. A partition that a cut goes through is dealt out part by
// part, in proportion, so that even one file that cannot be split keeps every shard busy.

#include <cstdint>
#include <vector>

#include "stoker/options/options.h"

namespace stoker {

/// One shard's share of one partition: an endless rising sequence of part numbers, from 0.
class PartitionShare {
 public:
  /// `weights` are those of all the shards that share the partition, and `own` indexes them.
  PartitionShare(int64_t partition, std::vector<int64_t> weights, size_t own);

  int64_t partition() const { return partition_; }

  /// About how much of the partition this is.
  double fraction() const;

  int64_t next_part();

 private:
  int64_t partition_;
  std::vector<int64_t> weights_;
  std::vector<int64_t> dealt_;  ///< Parts that each shard has had.
  size_t own_;
  int64_t next_part_ = 0;
};

/// In order, for each partition that the shard has a share of. Over all shards, every part of every
/// partition comes up exactly once.
std::vector<PartitionShare> shares_of(const std::vector<int64_t>& partition_bytes, Shard shard);

}  // namespace stoker
