#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include <arrow/type_fwd.h>

namespace stoker {

/// Whether a column of this type can be a task's text.
bool holds_text(const arrow::DataType& type);

/// Gives one row's bytes, or nothing for a null.
using TextReader = std::function<std::optional<std::string_view>(int64_t row)>;

/// A reader for any column that `holds_text`, which must outlive it. Throws InputError for another.
TextReader make_text_reader(const arrow::Array& column);

}  // namespace stoker
