#pragma once

// What the names of files and folders say.

#include <optional>
#include <string>
#include <string_view>

#include "stoker/options/options.h"

namespace stoker {

/// The format that the extension names, in any letter case and before any `.gz` or `.zst`; kAuto if
/// there is none. JSON in any layout is kJsonLines.
InputFormat format_of_name(std::string_view path);

/// The path less an ending such as .gz or .zip, whether or not stoker can unpack it.
std::string_view without_compression_suffix(std::string_view path);

/// That ending in lower case, or "".
std::string compression_suffix_of(std::string_view path);

/// Whether it has such an ending that stoker cannot unpack.
bool has_unsupported_compression(std::string_view path);

/// Whether the name is hidden, or is one that programs give to what is not data, such as
/// `_SUCCESS`, `_temporary` and `~$book.xlsx`.
bool is_marker(std::string_view name, bool is_folder);

/// Whether a file of this name, beside a table of another format, describes that table.
bool may_describe_table(std::string_view name);

/// `pattern` has a shell's wildcards.
bool matches_name(const std::string& pattern, const std::string& name);

/// One spelling of a path: absolute, with no `.`, `..` or last slash. Links stay as they are.
std::string full_path(const std::string& path);

/// A `key=value` folder, as Hive and Spark write them.
struct FolderKey {
  std::string key;
  std::optional<std::string> value;
};

std::optional<FolderKey> parse_folder_key(std::string_view name);

}  // namespace stoker
