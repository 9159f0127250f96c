#pragma once

#include <string>
#include <string_view>

namespace stoker::cli {

/// What `stoker <command> --help` prints; for an empty `command`, what `stoker --help` does.
std::string help_text(std::string_view command);

/// The text of docs/flags.md.
std::string flag_reference();

}  // namespace stoker::cli
