#pragma once

// Which stages are judged, and which of them are reported as one.

#include <optional>
#include <string_view>
#include <vector>

#include "stoker/cluster/plan/arrangement.h"
#include "stoker/cluster/spark_log/stage_use.h"
#include "stoker/tuning/findings.h"

namespace stoker::cluster {

/// From the least to the most that any assumption gives.
struct ReplayRange {
  double least = 0;
  double most = 0;
};

/// Of one stage, or of many that ran the same code and show the same, as a stream's do.
struct StageVerdict {
  size_t stage = 0;           ///< In the history: the costliest, whose figures the findings give.
  std::vector<size_t> alike;  ///< All of them, that one included.
  double seconds = 0;         ///< Of all of them.
  double held_hours = 0;      ///< Likewise.

  std::vector<tuning::Note> findings;
  bool has_slot_finding = false;
  bool has_partition_finding = false;

  std::optional<Arrangement> partitions;  ///< For the slots that the remedies give.
  ReplayRange advised_seconds;

  bool has_finding(std::string_view kind) const;
};

/// With findings, but no advice yet, for each stage that holds a GPU or runs Python, and for the
/// longest. stoker's probes are left out, unless there is nothing else. The costliest is first.
std::vector<StageVerdict> analyze_stages(const SparkHistory& history,
                                         const std::vector<StageUse>& uses);

}  // namespace stoker::cluster
