#pragma once

// A Delta table's log follows the committed manifests.

#include <string>

#include "stoker/job/update/output_state.h"

namespace stoker {

/// Says so if other programs have added or deleted rows, which an update leaves as they are.
void note_others_changes(const OutputState& state, const Notify& notify);

/// For when parts are to be replaced that other programs have rewritten. That is safe only if they
/// kept every row, as OPTIMIZE does; if not, it throws OutputError.
void require_same_rows(const DeltaSnapshot& snapshot, int64_t rows, const std::string& folder);

/// Throws OutputError if the log as it is now would refuse this version, or that of this plan. Once
/// a version is proposed, every later run has to commit it before it can do anything else.
/// Throws Superseded if the table has been compacted since, and needs a part that is vacuumed.
void check_delta_commit(const Manifest& manifest, const std::string& folder, Storage& storage,
                        const DeltaLogHooks& delta);

/// Makes one version of the table from a committed manifest, unless that or a later one has it.
void commit_to_delta_log(const Manifest& manifest, const OutputListing& listing,
                         const std::string& folder, const DeltaLogHooks& delta);

}  // namespace stoker
