#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/job/loaded_model.h"
#include "stoker/job/telemetry/side_files.h"
#include "stoker/table/input_table.h"
#include "stoker/table/storage/stable_storage.h"

namespace stoker {

/// What a job is opened with. What these refer to must outlive it.
struct JobMeans {
  const Hooks& hooks;
  const Cancellation& cancellation;
  const Notify& notify;
  LoadedModel* model = nullptr;  ///< With one, none is loaded.
  std::shared_ptr<Storage> storage = make_storage();
  std::vector<SideFile> side_files = {};  ///< To check, besides those that the settings name.
};

/// A job with its input found and its model ready, and its output not yet looked at.
struct OpenedJob {
  /// Mistakes in the settings and the input are thrown before the model is downloaded or loaded, as
  /// far as they can be known without it.
  OpenedJob(const JobOptions& asked, const JobMeans& means);

  std::optional<LoadedModel> loaded_here;
  LoadedModel* model;

  JobOptions settings;  ///< As the input was opened with.
  std::shared_ptr<Storage> storage;
  std::shared_ptr<StableStorage> input_storage = std::make_shared<StableStorage>(storage);
  std::unique_ptr<InputTable> input;
  double input_seconds = 0;  ///< What opening that took.

  JobStats stats;  ///< Of a run that has not begun.
  std::shared_ptr<arrow::Schema> output_schema;
};

}  // namespace stoker
