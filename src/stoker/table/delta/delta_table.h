#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "stoker/table/files/find_files.h"

namespace stoker {

/// The folder that makes its parent a Delta table.
inline constexpr std::string_view kDeltaLog = "_delta_log";

/// The files that the log of the Delta table in `folder` names. The folder holds others too, with
/// rows that were deleted or overwritten. Only the log is read.
FoundInput list_delta_table(const std::string& folder, const TableHooks& hooks);

/// `file` with the rows and the columns that its Delta table gives it; as it is if it is in none.
/// `found` must outlive it.
std::unique_ptr<TableFile> as_in_delta_table(std::unique_ptr<TableFile> file,
                                             const FoundFile& found);

}  // namespace stoker
