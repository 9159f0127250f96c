#pragma once

#include <cstdint>
#include <memory>

#include "stoker/table/input_table.h"

namespace stoker {

/// The first `limit` rows of `table`, as one partition of unknown size. The rest is never read.
std::unique_ptr<InputTable> take_first_rows(std::unique_ptr<InputTable> table, int64_t limit);

}  // namespace stoker
