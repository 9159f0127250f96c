#pragma once

// What options come to, once the models, the machine and the table are known.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/options/options.h"
#include "stoker/predictor/model_source.h"
#include "stoker/runtime/limits.h"

namespace stoker {

struct ModelSettings {
  ModelOptions options = {};  ///< Those that apply to it. `columns` is set if it takes columns.
  std::vector<std::string> columns = {};  ///< That it reads; empty until there is a table.

  TaskKind task = TaskKind::kAuto;
  std::optional<int> max_length = {};  ///< For a model that takes text.
  std::string max_length_source = {};
  std::optional<int> window_overlap = {};  ///< Absent if long texts are cut.
  std::optional<int64_t> max_pixels = {};  ///< For a model that takes images.
  bool reuse = true;
  BackendInfo backend = {};
  ModelSource source = {};

  bool takes_images() const { return max_pixels.has_value(); }
};

/// The settings of one run.
struct Settings {
  std::vector<ModelSettings> models = {{}};
  PipelineLimits limits = {};
  std::optional<ErrorBudget> max_errors = {};

  /// Whether the rows' paths were found by listing `--input`, and so may be in an object store.
  bool lists_images = false;
};

}  // namespace stoker
