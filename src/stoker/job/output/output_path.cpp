#include "stoker/job/output/output_path.h"

#include <filesystem>

#include <arrow/util/string.h>
#include <fnmatch.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

/// Whether the glob would take in `path` or a folder above it.
bool glob_reaches(const std::string& glob, const std::string& path) {
  // "**" crosses folders.
  const int depth = glob.find("**") == std::string::npos ? FNM_PATHNAME : 0;
  std::string pattern = glob;
  if (const size_t at = pattern.find("**/"); at != std::string::npos) pattern.erase(at + 1, 2);
  return fnmatch(pattern.c_str(), path.c_str(), depth | FNM_LEADING_DIR | FNM_PERIOD) == 0;
}

[[noreturn]] void throw_overlap(const std::string& input, const std::string& output) {
  throw UsageError("--output {} overlaps the input {}; write to a place apart from it", output,
                   input);
}

}  // namespace

std::string resolved_path(const std::string& path) {
  std::string result = path;
  if (!is_url(path)) {
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(path, error);
    const std::filesystem::path real = std::filesystem::weakly_canonical(absolute, error);
    result = error ? absolute.lexically_normal() : real;
  }
  while (result.ends_with('/')) result.pop_back();
  return result;
}

std::optional<OutputFormat> single_file_format(const std::string& output) {
  if (output == kStandardStream) return OutputFormat::kJsonLines;
  if (is_url(output) && folder_of(output).ends_with(":/")) return std::nullopt;  // A whole bucket.

  const std::filesystem::path name = file_name_of(output);
  const std::string extension = arrow::internal::AsciiToLower(name.extension().native());
  if (extension.empty()) return std::nullopt;
  if (extension == ".parquet") return OutputFormat::kParquet;
  if (extension == ".arrow") return OutputFormat::kArrow;
  if (extension == ".csv") return OutputFormat::kCsv;
  if (extension == ".jsonl") return OutputFormat::kJsonLines;
  throw UsageError(
      "--output {}: stoker does not write {} files; use .parquet, .arrow, .csv or .jsonl, or end "
      "the name with a slash for a folder of Parquet parts",
      output, extension);
}

bool would_be_read(const std::string& input, const std::string& path) {
  const std::string source = resolved_path(input);
  const std::string file = resolved_path(path);
  return input != kStandardStream && (is_within(file, source) || glob_reaches(source, file));
}

void refuse_overlap(const std::string& input, const std::string& output) {
  if (input == kStandardStream || output == kStandardStream) return;
  const std::string source = resolved_path(input);
  const std::string target = resolved_path(output);
  const std::string written = single_file_format(output) ? target : target + "/part-0.parquet";
  if (is_within(source, target) || would_be_read(input, written)) {
    throw_overlap(input, output);
  }
}

void refuse_overlap(const InputTable& input, const std::string& output) {
  const std::string target = resolved_path(output);
  for (const InputFile& file : input.files()) {
    if (is_within(resolved_path(file.path), target)) throw_overlap(file.path, output);
  }
}

}  // namespace stoker
