#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "stoker/model/chat_format.h"
#include "stoker/options/options.h"
#include "stoker/predictor/model_source.h"
#include "stoker/table/table_listing.h"

namespace stoker {

struct LoadedFunction;

/// Loads a user's own model on its devices. `result_names` are those of `--returns`.
using LoadFunction = std::function<LoadedFunction(const ModelOptions&, const RuntimeOptions&,
                                                  const std::vector<std::string>& result_names)>;

/// What the Python package adds to the C++ core. Any of them may be empty. They are called on the
/// thread that runs the job unless they say otherwise, and report a failure by throwing one of the
/// classes of base/error.h.
struct Hooks {
  /// Gives the folder of a model on the Hugging Face Hub, downloading it if need be. It is not
  /// called for a `--model` that is a folder.
  std::function<std::filesystem::path(const ModelOptions&)> resolve_model;

  /// For Delta tables and workbooks.
  TableHooks tables = {};

  LoadFunction load_function = {};

  /// For a language model's chat template.
  RenderTemplate render_template = {};

  /// By a model's name: what its `--model` is a copy of, as on a cluster's worker.
  std::map<std::string, ModelSource> sources = {};
};

}  // namespace stoker
