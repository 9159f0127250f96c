#pragma once

// What goes into a model, and what comes out.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/backend/token_batch.h"

namespace stoker {

using ColumnBatch = std::shared_ptr<arrow::RecordBatch>;

/// A sequence is the unit that a model gives one result for: a run of tokens, or a row of columns.
using ModelBatch = std::variant<TokenBatch, ColumnBatch>;

int sequence_count(const ModelBatch& batch);

/// 0 for columns.
int token_count(const ModelBatch& batch);

/// The results of stoker's own back ends: a row of floats for each sequence, or for each token.
struct FloatLayout {
  int width = 0;
  bool per_token = false;
};

/// One sequence's result from a user's own model: a row of `columns`, or else why it has none.
struct SequenceResult {
  std::shared_ptr<arrow::RecordBatch> columns;
  int64_t row = 0;
  std::string error = {};
};

struct SequenceResults {
  std::span<SequenceResult> results;

  /// Whether a failure of the model is traced to the sequences that cause it, and not thrown.
  bool blames_rows = false;
};

/// Where a lane puts a batch's results.
using ResultSpan = std::variant<std::span<float>, SequenceResults>;

/// The results of a batch's sequences: floats if the back end has a FloatLayout, and else a
/// SequenceResult for each.
class ModelOutputs {
 public:
  explicit ModelOutputs(std::shared_ptr<arrow::Buffer> floats = {}) : values_(std::move(floats)) {}

  /// Room for the results of `batch`, in `spare` if they are floats and it is large enough.
  ModelOutputs(const std::optional<FloatLayout>& layout, const ModelBatch& batch,
               std::shared_ptr<arrow::Buffer> spare = {});

  const std::shared_ptr<arrow::Buffer>& floats() const { return std::get<0>(values_); }
  const std::vector<SequenceResult>& results() const { return std::get<1>(values_); }

  /// The place of `count` sequences from `first` on. `batch` is the one that it has room for.
  ResultSpan span(const ModelBatch& batch, int first, int count, bool blames_rows = false);

  /// About the memory of one sequence's result, or of one token's; 0 until there is a result.
  int64_t result_bytes() const;

 private:
  FloatLayout layout_;
  std::variant<std::shared_ptr<arrow::Buffer>, std::vector<SequenceResult>> values_;
};

/// The two are of one kind and size.
void move_results(const ResultSpan& from, const ResultSpan& to);

}  // namespace stoker
