#pragma once

#include <string>

#include "stoker/job/status/status.h"

namespace stoker::cli {

/// What `stoker status` prints.
std::string status_text(const OutputStatus& status);

}  // namespace stoker::cli
