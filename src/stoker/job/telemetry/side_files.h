#pragma once

// The files that a command writes about a job, beside its results.

#include <string>
#include <string_view>
#include <vector>

#include "stoker/options/options.h"
#include "stoker/table/input_table.h"

namespace stoker {

struct SideFile {
  std::string_view flag;  ///< "--stats".
  std::string path;
};

/// Throws UsageError if `--stats`, `--report`, `--trace` or one of `more` could not be written at
/// the end, or would damage the input, the output or another of them. The output may be unnamed.
void check_side_files(const JobOptions& options, const InputTable& input,
                      std::vector<SideFile> more = {});

/// Throws OutputError.
void write_side_file(const SideFile& file, std::string_view text);

}  // namespace stoker
