#pragma once

// From a table's version and the input as it is now, to the plan for the next version.

#include <vector>

#include "stoker/job/update/file_comparison.h"
#include "stoker/job/update/output_state.h"

namespace stoker {

/// What is settled before the input's files are opened.
struct FilePlan {
  /// All but the base, the table, the parts, and the layout of the work. It always has a `work`.
  Manifest manifest;

  std::vector<size_t> to_read = {};  ///< The input's numbers for `work.files`.

  /// By file of the base: its number in the plan if its rows stay, or else kDroppedFile.
  std::vector<int> renumbered = {};
  std::vector<bool> retries_kept = {};  ///< Likewise: some of those are to be tried again.

  bool changes_files = false;
};

/// `base` is the state's, or an empty one. With `reads_all`, no file of the input counts as done.
FilePlan plan_files(const OutputState& state, const Manifest& base,
                    const FileComparison& comparison, const std::vector<SourceFile>& versions,
                    bool reads_all);

/// Decides which of the base's parts stay as they are, once the plan has its table. Throws
/// UsageError or OutputError if rows that are to stay could not be written again.
void plan_parts(const OutputState& state, const Manifest& base, FilePlan& plan,
                const Notify& notify);

}  // namespace stoker
