#pragma once

#include <string>

#include "stoker/job/telemetry/side_files.h"
#include "stoker/tuning/findings.h"

namespace stoker::report {

/// The text of the `--report` file of `run`, `doctor` and `tune`. The job's options must have had
/// `report` set, so that it was recorded.
std::string report_html(const JobStats& run);
std::string report_html(const tuning::Diagnosis& diagnosis);
std::string report_html(const tuning::Tuning& tuning);

/// Writes that file, if `options` ask for it. Throws OutputError.
void write_report(const JobOptions& options, const auto& findings) {
  if (options.report) write_side_file({"--report", *options.report}, report_html(findings));
}

}  // namespace stoker::report
