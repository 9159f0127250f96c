#pragma once

// What `stoker run` says about a job.

#include <optional>
#include <string>
#include <vector>

#include "stoker/job/telemetry/stats.h"

namespace stoker::cli {

std::string opening_line(const ModelSettings& model);

/// From 0 to 1, of what this run has to do; absent if the size of the input is unknown.
/// Under `--limit` it may be of that many rows, which the input can fall short of.
std::optional<double> share_done(const JobStats& stats);

/// The share done, rows or images, rate, time left and GPU readings, as far as they are known.
std::string progress_line(const JobStats& stats);

/// The progress line, after a bar if the input's size is known and `columns` leave room for one.
std::string progress_bar(const JobStats& stats, int columns);

/// For a run of that many seconds.
std::string gpu_summary(const DeviceUse& use, double seconds);

std::vector<std::string> summary_lines(const JobStats& stats);

/// What is said under `--quiet` too: the count of the files that were passed over, and that of the
/// failed rows with the first few reasons.
std::vector<std::string> warning_lines(const JobStats& stats);

}  // namespace stoker::cli
