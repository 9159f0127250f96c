#pragma once

// Telling a header from a first row of values, which would be lost as the columns' names.

#include <string>
#include <string_view>
#include <vector>

#include "stoker/table/columns/column_request.h"

namespace stoker {

/// The cells of the first rows of a table.
using FirstRows = std::vector<std::vector<std::string_view>>;

/// Whether `--column`, `--columns`, `--pair-column` or `--keep` has one of `names`. The user then
/// says that they are a header.
bool is_any_named(const ReadOptions& options, const std::vector<std::string>& names);

/// Throws InputError, naming `--no-header` and `--column`, if the first of `rows` looks like
/// values.
void refuse_values_as_header(const FirstRows& rows, const std::string& path);

/// Whether `cell` is a name that many tables have, such as `text` or `post_id`.
bool is_usual_column_name(std::string_view cell);

/// Whether `cell` is a number, a date or a time.
bool is_numeric_cell(std::string_view cell);

}  // namespace stoker
