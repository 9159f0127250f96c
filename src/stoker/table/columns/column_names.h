#pragma once

// Finding the columns that the user means.

#include <compare>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace stoker {

/// A column, or a field at any depth of its structs.
struct ColumnPath {
  int column = 0;
  std::vector<std::string> fields;

  auto operator<=>(const ColumnPath&) const = default;
};

/// `text` less the `spaces` around it.
std::string_view trimmed_cell(std::string_view text, std::string_view spaces = " \t");

/// What names have in common if they differ only in letter case or in the spaces around them.
std::string fold_name(std::string_view name);

/// The field with that name or, failing that, the only one whose folded name is the same.
std::optional<int> find_field(const arrow::FieldVector& fields, std::string_view name);

/// As `find_field`; a name that no column has may lead into structs, as `tweet.text` does.
std::optional<ColumnPath> find_column_path(const arrow::FieldVector& columns,
                                           std::string_view name);

/// The one of the text `columns` that could be meant. Those named as ids could not, unless there is
/// no other, nor could `except`, those in `ignored` or an earlier job's error column. Throws
/// UsageError, listing the columns, if there are several or none.
std::string guess_text_column(const arrow::FieldVector& columns,
                              const std::optional<std::string>& except,
                              const std::set<std::string>& ignored = {});

/// Whether it is the name of a job's error column, under any `--prefix`.
inline bool is_error_column(std::string_view name) { return name.ends_with("inference_error"); }

/// Whether the type holds strings, in any layout.
bool is_string_type(const arrow::DataType& type);

/// The first of `names`, for a message.
std::string quoted_list(const std::vector<std::string>& names);

/// The names, for a message, with the paths of the strings inside structs.
std::string list_columns(const arrow::FieldVector& columns);

}  // namespace stoker
