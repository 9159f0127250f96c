#pragma once

// The little that is done to JSON as text: finding where values end, so that simdjson can be given
// one row at a time and parts of a row can be kept verbatim.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/table/text/record_cursor.h"

namespace stoker {

/// Past any white space at `from`.
size_t skip_json_space(std::string_view text, size_t from);

/// Past the value that starts at `from`, whether or not it is well formed inside, or npos if it may
/// go on after `text`. Throws InputError for a string that is not closed on its line.
size_t find_json_value_end(std::string_view text, size_t from);

/// The length of the value that `text` begins with, or nothing if more text may finish it. Throws
/// InputError if `is_all` and it is cut off.
std::optional<size_t> measure_json_value(std::string_view text, bool is_all);

/// The first `length` bytes of `text`.
Record json_record(std::string_view text, size_t length, bool is_row = false);

/// The length of the `window.x =` or `var x =` that `text` begins with: 0 if it has none, and npos
/// if that depends on what follows.
size_t measure_js_assignment(std::string_view text);

/// Whether the text that begins with `start` is JavaScript that assigns JSON to a name.
bool is_js_assignment(std::string_view start);

/// The scanner for a text that begins with `start`: an array of rows, indented rows one after
/// another, either of them assigned to a name, or else a row a line.
std::unique_ptr<RecordScanner> make_json_scanner(std::string_view start);

/// The `"key": value` texts of a well-formed object, in order.
std::vector<std::string_view> split_json_members(std::string_view object);

/// A row without the numbers that programs write and simdjson refuses.
struct SanitizedJson {
  /// With `null` for each NaN, which is how Python writes a missing value, each infinity, and each
  /// number that no 64-bit type holds.
  std::string text;

  /// Where the original has those, NaN aside.
  std::vector<const char*> lost;
};

SanitizedJson sanitize_json_numbers(std::string_view row);

}  // namespace stoker
