#pragma once

// Operations on Arrow arrays that several readers need.

#include <cstdint>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace stoker {

/// `array` as `type`. Throws InputError, naming `subject`, if a value would change.
std::shared_ptr<arrow::Array> cast_exactly(const std::shared_ptr<arrow::Array>& array,
                                           const std::shared_ptr<arrow::DataType>& type,
                                           std::string_view subject);

/// If `array` is a column of strings, spells out the bytes in it that are not UTF-8, and returns
/// the rows that had some. Other programs refuse a whole file for one such value.
std::vector<int64_t> repair_utf8(std::shared_ptr<arrow::Array>& array);

/// `array` with nulls in `rows`, if its layout has a validity bitmap.
std::shared_ptr<arrow::Array> with_nulls_at(const arrow::Array& array,
                                            const std::set<int64_t>& rows);

}  // namespace stoker
