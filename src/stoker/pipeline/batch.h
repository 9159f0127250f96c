#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "stoker/backend/shared_tokens.h"
#include "stoker/base/row_stream.h"
#include "stoker/pipeline/reuse.h"
#include "stoker/runtime/metrics.h"

namespace stoker {

struct Batch;
struct StreamState;

/// A batch's rows in one branch. The stages fill its members in turn.
struct BranchRows {
  Batch* batch = nullptr;
  size_t branch = 0;

  std::optional<ReusePlan> reuse = {};
  PreparedRows prepared = {};  ///< Of the rows that are not reused.
  ComputedTokens computed = {};
  ModelOutputs outputs{};
  int unrun_sequences = 0;

  RowResults results = {};  ///< Of all the rows, from `finish` until the branches are joined.
  RowCounts counts = {};

  int64_t stored_rows = 0;  ///< That came with their results. `reuse` sees only the others.

  int64_t reused_rows() const { return stored_rows + (reuse ? reuse->reused_rows() : 0); }
};

/// The rows of one read, on their way to the sink.
struct Batch {
  StreamState* stream = nullptr;
  int64_t reserved_bytes = 0;

  InputRows input;
  int64_t rows = 0;
  int64_t input_bytes = 0;

  std::vector<BranchRows> branches;
  std::atomic<size_t> branches_with_results = 0;  ///< The last to get them joins all.
  size_t finished_branches = 0;

  std::shared_ptr<arrow::RecordBatch> output;
  std::vector<RowError> errors;  ///< Of every stage and model; in row order, one for a row at most.
  RowCounts counts;

  bool is_finished() const { return finished_branches == input.inputs.size(); }
};

/// Consecutive sequences of one read batch, in one branch.
struct Slice {
  BranchRows* rows = nullptr;
  int first = 0;
  int count = 0;

  int tokens() const { return rows->computed.between(first, first + count); }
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
