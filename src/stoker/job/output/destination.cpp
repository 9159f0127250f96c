#include "stoker/job/output/destination.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/job/output/file_destination.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/output/part_folder.h"
#include "stoker/options/named_models.h"

namespace stoker {
namespace {

void refuse_sharding_a_pipe(const JobOptions& options) {
  if (!options.shard) return;
  throw UsageError("standard input cannot be sharded; save it to a file, or leave out --shard");
}

}  // namespace

void check_output_options(const JobOptions& options) {
  if (options.output.empty()) {
    throw UsageError("--output is missing: give a file, a folder, or - for standard output");
  }
  if (options.output == "~" || options.output.starts_with("~/")) {
    throw UsageError("--output {} would make a folder named ~; spell out the home folder",
                     options.output);
  }
  const std::optional<OutputFormat> format = single_file_format(options.output);
  if (options.spreadsheet_safe.value_or(false) && format != OutputFormat::kCsv) {
    throw UsageError("--spreadsheet-safe is for a .csv --output, not {}", options.output);
  }
  if (std::ranges::count(options.input, kStandardStream) > 0) refuse_sharding_a_pipe(options);
  if (options.shard && format) {
    throw UsageError("--shard needs a folder as --output, which all shards share, not {}",
                     options.output);
  }
  for (const auto& [flag, is_given] :
       std::initializer_list<FlagUse>{{"--incremental", options.incremental},
                                      {"--output-format", options.output_format.has_value()},
                                      {"--partition-by", options.partition_by.has_value()}}) {
    if (format && is_given)
      throw UsageError("{} needs a folder as --output, not {}", flag, options.output);
  }
  if (options.missing_files && !options.incremental)
    throw UsageError("--missing-files is for --incremental");
  if (options.incremental && options.limit)
    throw UsageError("--incremental keeps up with the whole input; leave out --limit");
  for (const std::string& input : options.input) refuse_overlap(input, options.output);
}

void check_input_files(const JobDefinition& job, Storage& storage) {
  const std::string& output = job.options.output;
  // A Delta table's log names only the parts of finished runs.
  if (job.input.delta_identity() == DeltaIdentity())
    refuse_unfinished_input(job.options, job.input.files(), storage);
  if (output != kStandardStream && storage.find(output)) refuse_overlap(job.input, output);
}

std::unique_ptr<Destination> open_destination(const JobDefinition& job,
                                              std::shared_ptr<Storage> storage,
                                              const Notify& notify, JobRole role) {
  const std::string& output = job.options.output;
  check_output_options(job.options);
  if (job.input.files().empty()) refuse_sharding_a_pipe(job.options);
  check_input_files(job, *storage);
  if (const std::optional<OutputFormat> format = single_file_format(output)) {
    return open_file_destination(job, *format, std::move(storage));
  }
  return open_folder_destination(job, storage, notify, role);
}

}  // namespace stoker
