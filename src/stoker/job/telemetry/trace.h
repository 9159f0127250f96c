#pragma once

#include <string>

#include "stoker/job/telemetry/stats.h"

namespace stoker {

/// The text of the `--trace` file, in the Trace Event Format, for a run that recorded spans.
std::string trace_json(const JobStats& stats);

}  // namespace stoker
