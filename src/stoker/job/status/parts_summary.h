#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stoker/job/output/provenance.h"
#include "stoker/job/status/failure_tally.h"
#include "stoker/table/storage/storage.h"

namespace stoker {

/// For a part that records no provenance, this has what its fingerprint tells.
struct PartModel {
  ModelProvenance provenance;
  std::string hash;  ///< Of the model's files.

  auto operator<=>(const PartModel&) const = default;
};

/// The parts that have one provenance.
struct PartGroup {
  std::vector<PartModel> models;
  int64_t parts = 0;
  int64_t rows = 0;
};

struct UnreadablePart {
  std::string path;
  std::string reason;
};

/// The counts leave out the unreadable parts.
struct PartsSummary {
  int64_t parts = 0;
  int64_t rows = 0;
  int64_t failed_rows = 0;
  std::vector<PartGroup> made_by = {};      ///< The most rows first.
  std::vector<FailureCount> failures = {};  ///< The commonest few.
  std::vector<UnreadablePart> unreadable = {};
};

/// Reads each part's footer, and its `error_column` in the row groups that may have an error.
PartsSummary summarize_parts(const std::vector<std::string>& paths, const std::string& error_column,
                             Storage& storage);

}  // namespace stoker
