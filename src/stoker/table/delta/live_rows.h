#pragma once

#include <memory>

#include "stoker/table/delta/deletion_vector.h"
#include "stoker/table/table_file.h"

namespace stoker {

/// A Parquet file less the rows that `vector`, which must outlive it, deletes. Positions still
/// count every stored row. The vector is read with the rows, and held only by their reader.
std::unique_ptr<TableFile> without_deleted_rows(std::unique_ptr<TableFile> file,
                                                const DeletionVector& vector);

}  // namespace stoker
