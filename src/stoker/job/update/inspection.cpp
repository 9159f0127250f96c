#include "stoker/job/update/inspection.h"

#include <algorithm>

#include <arrow/type.h>

#include "stoker/base/transformed.h"
#include "stoker/job/update/adoption.h"
#include "stoker/job/update/file_comparison.h"
#include "stoker/job/update/written_parts.h"
#include "stoker/options/option.h"
#include "stoker/pipeline/join.h"

namespace stoker {
namespace {

OutputState inspect_state(const std::string& folder, Storage& storage, const TableHooks& hooks,
                          const Notify& notify) {
  constexpr int kMostLooks = 5;
  for (int look = 1;; ++look) {
    try {
      OutputState state = list_output_state(folder, std::nullopt, storage, hooks.delta_log);
      if (!state.listing.exists) throw OutputError("{} does not exist", folder);
      read_manifests(state, storage, notify);
      if (state.base || state.pending) return state;
      throw OutputError("{} holds no results of stoker's", folder);
    } catch (const Superseded&) {
      if (look == kMostLooks) throw;
    }
  }
}

std::vector<std::string> finished_parts(const OutputState& state, const Manifest& pending,
                                        Storage& storage, const Notify& notify) {
  std::vector<std::string> paths;
  if (!pending.work) {
    for (const StoredPart& part : pending.parts) {
      if (parse_part_name(file_name_of(part.path)).value_or(PartName()).generation >
          pending.base.number)
        paths.push_back(state.path_of(part.path));
    }
    return paths;
  }
  for (const auto& [start, files] : read_written_parts(state.listing.parts_of(pending.generation),
                                                       state.folder, storage, notify)) {
    for (const WrittenFile& file : files) paths.push_back(state.path_of(file.listed.relative_path));
  }
  return paths;
}

}  // namespace

OutputContents inspect_output(const std::string& folder, const std::shared_ptr<Storage>& storage,
                              const TableHooks& hooks, const Notify& notify) {
  const OutputState state = inspect_state(folder, *storage, hooks, notify);
  const OutputListing& listing = state.listing;
  const TableDescription& table = state.base ? state.base->table : state.pending.value().table;
  const auto prefix = table.flags.find("--prefix");
  OutputContents contents{
      .format = state.format,
      .format_version = listing.has_generations() ? 2 : 1,
      .complete = state.base && !state.is_partial && listing.latest() == listing.committed() &&
                  (state.snapshot ? state.snapshot->generation >= listing.latest().number
                                  : listing.marked_complete),
      .partition_by = table.partition_by,
      .delta_version = state.snapshot ? std::optional(state.snapshot->version) : std::nullopt,
      .error_column = table.schema ? table.schema->fields().back()->name()
                                   : (prefix == table.flags.end() ? "" : prefix->second) +
                                         std::string(kErrorColumn)};
  if (state.pending) {
    (state.base ? contents.pending_parts : contents.parts) =
        finished_parts(state, *state.pending, *storage, notify);
  }
  if (!state.base) return contents;

  for (const StoredPart& part : state.base->parts) {
    if (!state.lost_parts.contains(part.path)) {
      contents.parts.push_back(state.path_of(part.path));
    } else if (state.altered_parts.contains(part.path)) {
      contents.vacuumed_rows += part.rows;
    } else {
      contents.complete = false;
      notify(fmt::format("{} is missing or damaged", state.path_of(part.path)));
    }
  }
  if (!state.altered_parts.empty())
    notify(
        "another program has rewritten some of the table's files; the counts are of the rows as "
        "stoker wrote them");
  return contents;
}

InputChanges preview_update(const JobOptions& options, const std::shared_ptr<Storage>& storage,
                            const TableHooks& hooks, const Notify& notify) {
  OutputState state = inspect_state(options.output, *storage, hooks, [](std::string_view) {});
  Manifest base =
      state.base ? std::move(*state.base) : Manifest{.table = state.pending.value().table};

  JobOptions job = options;
  job.incremental = true;
  const Fingerprint& flags = base.table.flags;
  if (const auto format = flags.find("--input-format"); format != flags.end())
    option_named("input_format").set(job, {format->second});
  ReadOptions reading{part_of<InputOptions>(job), {{}}};
  reading.requests.front().takes_images = [&] { return base.table.lists_images; };
  // That decides which key=value folders are part of a file's name.
  if (flags.contains("--keep") && base.table.schema)
    reading.keep = transformed(base.table.carried_fields(), &arrow::Field::name);

  const auto input_storage = std::make_shared<StableStorage>(storage);
  const Cancellation never;
  const FoundInput found = find_input({reading, input_storage, notify, never, nullptr}, hooks,
                                      allowing_emptied_input(base));
  if (found.is_pipe) throw UsageError("--input takes files here, not a pipe");
  const std::vector<SourceFile> versions = describe_files(found, *input_storage);
  std::optional<std::string> refusal;
  try {
    if (state.unindexed) adopt_input(*state.unindexed, found, versions, job, *input_storage, base);
  } catch (const InputError& fault) {
    refusal = fault.what();
  }
  InputChanges changes = compare_files(base, found, versions, job, *input_storage).changes;
  if (refusal) changes.refusal = std::move(refusal);
  return changes;
}

}  // namespace stoker
