#pragma once

// Which of an input's files a manifest has already. It opens none of them, unless the input seems
// to have moved.

#include <optional>
#include <string>
#include <vector>

#include "stoker/job/update/input_changes.h"
#include "stoker/job/update/manifest.h"
#include "stoker/table/files/find_files.h"

namespace stoker {

/// How many later runs try a row again on which a user's code raised.
inline constexpr int kMostRetries = 3;

/// A pipe is one file, which is never the same twice.
std::vector<SourceFile> describe_files(const FoundInput& found, StableStorage& storage);

/// Lets an input have no files, if it is one that the manifest's files came from. A mistyped name
/// must not empty the table. `manifest` must outlive the result.
FileChoice allowing_emptied_input(const Manifest& manifest);

struct FileComparison {
  /// By file of the manifest.
  struct Stored {
    std::optional<size_t> found = {};  ///< Nothing if it has gone.
    bool is_changed = false;
    bool has_retry = false;   ///< One of its failed rows may now succeed.
    bool has_raised = false;  ///< A user's code raised on such a row.
    bool is_dropped = false;
  };
  std::vector<Stored> stored;

  /// By file of the input: its number in the manifest, or nothing if it is new.
  std::vector<std::optional<int>> numbers;

  InputChanges changes;
  bool drops_by_flag = false;
};

/// `versions` are from `describe_files`.
FileComparison compare_files(const Manifest& manifest, const FoundInput& found,
                             const std::vector<SourceFile>& versions, const JobOptions& options,
                             Storage& storage);

/// Whether the row failed on an image, whose file has arrived or changed since.
bool has_new_image(const Retry& retry, Storage& storage);

/// "2 new files, such as a.csv; 1 changed file, b.csv".
std::string describe_changes(const InputChanges& changes);

}  // namespace stoker
