#pragma once

// The logs and manifests in which other programs record which files of a folder count.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "stoker/table/storage/storage.h"

namespace stoker {

/// What one record says of the files below its folder. Paths are from that folder.
struct InputManifest {
  std::string source;  ///< Its path, for messages.
  std::string reason;  ///< Why a file that it leaves out is not read, as in PassedOver.

  /// The files that count and must be there.
  std::set<std::string> files = {};

  /// Whether it leaves out a file that is not one of `files`. Throws InputError if that is unknown.
  std::function<bool(const std::string& path)> leaves_out = [](const std::string&) { return true; };
};

/// The records among `entries`, which are all that `folder` holds: Spark's streaming log,
/// Databricks' commit markers, Redshift's manifests, the state of a Hugging Face dataset and
/// Parquet's summary file. Throws InputError for one that is damaged. `storage` must outlive them.
std::vector<InputManifest> read_manifests(Storage& storage, const std::string& folder,
                                          const std::vector<FileEntry>& entries);

}  // namespace stoker
