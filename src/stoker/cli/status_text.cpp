#include "stoker/cli/status_text.h"

#include <algorithm>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/base/sizes.h"
#include "stoker/cli/page.h"

namespace stoker::cli {
namespace {

constexpr size_t kMostListedProblems = 10;

std::string output_heading(const OutputStatus& status) {
  const OutputContents& contents = status.contents;
  std::string kind =
      contents.format == FolderFormat::kDelta ? "a Delta table" : "a folder of Parquet parts";
  if (contents.delta_version) kind += fmt::format(" at version {}", *contents.delta_version);
  if (!contents.partition_by.empty()) {
    kind += fmt::format(", partitioned by {}", fmt::join(contents.partition_by, ", "));
  }
  return fmt::format("{} is {}, and is {}.", status.output, kind,
                     contents.complete ? "complete" : "not complete");
}

std::string rows_in_parts(int64_t rows, int64_t parts) {
  return fmt::format("{} in {}", count_of(rows, "row"), count_of(parts, "part"));
}

std::string part_model_text(const PartModel& each) {
  const ModelProvenance& model = each.provenance;
  std::string text = model.name.empty() ? "" : model.name + ": ";
  text += model.model.empty() ? "a model whose files have the hash " + each.hash : model.model;
  if (!model.revision.empty()) text += " at " + model.revision;
  if (!model.task.empty()) text += ", " + model.task;
  if (model.precision == kTrivialPrecision) {
    text += ", --trivial (the results are random)";
  } else if (!model.precision.empty()) {
    text += ", " + model.precision;
  }
  return text + (model.stoker_version.empty() ? ", a stoker that recorded no version"
                                              : ", stoker " + model.stoker_version);
}

void add_parts_summary(const PartsSummary& summary, std::string_view title, Page& page) {
  page.line(fmt::format("{}: {}; {} failed.", title, rows_in_parts(summary.rows, summary.parts),
                        with_commas(summary.failed_rows)));
  for (const PartGroup& group : summary.made_by) {
    page.line();
    page.line(fmt::format("What made {}:", rows_in_parts(group.rows, group.parts)));
    for (const PartModel& model : group.models) page.line("  " + part_model_text(model));
  }
  if (summary.failed_rows > 0) {
    page.line();
    page.line("Why rows failed:");
    const size_t width = with_commas(summary.failed_rows).size() + 2;
    int64_t others = summary.failed_rows;
    for (const FailureCount& count : summary.failures) {
      page.line(fmt::format("{:>{}}  {}", with_commas(count.rows), width, count.reason));
      if (count.example != count.reason) {
        page.line(fmt::format("{:>{}}    as in: {}", "", width, count.example));
      }
      others -= count.rows;
    }
    if (others > 0) page.line(fmt::format("{:>{}}  other reasons", with_commas(others), width));
  }
  const size_t unreadable = summary.unreadable.size();
  if (unreadable == 0) return;
  page.line();
  page.line(fmt::format("Not counted: {} that cannot be read.", count_of(unreadable, "part")));
  const size_t listed = std::min(unreadable, kMostListedProblems);
  for (const UnreadablePart& part : std::span(summary.unreadable).first(listed)) {
    page.line(fmt::format("  {}: {}", part.path, part.reason));
  }
  if (listed < unreadable) page.line("  --json lists the others.");
}

void add_input_changes(const InputChanges& changes, Page& page) {
  const bool drops = changes.drops_missing;
  const bool has_work = changes.added.files + changes.changed.files + changes.retried.files > 0 ||
                        (drops && changes.missing.files + changes.kept.files > 0);
  if (changes.refusal) {
    page.prose("An incremental run would stop: " + *changes.refusal);
  } else {
    page.line(has_work ? "An incremental run would:" : "An incremental run finds nothing new.");
  }
  // A run that stops does none of it, so the files are then only counted.
  const auto row = [&](std::string_view action, const FileCount& count, std::string_view kind) {
    if (count.files == 0) return;
    std::vector<std::string> details;
    if (count.bytes > 0) details.push_back(format_size(count.bytes));
    if (count.stored_rows > 0) details.push_back(count_of(count.stored_rows, "stored row"));
    if (!count.example.empty()) {
      details.push_back((count.files > 1 ? "such as " : "") + count.example);
    }
    page.line(fmt::format("  {}{}{}", changes.refusal || !has_work ? "" : action,
                          count_of(count.files, kind),
                          details.empty() ? "" : fmt::format(" ({})", fmt::join(details, ", "))));
  };
  row("score ", changes.added, "new file");
  row("replace the rows of ", changes.changed, "changed file");
  row("try again the failed rows of ", changes.retried, "partly failed file");
  row(drops ? "drop the rows of " : "keep the rows of ", changes.missing, "missing file");
  row(drops ? "drop the rows of " : "keep the rows of ", changes.kept, "earlier missing file");
  row("skip ", changes.unchanged, "unchanged file");
}

}  // namespace

std::string status_text(const OutputStatus& status) {
  Page page;
  page.line(output_heading(status));
  add_parts_summary(status.done, "Done", page);
  if (!status.contents.pending_parts.empty()) {
    page.line();
    add_parts_summary(status.pending, "Saved by an unfinished run", page);
  }
  if (status.changes) {
    page.line();
    add_input_changes(*status.changes, page);
  }
  if (!status.notes.empty()) page.line();
  const size_t listed = std::min(status.notes.size(), kMostListedProblems);
  for (const std::string& note : std::span(status.notes).first(listed)) page.line("Note: " + note);
  if (listed < status.notes.size()) page.line("--json lists the other notes.");
  return page.text();
}

}  // namespace stoker::cli
