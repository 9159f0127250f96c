#pragma once

#include <optional>
#include <set>
#include <string>

#include "stoker/base/notify.h"
#include "stoker/job/update/manifest.h"
#include "stoker/table/delta/delta_log.h"

namespace stoker {

/// Another run has changed the folder, or this one has misjudged it. Nothing is lost, and a run
/// that looks at the folder again can go on.
class Superseded : public OutputError {
 public:
  explicit Superseded(const std::string& folder)
      : OutputError("other runs keep changing {}; run the job again when they have ended", folder) {
  }
};

/// What an output folder holds at one moment.
struct OutputState {
  std::string folder;
  OutputListing listing = {};
  FolderFormat format = FolderFormat::kParquet;
  std::optional<DeltaSnapshot> snapshot = {};

  /// The table's present version. For a folder of version 1 it is made up from the parts. There is
  /// none if the greatest commit marker is a plan's: an `--overwrite` has given the table up.
  std::optional<Manifest> base = {};

  /// The latest manifest, if it is not committed and still can be.
  std::optional<Manifest> pending = {};

  /// Of a folder of version 1: whether it lacks parts, so that any file may lack rows.
  bool is_partial = false;

  /// The fingerprint of a folder of version 1 whose parts do not all have an index. `base` then has
  /// no files.
  std::optional<Fingerprint> unindexed = {};

  /// Of the base's parts: those that are missing or damaged.
  std::set<std::string> lost_parts = {};

  /// Of the base's parts: those that another program has taken out of a Delta table, or deleted
  /// rows from.
  std::set<std::string> altered_parts = {};

  std::string path_of(const std::string& part) const { return join_path(folder, part); }
};

/// `path` is from the output folder.
bool has_part(const OutputListing& listing, const std::string& path);

/// Lists the folder, which need not exist. Throws OutputError if it is not of the `wanted` format.
OutputState list_output_state(const std::string& folder, std::optional<FolderFormat> wanted,
                              Storage& storage, const DeltaLogHooks& delta);

/// Fills in the rest. Throws OutputError if what the folder holds cannot be known, and Superseded.
void read_manifests(OutputState& state, Storage& storage, const Notify& notify);

}  // namespace stoker
