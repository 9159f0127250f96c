#pragma once

// What the beginning of a CSV file says about all of it, but for its quoting.

#include <optional>
#include <string_view>

#include "stoker/table/csv/csv_scanner.h"

namespace stoker {

struct CsvLayout {
  CsvSeparators separators;

  // Only under `--no-header`; otherwise the header says.
  size_t columns = 0;  ///< 0 for a file with no rows.
  bool is_padded = false;
};

/// Moves `cursor` past Excel's `sep=;` line, if it is at one, and returns the delimiter there.
std::optional<char> take_declared_delimiter(RecordCursor& cursor);

/// `cursor` is at the first line of `file`, and stays there. `known` is the delimiter that the user
/// or the file has named, and `usual` the one that the file's name suggests. Throws InputError if
/// the delimiter cannot be told, or if a header is expected and the first line is a title or a row.
CsvLayout find_csv_layout(const TableFile& file, RecordCursor& cursor, std::optional<char> known,
                          char usual);

/// The delimiter at which `start`, the beginning of a file of lines, is plainly a table.
std::optional<char> find_table_in_lines(std::string_view start, bool is_all);

}  // namespace stoker
