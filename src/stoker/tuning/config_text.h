#pragma once

#include <string>

#include "stoker/options/options.h"

namespace stoker::tuning {

/// The settings that differ from the defaults, as TOML for `--config`. Those that belong to one run
/// are left out, such as `--overwrite`. Throws UsageError for a text that is not UTF-8.
std::string config_text(const JobOptions& settings);

}  // namespace stoker::tuning
