#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/backend/model_batch.h"
#include "stoker/base/row_stream.h"
#include "stoker/text/shared_encoders.h"
#include "stoker/text/tokenizer.h"

namespace stoker {

/// A batch of rows, as the sequences that the model must run for them.
struct PreparedRows {
  ModelBatch sequences;

  /// Row r has sequences first_sequence[r] up to first_sequence[r + 1]. A null or failed row has
  /// none.
  std::vector<int32_t> first_sequence = {0};

  /// By sequence, as far as the last that is a window of a longer text: how many of a window's
  /// tokens are that text's own.
  std::vector<int32_t> text_tokens;

  /// For a task whose results point into the text: the column, and the place of every token in it.
  std::shared_ptr<arrow::Array> texts;
  std::vector<TextSpan> spans;

  std::vector<RowError> errors;  ///< In row order.
  std::vector<int64_t> truncated_rows;

  /// Unless the sequences are columns.
  TokenBatch& tokens() { return std::get<TokenBatch>(sequences); }
  const TokenBatch& tokens() const { return std::get<TokenBatch>(sequences); }

  int64_t rows() const { return static_cast<int64_t>(first_sequence.size()) - 1; }
  int sequence_count() const { return first_sequence.back(); }
  bool has_sequences(int64_t row) const { return first_sequence[row] < first_sequence[row + 1]; }

  /// Of all of a row's sequences. It is 0 for columns.
  int tokens_of(int64_t row) const {
    return tokens_between(first_sequence[row], first_sequence[row + 1]);
  }
  int tokens_between(int first, int end) const {
    const auto* batch = std::get_if<TokenBatch>(&sequences);
    return batch ? batch->offsets[end] - batch->offsets[first] : 0;
  }
};

/// Turns rows into sequences, on one thread.
class Preparer {
 public:
  virtual ~Preparer() = default;

  /// `inputs` are the task's input columns, of equal length: for a task on text, one column (two
  /// for rerank) in any of Arrow's layouts. A text that is not valid UTF-8 becomes an error row.
  virtual PreparedRows prepare(const arrow::ArrayVector& inputs) = 0;
};

/// The result columns of a batch of rows.
struct FinishedRows {
  arrow::ArrayVector columns;    ///< As `Task::result_fields`; null where a row has no result.
  std::vector<RowError> errors;  ///< In row order: rows that the model gave no usable result for.
};

/// What a model is used for: rows to sequences, and the model's outputs to columns. Immutable.
class Task {
 public:
  virtual ~Task() = default;

  /// The columns that the task adds, without `--prefix` and without `inference_error`.
  virtual arrow::FieldVector result_fields() const = 0;

  /// How many times a row's text goes through the model, which its memory grows with.
  virtual int passes_per_row() const { return 1; }

  /// Which of `result_fields` shows best whether two runs agree.
  virtual int compared_column() const { return 0; }

  /// The least that a row is expected to add in being prepared.
  virtual int64_t prepared_row_bytes() const { return 0; }

  /// The preparer must outlive neither the task nor `encoders`.
  virtual std::unique_ptr<Preparer> make_preparer(SharedEncoders& encoders) const = 0;

  /// The columns may share the memory of `outputs`.
  virtual FinishedRows finish(const PreparedRows& rows, const ModelOutputs& outputs) const = 0;
};

}  // namespace stoker
