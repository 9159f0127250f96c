#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/row_stream.h"
#include "stoker/pipeline/reuse.h"

namespace stoker {

struct StreamState;

/// The rows of one read, on their way to the sink. The stages fill its members in turn.
struct Batch {
  StreamState* stream = nullptr;
  int64_t reserved_bytes = 0;

  InputRows input;
  int64_t rows = 0;
  int64_t input_bytes = 0;

  std::optional<ReusePlan> reuse;
  PreparedRows prepared;  ///< Of the rows that are not reused.
  ModelOutputs outputs;
  int unrun_sequences = 0;

  std::shared_ptr<arrow::RecordBatch> output;
  std::vector<RowError> errors;  ///< Of every stage; in row order, one for a row at most.
  int64_t null_rows = 0;
  int64_t truncated_rows = 0;
  bool finished = false;

  int64_t reused_rows() const { return reuse ? reuse->reused_rows() : 0; }
};

/// Consecutive sequences of one read batch.
struct Slice {
  Batch* batch = nullptr;
  int first = 0;
  int count = 0;
};

/// A stream that has been begun and is not yet closed. The source and the sink belong to the step
/// that is reading or writing; the rest is guarded by the scheduler's mutex.
struct StreamState {
  size_t index = 0;

  std::unique_ptr<RowSource> source;
  bool reading = false;
  bool exhausted = false;

  std::deque<std::unique_ptr<Batch>> batches;  ///< Read and not yet written, in row order.
  int backlog = 0;                             ///< How many of them are finished.

  std::unique_ptr<RowSink> sink;
  bool writing = false;
};

}  // namespace stoker
