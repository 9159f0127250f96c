#pragma once

// The parts of the page below the verdict. Each is empty if it has nothing to show.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/pipeline/length_counts.h"
#include "stoker/report/html.h"
#include "stoker/tuning/findings.h"

namespace stoker::report {

/// Throughput, device utilisation, and where each stage's time went. `subject` is what `job` is of,
/// as in "the run". Each of its rows counts as `row_weight` of `unit`, which is "row" or "image".
Html time_sections(const JobStats& job, std::string_view unit, std::string_view subject,
                   double row_weight = 1);

Html partition_section(const std::vector<int64_t>& partition_bytes);

/// `noun` is what was counted, as in "sampled row". `are_cut`: some rows were longer than this.
Html length_section(const LengthCounts& lengths, std::string_view noun, bool are_cut);

/// `chosen` are the changes that are recommended. `unit` is JobStats::unit.
Html trial_section(const std::vector<tuning::Trial>& trials,
                   const std::vector<tuning::Changes>& chosen, std::string_view unit);

/// "Rows/s", for the unit "row".
inline std::string rate_title(std::string_view unit) {
  return unit == "image" ? "Images/s" : "Rows/s";
}

}  // namespace stoker::report
