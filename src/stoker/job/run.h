#pragma once

#include <functional>

#include "stoker/base/cancellation.h"
#include "stoker/base/notify.h"
#include "stoker/job/hooks.h"
#include "stoker/job/telemetry/stats.h"
#include "stoker/options/options.h"

namespace stoker {

class LoadedModel;

/// Hears how a job is going. If one of these throws, the job fails.
struct JobObserver {
  Notify notify = [](std::string_view) {};

  /// Called on the job's thread: once the model is ready, and then ten times a second.
  std::function<void(const JobStats&)> on_start = [](const JobStats&) {};
  std::function<void(const JobStats&)> on_progress = [](const JobStats&) {};

  /// Called when every row is written. From then on, the output may become complete at any moment.
  std::function<void()> on_completing = [] {};

  /// Ends the job after `on_start`: everything is checked, and `--overwrite` has done its removing.
  /// A cluster's driver has that done once, so that no shard, however often it runs, removes a
  /// part.
  bool only_prepares = false;
};

/// Runs the model over the input into the output, and writes `--stats` and `--trace` if that
/// succeeds; `--report` is checked and recorded for, and left to the caller to write. Mistakes in
/// the settings and the input are thrown before the model is downloaded or loaded, as far as they
/// can be known without it. With a `model`, that one runs and none is loaded.
JobStats run_job(const JobOptions& settings, const Hooks& hooks, const Cancellation& cancellation,
                 const JobObserver& observer = {}, LoadedModel* model = nullptr);

}  // namespace stoker
