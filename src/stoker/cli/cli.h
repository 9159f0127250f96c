#pragma once

#include <string>
#include <vector>

#include "stoker/predictor/hooks.h"

namespace stoker::cli {

/// The `stoker` command. `arguments` are without the program's name. Returns the exit status: 0
/// done, 1 failed, 2 wrong usage.
///
/// While it runs it handles SIGINT and SIGTERM itself, and ends the process if the work, a hook's
/// included, does not stop within a second of one.
int main(const std::vector<std::string>& arguments, const Hooks& hooks);

}  // namespace stoker::cli
