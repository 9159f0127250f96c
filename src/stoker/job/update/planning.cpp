#include "stoker/job/update/planning.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/ranges.h>

#include "stoker/base/number_text.h"
#include "stoker/job/update/delta_output.h"
#include "stoker/job/update/part_reader.h"

namespace stoker {
namespace {

/// Whether parts of the first table can stay as they are in the second. A Delta table's readers
/// take a column that a file lacks for null, and a plain folder's readers fail.
bool can_keep_parts(const TableDescription& before, const TableDescription& now,
                    FolderFormat format) {
  if (!before.schema || before.models.size() != now.models.size()) return false;
  if (format == FolderFormat::kParquet && before.schema->num_fields() != now.schema->num_fields())
    return false;
  return std::ranges::all_of(before.schema->fields(), [&](const auto& field) {
    const auto same = now.schema->GetFieldByName(field->name());
    return same && same->type()->Equals(field->type());
  });
}

/// A Delta table's part that has been compacted and vacuumed is no loss, until one has to go that
/// was compacted too: then only stoker's own parts can make up the table.
std::vector<bool> files_of_lost_parts(const OutputState& state, const Manifest& base,
                                      const std::vector<bool>& is_replaced) {
  const auto has_replaced_rows = [&](const StoredPart& part) {
    return std::ranges::any_of(part.runs, [&](const FileRun& run) {
      return run.file != kDroppedFile && is_replaced[run.file];
    });
  };
  const bool rebuilds = std::ranges::any_of(base.parts, [&](const StoredPart& part) {
    return state.altered_parts.contains(part.path) && has_replaced_rows(part);
  });
  std::vector<bool> is_lost(base.files.size(), state.is_partial);
  for (const StoredPart& part : base.parts) {
    if (!state.lost_parts.contains(part.path) ||
        (state.altered_parts.contains(part.path) && !rebuilds))
      continue;
    for (const FileRun& run : part.runs) is_lost[run.file] = true;
  }
  return is_lost;
}

void require_carried_inputs(const TableDescription& before, const Manifest& plan,
                            const std::string& folder) {
  for (const StoredModel& model : plan.table.models) {
    if (before.find_model(model) || find_model_inputs(plan.table.carried_fields(), model.columns))
      continue;
    throw UsageError(
        "{}it cannot be added to {}, which keeps rows whose files have gone but not their column "
        "\"{}\"; restore the files, or give --missing-files drop",
        model_prefix(model.name), folder, fmt::join(model.columns, "\" or \""));
  }
}

/// For a Delta table in which parts that are to be replaced have been compacted.
void plan_rebuild(const OutputState& state, const Manifest& base, Manifest& plan,
                  const Notify& notify) {
  const DeltaSnapshot& snapshot = state.snapshot.value();
  require_same_rows(snapshot, base.rows(), state.folder);
  for (const DeltaFile& file : snapshot.files) {
    if (!state.lost_parts.empty() && !parse_part_name(file_name_of(file.path)) &&
        !is_url(file.path))
      plan.work.value().donors.push_back(file.path);
  }
  notify(fmt::format(
      "another program has rewritten files of {} that hold rows to replace, so the next version "
      "has only stoker's own parts again",
      state.folder));
}

}  // namespace

FilePlan plan_files(const OutputState& state, const Manifest& base,
                    const FileComparison& comparison, const std::vector<SourceFile>& versions,
                    bool reads_all) {
  std::vector<bool> is_replaced;
  for (const FileComparison::Stored& file : comparison.stored) {
    // An image is tried again from its part, as the images of the file's other rows may have gone.
    const bool retries = state.altered_parts.empty() ? file.has_raised : file.has_retry;
    is_replaced.push_back(file.found ? reads_all || file.is_changed || retries : file.is_dropped);
  }
  const std::vector<bool> is_lost = files_of_lost_parts(state, base, is_replaced);

  FilePlan plan{.manifest = {.base_rows = base.rows()},
                .renumbered = std::vector(base.files.size(), kDroppedFile),
                .retries_kept = std::vector<bool>(base.files.size())};
  std::vector<SourceFile>& files = plan.manifest.files;
  Work& work = plan.manifest.work.emplace();
  for (size_t number = 0; number < base.files.size(); ++number) {
    const FileComparison::Stored& stored = comparison.stored[number];
    const SourceFile& before = base.files[number];
    work.drops_files |= stored.is_dropped && comparison.drops_by_flag;
    plan.changes_files |= stored.is_dropped || stored.found.has_value() == before.is_kept;
    if (is_replaced[number] || (stored.found && is_lost[number])) continue;

    plan.renumbered[number] = static_cast<int>(files.size());
    SourceFile& file = files.emplace_back(stored.found ? versions[*stored.found] : before);
    file.sample = before.sample;
    file.is_kept = !stored.found;
    file.retries = before.retries + (stored.has_raised ? 1 : 0);
    plan.retries_kept[number] = stored.has_retry;
    if (is_lost[number]) file.modified_ns = -1;  // Should it come back, it is read again.
  }
  for (size_t found = 0; found < versions.size(); ++found) {
    const std::optional<int> number = comparison.numbers[found];
    if (number && plan.renumbered[*number] != kDroppedFile) continue;
    plan.to_read.push_back(found);
    work.files.push_back(static_cast<int>(files.size()));
    SourceFile& file = files.emplace_back(versions[found]);
    if (number && !comparison.stored[*number].is_changed)
      file.retries = base.files[*number].retries + 1;
  }
  return plan;
}

void plan_parts(const OutputState& state, const Manifest& base, FilePlan& plan,
                const Notify& notify) {
  Manifest& manifest = plan.manifest;
  Work& work = manifest.work.value();
  const bool keeps_parts = can_keep_parts(base.table, manifest.table, state.format);
  const auto can_retry = [&](const Retry& retry) {
    return retry.model < base.table.models.size() &&
           (!retry.image.empty() || find_model_inputs(manifest.table.carried_fields(),
                                                      base.table.models[retry.model].columns));
  };
  bool rebuilds = false;
  std::string needed_part;  // Its rows are to stay, and only another program's files have them.
  for (StoredPart part : base.parts) {
    const bool is_lost = state.lost_parts.contains(part.path);
    const bool is_altered = state.altered_parts.contains(part.path);
    bool retries = false;
    int64_t live_rows = 0;
    for (FileRun& run : part.runs) {
      if (run.file == kDroppedFile) continue;
      retries |=
          plan.retries_kept[run.file] && !is_lost && std::ranges::any_of(part.retries, can_retry);
      run.file = plan.renumbered[run.file];
      if (run.file != kDroppedFile) live_rows += run.rows;
    }
    if (is_lost && is_altered && live_rows > 0) needed_part = part.path;
    if (keeps_parts && !retries && live_rows == part.rows && (!is_lost || is_altered)) {
      manifest.parts.push_back(std::move(part));
      continue;
    }
    manifest.replaced.push_back(part.path);
    rebuilds |= is_altered;
    if (is_lost && !is_altered) {
      notify(fmt::format("{} is missing or damaged; {}", state.path_of(part.path),
                         live_rows == 0
                             ? "its rows will be written again"
                             : fmt::format("the output goes on without {} whose input has gone",
                                           count_of(live_rows, "row"))));
    }
    if (is_lost) continue;
    if (live_rows < part.rows && !work.files.empty()) work.donors.push_back(part.path);
    if (live_rows > 0) work.carried.push_back(std::move(part));
  }

  if (!work.carried.empty()) require_carried_inputs(base.table, manifest, state.folder);
  if (!rebuilds) return;
  if (!needed_part.empty()) {
    throw OutputError(
        "rows of {} are to be replaced, but it has been compacted and vacuumed, and {} had rows "
        "that cannot be made again; start again with --overwrite, or choose another --output",
        state.folder, needed_part);
  }
  plan_rebuild(state, base, manifest, notify);
}

}  // namespace stoker
