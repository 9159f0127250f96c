#include "stoker/pipeline/row_cost.h"

#include <algorithm>

#include <arrow/record_batch.h>

#include "stoker/base/row_bytes.h"

namespace stoker {

RowCost::RowCost(const Task& task, const BackendInfo& backend)
    : backend_(backend),
      passes_per_row_(std::max(task.passes_per_row(), 1)),
      least_row_bytes_(task.prepared_row_bytes()),
      result_bytes_(backend.floats.value_or(FloatLayout()).width * int64_t{sizeof(float)}) {}

int64_t RowCost::add(const BranchRows& rows) {
  const PreparedRows& prepared = rows.prepared;
  const int64_t sequences = prepared.sequence_count();
  int64_t bytes =
      4 * std::ssize(prepared.text_tokens) + int64_t{sizeof(TextSpan)} * std::ssize(prepared.spans);
  if (const auto* tokens = std::get_if<TokenBatch>(&prepared.sequences)) {
    bytes += 4 * (tokens->tokens() + std::ssize(tokens->types) + 2 * std::ssize(tokens->scored)) +
             std::ssize(tokens->pixels);
    if (backend_.floats && backend_.floats->per_token)
      bytes += (tokens->tokens() - sequences) * result_bytes_;
  } else {
    for (const auto& column : std::get<ColumnBatch>(prepared.sequences)->column_data())
      bytes += referenced_bytes(*column);
  }
  rows_ += prepared.rows();
  sequences_ += sequences;
  tokens_ += rows.computed.total();
  bytes_ += bytes;
  return 4 * rows.batch->rows + bytes + sequences * (4 + result_bytes_) +
         rows.reused_rows() * bytes_per_row();
}

double RowCost::rows_per_model_batch() const {
  constexpr double kFirstRows = 32;
  if (sequences_ == 0) return kFirstRows / passes_per_row_;
  return rows_ / std::max(static_cast<double>(tokens_) / backend_.batch_tokens,
                          static_cast<double>(sequences_) / backend_.batch_size);
}

/// A row counts for a sequence in each pass, because a run of nulls says nothing of the rows after
/// it.
int64_t RowCost::bytes_per_row() const {
  const int64_t rows = std::max<int64_t>(rows_, 1);
  const int64_t sequences = std::max(sequences_, rows * passes_per_row_);
  return 4 + std::max((bytes_ + sequences * (4 + result_bytes_)) / rows, least_row_bytes_);
}

}  // namespace stoker
