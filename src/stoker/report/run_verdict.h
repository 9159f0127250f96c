#pragma once

#include <string>

#include "stoker/job/telemetry/stats.h"

namespace stoker::report {

/// What the page of a run says first. Both follow from the shares that the summary quotes.
struct RunVerdict {
  std::string headline;
  std::string summary;
};

/// The run must have had rows.
RunVerdict run_verdict(const JobStats& run);

}  // namespace stoker::report
