#pragma once

#include <string>

#include "stoker/options/options.h"

namespace stoker::cli {

/// Sets what the TOML file at `path` says. Throws UsageError, naming the file and the line.
void apply_config(const std::string& path, JobOptions& settings);

}  // namespace stoker::cli
