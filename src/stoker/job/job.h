#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/telemetry/side_files.h"
#include "stoker/job/telemetry/stats.h"
#include "stoker/predictor/predictor.h"
#include "stoker/table/columns/column_request.h"

namespace stoker {

class Update;

/// What a job is opened with. What these refer to must outlive it.
struct JobContext {
  const Hooks& hooks;
  const Cancellation& cancellation;
  const Notify& notify;
  const Predictor* predictor = nullptr;  ///< With one, no model is loaded.
  std::shared_ptr<Storage> storage = make_storage();
  std::vector<SideFile> side_files = {};  ///< To check, besides those that the options name.
};

/// A predictor with an input and an output. The output is not looked at until the job is run.
struct Job {
  /// Mistakes in the options and the input are thrown before a model is downloaded or loaded, as
  /// far as they can be known without it.
  /// With an `update`, the input has only the files that it chooses.
  Job(JobOptions asked, const JobContext& context, Update* update = nullptr);

  JobDefinition definition() const;

  /// Of a run over the input that has not begun, by its own predictor or another of its models.
  JobStats stats_for(const Predictor& runner, const JobOptions& changed) const;

  const JobOptions options;
  std::optional<Predictor> loaded_here;
  const Predictor* predictor;

  std::shared_ptr<Storage> storage;
  std::shared_ptr<StableStorage> input_storage = std::make_shared<StableStorage>(storage);
  std::unique_ptr<InputTable> input;
  double input_seconds = 0;  ///< What opening that took.

  JobStats stats;  ///< Of a run that has not begun.
  RunOptions run_options;
};

/// What a table is opened with for these models. `takes_images` is as in ColumnRequest.
ReadOptions read_options(const InputOptions& input, std::span<const ModelOptions> models,
                         const std::function<bool(size_t model)>& takes_images);

/// Hears how a job is going. If one of these throws, the job fails.
struct JobObserver {
  /// Called on the job's thread: once the models are ready, and then ten times a second.
  std::function<void(const JobStats&)> on_start = [](const JobStats&) {};
  std::function<void(const JobStats&)> on_progress = [](const JobStats&) {};

  /// Called when every row is written. From then on, the output may become complete at any moment.
  std::function<void()> on_completing = [] {};

  /// With kPrepare, the output is never completed.
  JobRole role = JobRole::kWhole;
};

/// Runs the models over the input into the output, and writes `--stats` and `--trace` if that
/// succeeds; `--report` is checked and recorded for, and left to the caller to write.
JobStats run_job(const JobOptions& options, const JobContext& context,
                 const JobObserver& observer = {});

}  // namespace stoker
