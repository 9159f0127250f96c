#pragma once

// What limited a run, for the summary and the report alike.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stoker/job/telemetry/stats.h"

namespace stoker {

/// A stage's `limiting_seconds`, as it is printed. Verdicts go by these rounded figures, so a
/// reader can check them.
struct TimeShare {
  Stage stage;
  int percent;
};

/// Of every stage, the largest first.
std::vector<TimeShare> time_shares(const Metrics& metrics);

/// The first of those: as many as make more than half of the time, and any other that has at least
/// four fifths of the smallest of them.
std::vector<TimeShare> limiting_stages(const Metrics& metrics);

/// "write 70%, model 30%", without those that come to 0%.
std::string shares_text(const std::vector<TimeShare>& shares);

/// "a", "a and b", "a, b and c".
std::string and_list(const std::vector<std::string>& items);

/// How much of the model stage's `busy_seconds` each model answers for. `lanes` are those that each
/// can use at once.
std::vector<double> busy_seconds_by_model(const Metrics& metrics, std::span<const int> lanes);

/// How many lanes each model can use at once.
std::vector<int> usable_lanes(const Settings& settings);

/// Stages are timed by the wall clock, so a thread that waits for a core counts as busy. If much of
/// the busy time was not CPU time, this is a sentence that says so, without a capital or full stop.
std::optional<std::string> cpu_shortfall(const JobStats& stats);

}  // namespace stoker
