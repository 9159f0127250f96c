#pragma once

// `stoker status`, as docs/reference/status.md describes it.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stoker/job/job.h"
#include "stoker/job/status/parts_summary.h"
#include "stoker/job/update/inspection.h"
#include "stoker/options/option.h"

namespace stoker {

struct OutputStatus {
  std::string output = {};
  OutputContents contents = {};  ///< It is not `complete` if one of its parts is unreadable.
  PartsSummary done = {};
  PartsSummary pending = {};
  std::optional<InputChanges> changes = {};  ///< If an input was given.
  std::vector<std::string> notes = {};
};

/// The options that it takes besides the output.
std::span<const OptionGroup> status_option_groups();

/// Loads no model and changes nothing. Throws OutputError unless `options.output` is a folder of
/// stoker's.
OutputStatus output_status(const JobOptions& options, const JobContext& context);

std::string status_json(const OutputStatus& status);

}  // namespace stoker
