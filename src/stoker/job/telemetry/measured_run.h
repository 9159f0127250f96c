#pragma once

#include <functional>

#include "stoker/job/telemetry/stats.h"
#include "stoker/predictor/predictor.h"

namespace stoker {

/// Of a run that has not begun, and has no table yet. Throws as `Predictor::resolve` does.
JobStats initial_stats(const Predictor& predictor, const JobOptions& options);

/// Runs the streams as `Predictor::run` does, and keeps `stats` up to date. `on_progress` is called
/// ten times a second on this thread.
void run_measured(const Predictor& predictor, Streams& streams, RunOptions options,
                  const Cancellation& cancellation,
                  const std::function<void(const JobStats&)>& on_progress, JobStats& stats);

}  // namespace stoker
