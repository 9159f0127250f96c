#pragma once

#include <cstdint>

#include "stoker/backend/backend.h"
#include "stoker/pipeline/batch.h"

namespace stoker {

/// What a row costs in one branch, as the rows so far show it.
class RowCost {
 public:
  RowCost(const Task& task, const BackendInfo& backend);

  /// Learns from rows that have been prepared, and returns the bytes that they will come to hold.
  int64_t add(const BranchRows& rows);

  /// Tells the size of one sequence's result, where the back end could not beforehand.
  void expect_results_of(int64_t bytes) { result_bytes_ = bytes; }

  int passes_per_row() const { return passes_per_row_; }

  /// About as many as fill a model batch; before any has had a sequence, a few to learn from.
  double rows_per_model_batch() const;

  /// The tokens, offsets and results that a row is expected to add to its own bytes.
  int64_t bytes_per_row() const;

 private:
  const BackendInfo& backend_;
  const int passes_per_row_;
  const int64_t least_row_bytes_;
  int64_t result_bytes_;  ///< Of one sequence, or one token if the results are `per_token`.

  int64_t rows_ = 0;
  int64_t sequences_ = 0;
  int64_t tokens_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace stoker
