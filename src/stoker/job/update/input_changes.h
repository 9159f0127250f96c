#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stoker {

struct FileCount {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t stored_rows = 0;  ///< That the output has of them.
  std::string example = {};
};

/// How the input differs from what an output was made from.
struct InputChanges {
  FileCount unchanged = {};
  FileCount added = {};
  FileCount changed = {};
  FileCount retried = {};      ///< Unchanged, but some of their rows are to be tried again.
  FileCount missing = {};      ///< Gone since the last run.
  FileCount kept = {};         ///< Gone earlier, and their rows were kept.
  bool drops_missing = false;  ///< The rows of those two are to go.

  /// Why the run would stop, if it would.
  std::optional<std::string> refusal = {};

  /// Whether a file is new, has changed or has gone.
  bool any() const { return added.files + changed.files + missing.files > 0; }
};

}  // namespace stoker
