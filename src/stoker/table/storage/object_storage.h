#pragma once

#include <map>
#include <memory>
#include <string>

#include "stoker/table/storage/storage.h"

namespace stoker {

/// Storage for the URLs that `canonical_path` gives. Nothing is loaded or contacted until it is
/// used.
std::unique_ptr<Storage> make_object_storage();

/// The `storage_options` with which the package deltalake reaches `path` as stoker does. They can
/// hold secrets.
std::map<std::string, std::string> delta_storage_options(const std::string& path);

}  // namespace stoker
