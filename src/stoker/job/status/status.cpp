#include "stoker/job/status/status.h"

#include <algorithm>
#include <mutex>

#include "stoker/job/output/output_path.h"
#include "stoker/options/option_builders.h"

namespace stoker {

std::span<const OptionGroup> status_option_groups() {
  using option_builders::borrowed;
  static const std::vector<OptionGroup> kGroups = {
      {"The next run",
       {borrowed<JobOptions>("input",
                             "Files, folders or globs: say what --incremental would do with them."),
        borrowed<JobOptions>("missing_files",
                             "What that run would do with the rows of files that have gone.")}}};
  return kGroups;
}

OutputStatus output_status(const JobOptions& options, const JobContext& context) {
  const CancellationScope cancellable(context.cancellation);
  if (options.output.empty()) throw UsageError("status needs an output folder");
  if (options.missing_files && options.input.empty()) {
    throw UsageError("--missing-files needs --input");
  }
  if (options.output == kStandardStream || std::ranges::count(options.input, kStandardStream) > 0) {
    throw UsageError("status looks at files and folders, not at standard input or output");
  }
  Storage& storage = *context.storage;
  if (const auto entry = storage.find(options.output); entry && !entry->is_folder) {
    throw OutputError(
        "{} is a single file, which is only ever written whole and keeps no record of its job; "
        "status reads an output folder",
        options.output);
  }

  OutputStatus status{.output = options.output};
  std::mutex mutex;
  const Notify note = [&](std::string_view line) {
    const std::lock_guard lock(mutex);
    if (std::ranges::count(status.notes, line) == 0) status.notes.emplace_back(line);
  };
  const TableHooks& hooks = context.hooks.tables;
  OutputContents& contents = status.contents;
  contents = inspect_output(options.output, context.storage, hooks, note);
  if (!options.input.empty())
    status.changes = preview_update(options, context.storage, hooks, note);
  status.done = summarize_parts(contents.parts, contents.error_column, storage);
  status.done.rows += contents.vacuumed_rows;
  status.pending = summarize_parts(contents.pending_parts, contents.error_column, storage);
  if (!status.done.unreadable.empty()) contents.complete = false;
  return status;
}

}  // namespace stoker
