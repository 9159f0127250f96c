#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/job/telemetry/timeline.h"
#include "stoker/pipeline/length_counts.h"
#include "stoker/pipeline/span_log.h"

namespace stoker {

/// What `--report` and `--trace` need of a run, beyond its totals. Its size does not depend on how
/// long the run takes.
struct Recording {
  /// A trace of twice this many spans takes about 20 MB.
  static constexpr size_t kSpansAtEachEnd = 100'000;

  Timeline timeline;
  LengthCounts row_lengths = {};
  std::optional<SpanLog> spans = {};          ///< With `--trace`.
  std::vector<int64_t> partition_bytes = {};  ///< For a job.
};

}  // namespace stoker
