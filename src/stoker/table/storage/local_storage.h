#pragma once

#include <memory>

#include "stoker/table/storage/storage.h"

namespace stoker {

/// Storage on this machine's file systems, mounted ones included.
std::unique_ptr<Storage> make_local_storage();

}  // namespace stoker
