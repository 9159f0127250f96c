#pragma once

#include <string>

#include "stoker/options/options.h"

namespace stoker {

/// Sets what the TOML file at `path` says. Throws UsageError, naming the file and the line.
void apply_config(const std::string& path, JobOptions& options);

/// The options that differ from the defaults, as a file for `--config`. Those that belong to one
/// run, such as `--overwrite`, are left out. Throws UsageError for a value that is not UTF-8.
std::string config_text(const JobOptions& options);

}  // namespace stoker
