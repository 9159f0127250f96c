#pragma once

#include <string>
#include <string_view>

#include "stoker/table/files/find_files.h"

namespace stoker {

/// The folder that makes its parent a Delta table.
inline constexpr std::string_view kDeltaLog = "_delta_log";

/// The files that the log of the Delta table in `folder` names. The folder holds others too, with
/// rows that were deleted or overwritten.
FoundInput list_delta_table(const std::string& folder, const TableHooks& hooks);

}  // namespace stoker
