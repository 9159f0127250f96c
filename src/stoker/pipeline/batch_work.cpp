#include "stoker/pipeline/batch_work.h"

#include <algorithm>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>

#include "stoker/base/error.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/strings.h"
#include "stoker/pipeline/stored_rows.h"
#include "stoker/task/agreement.h"

namespace stoker {
namespace {

int64_t bytes_of(const InputRows& rows) {
  arrow::ArrayDataVector columns = rows.carried->column_data();
  int64_t bytes = 0;
  for (const RowError& error : rows.errors) bytes += std::ssize(error.reason);
  for (const RequestedColumns& input : rows.inputs) {
    for (const auto& column : input.columns) {
      if (std::ranges::count(columns, column->data()) == 0) columns.push_back(column->data());
    }
    for (const auto& column : input.stored.columns) columns.push_back(column->data());
    for (const RowError& error : input.errors) bytes += std::ssize(error.reason);
  }
  for (const auto& column : columns) bytes += referenced_bytes(*column);
  return bytes;
}

/// One error for each failed row, in row order. The earliest stage's reason wins.
std::vector<RowError> merge_errors(std::initializer_list<const std::vector<RowError>*> stages) {
  std::vector<RowError> merged;
  for (const std::vector<RowError>* errors : stages) {
    // A reason may quote the very bytes that were not valid text.
    for (const RowError& error : *errors)
      merged.push_back({error.row, printable(error.reason), error.may_pass});
  }
  std::ranges::stable_sort(merged, {}, &RowError::row);
  merged.erase(std::ranges::unique(merged, {}, &RowError::row).begin(), merged.end());
  return merged;
}

/// A row without a sequence has either failed, or is null.
std::vector<int64_t> null_rows(const PreparedRows& prepared, const std::vector<RowError>& errors) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < prepared.rows(); ++row) {
    if (prepared.has_sequences(row)) continue;
    if (!std::ranges::binary_search(errors, row, {}, &RowError::row)) rows.push_back(row);
  }
  return rows;
}

/// Of the rows that the batch has computed itself.
RowResults own_results(BranchRows& rows, const Task& task, AgreementCheck* agreement) {
  const PreparedRows& prepared = rows.prepared;
  const ModelOutputs outputs = std::exchange(rows.outputs, ModelOutputs());
  FinishedRows finished = task.finish(prepared, outputs);
  if (agreement != nullptr) agreement->sample(task, prepared, outputs, finished);
  std::vector<RowError> errors = merge_errors({&prepared.errors, &finished.errors});
  std::vector<int64_t> nulls = null_rows(prepared, errors);
  return {std::move(finished.columns), std::move(errors), std::move(nulls),
          prepared.truncated_rows};
}

RowSink& sink_of(StreamState& stream, Streams& streams) {
  if (!stream.sink) stream.sink = streams.open_sink(stream.index);
  return *stream.sink;
}

}  // namespace

void read_batch(Batch& batch, Streams& streams, int64_t max_rows, int64_t max_bytes) {
  StreamState& stream = *batch.stream;
  if (!stream.source) stream.source = streams.open_source(stream.index);
  while (std::optional<InputRows> rows = stream.source->next(max_rows, max_bytes)) {
    batch.rows = rows->inputs.front().columns.front()->length();
    if (batch.rows == 0) continue;
    batch.input_bytes = bytes_of(*rows);
    batch.input = std::move(*rows);
    return;
  }
  stream.source.reset();
}

void prepare_batch(Batch& batch, std::span<const BranchState> branches, Preparers& preparers) {
  for (BranchRows& rows : batch.branches) {
    const BranchState& branch = branches[rows.branch];
    arrow::ArrayVector inputs = std::exchange(batch.input.inputs[rows.branch].columns, {});
    const StoredResults& stored = batch.input.inputs[rows.branch].stored;
    rows.stored_rows = std::ssize(stored.rows);
    const bool has_others = rows.stored_rows < batch.rows;
    if (has_others && rows.stored_rows > 0) inputs = without_stored_rows(inputs, stored);
    if (has_others && branch.cache)
      inputs = rows.reuse.emplace(branch.cache->plan(inputs)).new_rows(inputs);
    if (rows.reused_rows() < batch.rows) {
      rows.prepared = naming_model(
          branch.name, [&] { return preparers.by_branch[rows.branch]->prepare(inputs); });
      rows.computed = {rows.prepared.sequences, branch.backend.shares_prefixes};
    }
    rows.unrun_sequences = rows.prepared.sequence_count();
    rows.outputs = ModelOutputs(branch.backend.floats, rows.prepared.sequences);
  }
  batch.input_bytes = bytes_of(batch.input);
}

void finish_rows(BranchRows& rows, const BranchState& branch) {
  Batch& batch = *rows.batch;
  RowResults& results = rows.results;
  if (rows.reused_rows() < batch.rows) {
    results = naming_model(branch.name,
                           [&] { return own_results(rows, *branch.task, branch.agreement.get()); });
    if (rows.reuse) branch.cache->keep(*rows.reuse, results);
  }
  if (rows.reuse && rows.reuse->reused_rows() > 0) results = rows.reuse->assemble();
  if (rows.stored_rows > 0)
    add_stored_rows(std::exchange(batch.input.inputs[rows.branch].stored, {}), batch.rows, results);

  results.errors =
      merge_errors({&batch.input.inputs[rows.branch].errors, &batch.input.errors, &results.errors});
  // A row that could not be read reaches the task as a null.
  std::erase_if(results.null_rows, [&](int64_t row) {
    return std::ranges::binary_search(results.errors, row, {}, &RowError::row);
  });
  rows.counts = {.null_rows = std::ssize(results.null_rows),
                 .failed_rows = std::ssize(results.errors),
                 .truncated_rows = std::ssize(results.truncated_rows),
                 .reused_rows = rows.reused_rows(),
                 .tokens = rows.computed.total()};
}

void write_batch(Batch& batch, Streams& streams) {
  RowSink& sink = sink_of(*batch.stream, streams);
  for (const BranchRows& rows : batch.branches)
    sink.note_failures(rows.branch, rows.results.errors);
  sink.write(batch.output);
  batch.output.reset();
  batch.branches.clear();
}

void close_sink(StreamState& stream, Streams& streams) {
  sink_of(stream, streams).close();
  stream.sink.reset();
}

}  // namespace stoker
