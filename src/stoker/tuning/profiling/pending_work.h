#pragma once

// What `stoker run` would have left to do, found without changing its output.

#include <cstdint>
#include <string>
#include <vector>

#include "stoker/job/output/destination.h"
#include "stoker/job/output/part_stream.h"

namespace stoker::tuning {

struct PendingWork {
  /// One for each partition that has rows of this shard to write, in order. Never empty.
  std::vector<MissingParts> partitions;
  int64_t part_rows = 1;
  int64_t resumed_rows = 0;

  /// As InputProfile::output_remark. With one, nothing counts as done.
  std::string output_remark = {};

  /// How many of a partition's first `rows` rows are to be written.
  double rows_among(MissingParts parts, double rows) const;
};

/// Throws InputError for a shard that has no share of the input.
PendingWork find_pending_work(const JobDefinition& job, const std::shared_ptr<Storage>& storage);

/// Whether `--output` names a folder of parts.
bool writes_parts(const JobOptions& options);

}  // namespace stoker::tuning
