#pragma once

// A job's models, each with the options that it has for itself or from the job's defaults.

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/options/options.h"

namespace stoker {

/// Stores the values of `--model`: one MODEL, or any number of NAME=MODEL. They replace the job's
/// models, but one whose name was there already keeps its options. A path that exists is a MODEL.
void set_models(JobOptions& job, const std::vector<std::string>& texts);

/// Throws UsageError for a name that is taken, or that a column cannot begin with.
NamedModel& add_model(JobOptions& job, const std::string& name);

/// As `Option::set`. Throws UsageError for an option that only the whole job has.
void set_model_option(NamedModel& model, std::string_view option,
                      const std::vector<std::string>& texts);

/// The named models in order, or else the job's one model. Throws UsageError if one is missing.
std::vector<ModelOptions> models_of(const PredictorOptions& job);

struct FlagUse {
  std::string_view flag;  ///< As a message names it: "--top-k", "--engine torch".
  bool is_given;
};

/// Unless they apply to the model, clears those of the flags that it inherited, and throws
/// UsageError for one that it was given itself. `purpose` completes "--flag is for ...".
void restrict_flags(ModelOptions& model, bool apply, std::string_view purpose,
                    std::initializer_list<FlagUse> flags);

/// Throws UsageError for a default that `restrict_flags` has cleared in every model.
void require_defaults_used(std::span<const ModelOptions> models);

}  // namespace stoker
