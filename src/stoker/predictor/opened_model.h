#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "stoker/predictor/hooks.h"
#include "stoker/predictor/model_version.h"
#include "stoker/predictor/settings.h"
#include "stoker/task/task.h"

namespace stoker {

class ExternalModel;

/// Throws unless `--model` is a folder or something that `hooks` can open, without opening it.
void check_model_options(const ModelOptions& options, const Hooks& hooks);

/// For a model that passes that check and that stoker runs itself. It may have to be downloaded.
std::filesystem::path find_model_folder(const ModelOptions& options, const Hooks& hooks);

/// A model that has been found and read. One that stoker runs is not yet on a device.
class OpenedModel {
 public:
  /// `options` are from `applicable_options`.
  OpenedModel(const ModelOptions& options, const RuntimeOptions& runtime, const Hooks& hooks);

  const ModelOptions& options() const { return options_; }
  const std::filesystem::path& folder() const { return folder_; }
  const ModelSource& source() const { return source_; }
  const Model& model() const { return *model_; }
  const ModelVersion& version() const { return version_; }

  /// Null for a model that stoker runs itself.
  ExternalModel* external() const { return external_.get(); }

  /// Whether its result columns depend on rows that it has yet to see.
  bool needs_sample() const;

  /// All but the back end and the columns. `options` are from `applicable_options`.
  ModelSettings resolve(ModelOptions options) const;

  /// `own` is this model's part of `run`. A task that `drops_results` serves to learn what those
  /// are.
  std::shared_ptr<const Task> make_task(const ModelSettings& own, const Settings& run,
                                        bool drops_results = false) const;

 private:
  ModelOptions options_;
  InstructionSet instruction_set_;
  std::shared_ptr<ExternalModel> external_;
  std::filesystem::path folder_;
  ModelSource source_;
  std::shared_ptr<const Model> model_;
  ModelVersion version_;
};

using OpenedModels = std::vector<std::shared_ptr<const OpenedModel>>;

/// The job's models, each with the options that apply to it, as far as that is known: an entry of
/// `opened` may be missing or null. Throws UsageError as `restrict_flags` and
/// `require_defaults_used` do.
std::vector<ModelOptions> applicable_options(const PredictorOptions& job,
                                             const OpenedModels& opened = {});

}  // namespace stoker
