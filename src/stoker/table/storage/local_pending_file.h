#pragma once

#include <memory>
#include <string>

#include "stoker/table/storage/storage.h"

namespace stoker {

/// Where a local file is kept until it is published.
enum class Staging {
  /// Under no name, so that a killed process leaves nothing. Where the file system cannot do that
  /// (NFS, most FUSE mounts), as kHiddenName.
  kNameless,
  /// Under a name that `intended_name_of` recognises.
  kHiddenName,
};

std::unique_ptr<PendingFile> create_local_file(const std::string& path,
                                               Staging staging = Staging::kNameless);

/// A new name beside `path`, which `intended_name_of` recognises.
std::string hidden_path_for(const std::string& path);

/// Waits for the disk as `publish` would, but leaves the file invisible. Its stream must be closed.
/// It does nothing to a file that is not from `create_local_file`.
void sync_local_file(const PendingFile& file);

/// Makes a folder's entries durable. Throws OutputError.
void sync_local_folder(const std::string& folder);

}  // namespace stoker
