#pragma once

#include <memory>

#include <arrow/type_fwd.h>

namespace stoker {

/// The same columns in the types that a Delta table's files must have. Throws OutputError, naming
/// the column and `--keep`, for one that Delta cannot hold. Applying it twice changes nothing more.
std::shared_ptr<arrow::Schema> delta_schema(const arrow::Schema& schema);

/// `rows` in a schema from `delta_schema`. Throws OutputError, naming the column, if a value would
/// change.
std::shared_ptr<arrow::RecordBatch> delta_rows(const arrow::RecordBatch& rows,
                                               const std::shared_ptr<arrow::Schema>& schema);

}  // namespace stoker
