#pragma once

// Rows that come with an earlier run's results leave a branch before `prepare`, and join it again
// after `finish`.

#include <cstdint>

#include "stoker/base/row_stream.h"
#include "stoker/pipeline/reuse.h"

namespace stoker {

arrow::ArrayVector without_stored_rows(const arrow::ArrayVector& inputs,
                                       const StoredResults& stored);

/// Makes the `results` of the other rows those of all `count` rows.
void add_stored_rows(StoredResults stored, int64_t count, RowResults& results);

}  // namespace stoker
