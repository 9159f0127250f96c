#pragma once

// How an update reads the few files that it has chosen.

#include "stoker/job/output/table_description.h"
#include "stoker/table/files/find_files.h"

namespace stoker {

/// A few new files could suggest other columns, and other types, than all of them did. This has the
/// models read the columns that they read for `table`. If the new rows are to join stored ones, it
/// makes their carried columns fit too.
void fit_to_table(const TableDescription& table, bool joins_stored_rows, ReadOptions& reading);

/// With `--partition-by` each part becomes a file for every value, so small parts cost much more.
void avoid_small_partitions(const FoundInput& found, ReadOptions& reading);

}  // namespace stoker
