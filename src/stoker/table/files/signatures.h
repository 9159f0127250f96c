#pragma once

#include <string>
#include <string_view>

namespace stoker {

/// Throws InputError, saying what to do, if `start`, the first bytes of a file that is to be read
/// as text, show that it is something else: a workbook, an archive, Parquet and so on.
void refuse_other_than_text(const std::string& path, std::string_view start);

/// Throws InputError if the file is what Git leaves in place of data that it has not fetched.
void refuse_git_pointer(const std::string& path, std::string_view start);

}  // namespace stoker
