#pragma once

#include <string>

#include "stoker/job/telemetry/recording.h"

namespace stoker {

/// The text of the `--trace` file, in the Trace Event Format. The recording must have spans, and
/// `lanes` says how many of their threads are lanes.
std::string trace_json(const Recording& recording, int lanes);

}  // namespace stoker
