#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "stoker/table/input_table.h"
#include "stoker/table/table_writer.h"

namespace stoker {

/// `--input` and `--output` name the standard streams so.
inline constexpr std::string_view kStandardStream = "-";

/// The format of an `--output` that is one file or standard output, and nothing for a folder.
/// Throws UsageError for any other extension.
std::optional<OutputFormat> single_file_format(const std::string& output);

/// One spelling for each place, which need not exist: absolute, with no link and no last slash.
std::string resolved_path(const std::string& path);

/// Whether a file at `path` would lie within what `input` names, which may be a glob.
bool would_be_read(const std::string& input, const std::string& path);

/// Throws UsageError if `output` is, holds or lies within what `input` names, which may be a glob.
/// Links are followed.
void refuse_overlap(const std::string& input, const std::string& output);

/// The same for the files that were found, which links may have led elsewhere.
void refuse_overlap(const InputTable& input, const std::string& output);

}  // namespace stoker
