#pragma once

// `stoker doctor --spark-event-log`. Texts can hold anything that the log does.

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/cluster/plan/plan.h"
#include "stoker/cluster/spark_log/history.h"
#include "stoker/cluster/spark_log/occupancy.h"
#include "stoker/cluster/spark_log/replay.h"
#include "stoker/cluster/spark_log/stage_use.h"
#include "stoker/cluster/spark_log/stage_verdicts.h"
#include "stoker/tuning/findings.h"

namespace stoker::cluster {

/// What all the advice together should save, by replaying the log. A loss is negative.
struct PredictedGain {
  ReplayRange hours;  ///< In the unit of HeldHours.
  ReplayAssumption for_least;
  ReplayAssumption for_most;
  bool depends_on_limit = false;  ///< Most of the range comes from their different TaskLimits.

  // The time in which some stage runs.
  double logged_seconds = 0;
  ReplayRange seconds;
};

struct LogDiagnosis {
  SparkHistory history;
  std::vector<StageUse> uses;  ///< Beside the history's stages.
  HeldHours hours;

  std::vector<tuning::Note> memory_findings;
  std::vector<StageVerdict> verdicts;  ///< At least one. The costliest is first.

  /// The verdicts that are worth reporting: the first, and those that the advice answers.
  std::vector<size_t> reported;

  std::vector<PlannedSetting> remedies;  ///< Only those that answer a finding, and differ.
  std::vector<std::string> notes;        ///< What the remedies assume.
  /// Absent if no advice changes how long stages take.
  std::optional<PredictedGain> predicted_gain;
};

/// Throws what `read_spark_log` does.
LogDiagnosis diagnose_log(const std::string& path, const Cancellation& cancellation);

/// The object that `--json` prints.
std::string log_diagnosis_json(const LogDiagnosis& diagnosis);

}  // namespace stoker::cluster
