#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <arrow/type_fwd.h>

namespace stoker {

/// The values in `rows`, which may repeat and be in any order, of an array of any type. A
/// dictionary and the text behind string views are shared with `array`, and the rest is copied.
std::shared_ptr<arrow::Array> take_rows(const std::shared_ptr<arrow::Array>& array,
                                        std::span<const int64_t> rows);

}  // namespace stoker
