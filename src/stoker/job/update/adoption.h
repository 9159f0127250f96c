#pragma once

// Taking over a folder of version 1, which was made from one fixed input.

#include <optional>
#include <vector>

#include "stoker/job/update/output_state.h"
#include "stoker/table/files/find_files.h"

namespace stoker {

/// If the folder has readable parts of version 1, sets `base`, `is_partial` and `unindexed`. Throws
/// OutputError if they are of several jobs.
void adopt_parts(OutputState& state, Storage& storage, const Notify& notify);

/// Which of the files, in order, a folder with this fingerprint was made from. It has only a hash
/// of them, so they are found only if all are unchanged, and the others are newer or lie apart.
/// They become the files of `base`. Throws InputError if they are not found, unless the rows of
/// missing files are to be dropped.
std::optional<std::vector<size_t>> adopt_input(const Fingerprint& stored, const FoundInput& found,
                                               const std::vector<SourceFile>& versions,
                                               const JobOptions& options, Storage& storage,
                                               Manifest& base);

/// `reading` with the flags that divided the input of a folder with this fingerprint.
ReadOptions divided_as(const Fingerprint& stored, ReadOptions reading);

}  // namespace stoker
