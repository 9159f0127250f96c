#pragma once

// A Delta table's log follows the committed manifests.

#include <string>

#include "stoker/job/update/manifest.h"
#include "stoker/table/delta/delta_log.h"

namespace stoker {

DeltaLayout delta_layout_of(const Manifest& manifest);

/// For when parts are to be replaced that other programs have rewritten. That is safe only if they
/// kept every row, as OPTIMIZE does; if not, it throws OutputError.
void require_same_rows(const DeltaSnapshot& snapshot, int64_t rows, const std::string& folder);

/// Makes one version of the table from a committed manifest, unless that or a later one has it.
void commit_to_delta_log(const Manifest& manifest, const OutputListing& listing,
                         const std::string& folder, const DeltaLogHooks& delta);

}  // namespace stoker
