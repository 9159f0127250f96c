#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>

#include "stoker/base/notify.h"
#include "stoker/job/hooks.h"
#include "stoker/job/model_version.h"
#include "stoker/job/telemetry/stats.h"
#include "stoker/model/model.h"
#include "stoker/pipeline/pipeline.h"

namespace stoker {

class OwnModel;

/// Throws unless `--model` is a folder or a name that `hooks` can resolve, without resolving it.
void check_model_options(const JobOptions& settings, const Hooks& hooks);

/// For a model that passes that check and that stoker runs itself. It may have to be downloaded.
std::filesystem::path find_model_folder(const JobOptions& settings, const Hooks& hooks);

/// A model on its device, with the threads, lanes and tokenizer caches that run it. Any number of
/// runs, at once or in turn, share those. Safe to use from several threads, but not after a fork.
///
/// The `settings` that a member takes are the model's own, changed in any scope but kModel. For a
/// model that takes columns, `columns` must name them all.
class LoadedModel {
 public:
  /// `check_task` can refuse the task before the weights are loaded.
  LoadedModel(JobOptions settings, const Hooks& hooks, const Notify& notify,
              const std::function<void(const Task&)>& check_task = {});

  /// The model of `other`, which must outlive this, with the limits of `settings` and threads of
  /// its own, on a back end that serves the same model. It is for brief trials, so int8's
  /// agreement is taken over the runs of all models that are made so.
  LoadedModel(LoadedModel& other, JobOptions settings, std::shared_ptr<const Backend> backend);

  /// As they were asked for.
  const JobOptions& settings() const { return settings_; }

  const std::filesystem::path& folder() const { return folder_; }
  const Model& model() const { return *model_; }
  const ModelVersion& version() const { return version_; }
  bool takes_images() const { return model_->image.has_value(); }
  const Backend& backend() const { return *backend_; }

  /// `settings` as a table must be opened with: `columns` is set if the model takes columns.
  JobOptions for_reading(const JobOptions& settings) const;

  /// Whether the result columns depend on rows that the model has yet to see.
  bool needs_sample() const;

  /// Runs the first of these rows, a few at a time, until it does not. False if it still does
  /// and more rows could help.
  bool learn_from(const arrow::ArrayVector& inputs, const JobOptions& settings);

  /// Throws UsageError for a flag that the model's task does not take, or needs and lacks.
  std::shared_ptr<const Task> task(const JobOptions& settings);

  /// Those of a run that has not begun, with the settings that the model derives filled in.
  JobStats initial_stats(const JobOptions& settings) const;

  /// The most memory that a run holds results in, for the rows that repeat theirs.
  int64_t reuse_bytes() const;

  /// Runs the streams as `Pipeline::run` does, with `stats.settings`, and keeps `stats` up to date.
  /// `on_progress` is called ten times a second on this thread.
  void run(Streams& streams, std::shared_ptr<arrow::Schema> output_schema,
           const Cancellation& cancellation,
           const std::function<void(const JobStats&)>& on_progress, JobStats& stats);

 private:
  struct WarmTask;
  std::shared_ptr<WarmTask> warm_task(const JobOptions& settings);
  void load_native(const Hooks& hooks, const Notify& notify,
                   const std::function<void(const Task&)>& check_task);
  void load_own(const Hooks& hooks);
  std::shared_ptr<const Task> sampler(const JobOptions& settings) const;

  const JobOptions settings_;
  std::shared_ptr<OwnModel> own_;  ///< Null for a model that stoker runs itself.
  std::filesystem::path folder_;
  std::shared_ptr<const Model> model_;
  ModelVersion version_;
  std::shared_ptr<const Backend> backend_;
  std::shared_ptr<AgreementCheck> agreement_;  ///< Null but for int8.
  const bool pools_agreement_ = false;         ///< If not, each run has a check of its own.
  PipelineLimits limits_;

  std::mutex mutex_;
  std::deque<std::shared_ptr<WarmTask>> tasks_;  ///< The few last used, the latest first.

  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace stoker
