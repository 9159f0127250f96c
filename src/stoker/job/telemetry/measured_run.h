#pragma once

#include <functional>

#include "stoker/job/telemetry/stats.h"
#include "stoker/predictor/predictor.h"

namespace stoker {

/// Runs the streams as `Predictor::run` does, and keeps `stats` up to date. `on_progress` is called
/// ten times a second on this thread.
void run_measured(const Predictor& predictor, Streams& streams, RunOptions options,
                  const Cancellation& cancellation,
                  const std::function<void(const JobStats&)>& on_progress, JobStats& stats);

}  // namespace stoker
