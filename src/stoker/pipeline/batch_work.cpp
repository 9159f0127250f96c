#include "stoker/pipeline/batch_work.h"

#include <algorithm>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/strings.h"
#include "stoker/task/agreement.h"

namespace stoker {
namespace {

int64_t bytes_of(const InputRows& rows) {
  const arrow::ArrayDataVector& carried = rows.carried->column_data();
  int64_t bytes = 0;
  for (const auto& column : carried) bytes += referenced_bytes(*column);
  for (const auto& input : rows.inputs.front().columns) {
    if (std::ranges::count(carried, input->data()) == 0) bytes += referenced_bytes(*input->data());
  }
  for (const RowError& error : rows.errors) bytes += std::ssize(error.reason);
  for (const RowError& error : rows.inputs.front().errors) bytes += std::ssize(error.reason);
  return bytes;
}

/// One error for each failed row, in row order. The earliest stage's reason wins.
std::vector<RowError> merge_errors(std::initializer_list<const std::vector<RowError>*> stages) {
  std::vector<RowError> merged;
  for (const std::vector<RowError>* errors : stages) {
    // A reason may quote the very bytes that were not valid text.
    for (const RowError& error : *errors) merged.push_back({error.row, printable(error.reason)});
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
RowResults own_results(Batch& batch, const Task& task, AgreementCheck* agreement) {
  const PreparedRows& prepared = batch.prepared;
  const ModelOutputs outputs = std::exchange(batch.outputs, ModelOutputs());
  FinishedRows finished = task.finish(prepared, outputs);
  if (agreement != nullptr) agreement->sample(task, prepared, outputs, finished);
  std::vector<RowError> errors = merge_errors({&prepared.errors, &finished.errors});
  std::vector<int64_t> nulls = null_rows(prepared, errors);
  return {std::move(finished.columns), std::move(errors), std::move(nulls),
          prepared.truncated_rows};
}

std::shared_ptr<arrow::Array> error_column(const std::vector<RowError>& errors, int64_t rows) {
  constexpr std::string_view kSubject = "inference_error";
  arrow::StringBuilder column;
  for (const RowError& error : errors) {
    check(column.AppendNulls(error.row - column.length()), kSubject);
    check(column.Append(error.reason), kSubject);
  }
  check(column.AppendNulls(rows - column.length()), kSubject);
  return unwrap(column.Finish(), kSubject);
}

RowSink& sink_of(StreamState& stream, Streams& streams) {
  if (!stream.sink) stream.sink = streams.open_sink(stream.index);
  return *stream.sink;
}

}  // namespace

PreparedRows PreparerPool::prepare(const arrow::ArrayVector& inputs) {
  std::unique_ptr<Preparer> preparer;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    preparer = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!preparer) preparer = task_.make_preparer();
  PreparedRows rows = preparer->prepare(inputs);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(preparer));
  return rows;
}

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

void prepare_batch(Batch& batch, PreparerPool& preparers, ReuseCache* cache,
                   const BackendInfo& backend) {
  arrow::ArrayVector inputs = std::exchange(batch.input.inputs.front().columns, {});
  if (cache != nullptr) inputs = batch.reuse.emplace(cache->plan(inputs)).new_rows(inputs);
  if (batch.reused_rows() < batch.rows) batch.prepared = preparers.prepare(inputs);
  batch.input_bytes = bytes_of(batch.input);
  batch.unrun_sequences = batch.prepared.sequence_count();
  batch.outputs = ModelOutputs(backend.floats, batch.prepared.sequences);
}

void finish_batch(Batch& batch, const Task& task, ReuseCache* cache, const RunOptions& options) {
  RowResults results;
  if (batch.reused_rows() < batch.rows) {
    results = own_results(batch, task, options.agreement);
    if (batch.reuse) cache->keep(*batch.reuse, results);
  }
  if (batch.reuse && batch.reused_rows() > 0) results = batch.reuse->assemble();

  batch.errors =
      merge_errors({&batch.input.inputs.front().errors, &batch.input.errors, &results.errors});
  batch.truncated_rows = std::ssize(results.truncated_rows);
  // A row that could not be read reaches the task as a null.
  batch.null_rows = std::ranges::count_if(results.null_rows, [&](int64_t row) {
    return !std::ranges::binary_search(batch.errors, row, {}, &RowError::row);
  });

  arrow::ArrayVector columns = batch.input.carried->columns();
  batch.input.carried.reset();
  columns.insert(columns.end(), results.columns.begin(), results.columns.end());
  columns.push_back(error_column(batch.errors, batch.rows));
  batch.output = arrow::RecordBatch::Make(options.output_schema, batch.rows, std::move(columns));
  check(batch.output->Validate(), "the rows do not match the output's columns");
}

void write_batch(Batch& batch, Streams& streams) {
  sink_of(*batch.stream, streams).write(batch.output);
  batch.output.reset();
  batch.prepared = {};
  batch.reuse.reset();
}

void close_sink(StreamState& stream, Streams& streams) {
  sink_of(stream, streams).close();
  stream.sink.reset();
}

}  // namespace stoker
