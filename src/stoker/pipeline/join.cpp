#include "stoker/pipeline/join.h"

#include <algorithm>
#include <map>
#include <utility>

#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <strings.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/base/transformed.h"
#include "stoker/pipeline/batch.h"
#include "stoker/task/text_column.h"

namespace stoker {
namespace {

bool has_name(const arrow::Field& field, const std::string& name) {
  return strcasecmp(field.name().c_str(), name.c_str()) == 0;
}

/// The index of an earlier job's error column, or -1.
int find_carried_errors(const arrow::Schema& carried, const std::string& name) {
  for (int index = 0; index < carried.num_fields(); ++index) {
    const arrow::Field& field = *carried.field(index);
    if (has_name(field, name) && holds_text(*field.type())) return index;
  }
  return -1;
}

void append_reason(std::string& reasons, std::string_view reason) {
  reasons.append(reasons.empty() || reason.empty() ? "" : "; ").append(reason);
}

/// A row that could not be read is no one model's failure.
std::vector<RowError> joined_errors(const Batch& batch, std::span<const Branch> branches) {
  std::map<int64_t, std::string> by_row;
  std::map<int64_t, std::string> unread;
  for (const auto& [row, reason, may_pass] : batch.input.errors)
    unread[row] = by_row[row] = printable(reason);
  for (const BranchRows& rows : batch.branches) {
    const std::string& name = branches[rows.branch].name;
    for (const auto& [row, reason, may_pass] : rows.results.errors) {
      if (unread.contains(row) && unread[row] == reason) continue;
      append_reason(by_row[row], model_reason(name, reason));
    }
  }
  return transformed(by_row, [](const auto& entry) { return RowError{entry.first, entry.second}; });
}

/// `earlier` may be null. An empty text in it is no error, since CSV has no other null.
std::shared_ptr<arrow::Array> error_column(const Batch& batch, const arrow::Array* earlier) {
  arrow::StringBuilder column;
  const auto add = [&](int64_t row, const std::string& reasons) {
    check(column.AppendNulls(row - column.length()), kErrorColumn);
    check(column.Append(reasons), kErrorColumn);
  };
  auto error = batch.errors.begin();
  if (earlier) {
    const TextReader read = make_text_reader(*earlier);
    for (int64_t row = 0; row < batch.rows; ++row) {
      std::string reasons(read(row).value_or(""));
      if (!is_utf8(reasons)) reasons = printable(reasons);
      if (error != batch.errors.end() && error->row == row) append_reason(reasons, error++->reason);
      if (!reasons.empty()) add(row, reasons);
    }
  }
  for (; error != batch.errors.end(); ++error) add(error->row, error->reason);
  check(column.AppendNulls(batch.rows - column.length()), kErrorColumn);
  return unwrap(column.Finish(), kErrorColumn);
}

RowCounts joined_counts(const Batch& batch) {
  RowCounts counts{.failed_rows = std::ssize(batch.errors), .reused_rows = batch.rows};
  std::vector<size_t> nulls(batch.rows);
  std::vector<bool> truncated(batch.rows);
  for (const BranchRows& rows : batch.branches) {
    for (const int64_t row : rows.results.null_rows) ++nulls[row];
    for (const int64_t row : rows.results.truncated_rows) truncated[row] = true;
    counts.reused_rows = std::min(counts.reused_rows, rows.counts.reused_rows);
    counts.tokens += rows.counts.tokens;
  }
  counts.null_rows = std::ranges::count(nulls, batch.branches.size());
  counts.truncated_rows = std::count(truncated.begin(), truncated.end(), true);
  return counts;
}

}  // namespace

std::shared_ptr<arrow::Schema> make_output_schema(const arrow::Schema& carried,
                                                  std::span<const Branch> branches,
                                                  const std::string& prefix) {
  const std::string error_name = prefix + std::string(kErrorColumn);
  arrow::FieldVector fields = carried.fields();
  if (const int index = find_carried_errors(carried, error_name); index >= 0)
    fields.erase(fields.begin() + index);

  const auto carried_count = std::ssize(fields);
  const auto add = [&](std::shared_ptr<arrow::Field> added) {
    const auto same = std::ranges::find_if(
        fields, [&](const auto& field) { return has_name(*field, added->name()); });
    if (same == fields.end()) return fields.push_back(std::move(added));
    if (same - fields.begin() >= carried_count) {
      throw UsageError("two results would be named '{}'; rename a model or a result",
                       added->name());
    }
    throw UsageError(
        "the input's column '{}' clashes with a result column; give the results a different "
        "--prefix, or leave it out with --keep",
        (*same)->name());
  };
  for (const Branch& branch : branches) {
    const std::string start = prefix + branch.name + (branch.name.empty() ? "" : "_");
    for (const auto& field : branch.task->result_fields())
      add(field->WithName(start + field->name()));
  }
  add(arrow::field(error_name, arrow::utf8()));
  return arrow::schema(std::move(fields));
}

std::string model_reason(const std::string& name, const std::string& reason) {
  return name.empty() ? reason : fmt::format("{}: {}", name, reason);
}

void join_branches(Batch& batch, const RunOptions& options) {
  batch.errors = joined_errors(batch, options.branches);
  batch.counts = joined_counts(batch);

  const std::shared_ptr<arrow::RecordBatch> carried = std::move(batch.input.carried);
  arrow::ArrayVector columns = carried->columns();
  const int earlier =
      find_carried_errors(*carried->schema(), options.output_schema->fields().back()->name());
  if (earlier >= 0) columns.erase(columns.begin() + earlier);
  for (BranchRows& rows : batch.branches) {
    std::ranges::move(std::exchange(rows.results.columns, {}), std::back_inserter(columns));
  }
  columns.push_back(error_column(batch, earlier >= 0 ? carried->column(earlier).get() : nullptr));
  batch.output = arrow::RecordBatch::Make(options.output_schema, batch.rows, std::move(columns));
  check(batch.output->Validate(), "the rows do not match the output's columns");
}

}  // namespace stoker
