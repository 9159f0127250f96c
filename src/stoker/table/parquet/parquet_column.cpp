#include "stoker/table/parquet/parquet_column.h"

#include <algorithm>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/chunked_array.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/parquet/buffer_pool.h"

namespace stoker {
namespace {

/// Bounds what a page that refers to a dictionary of short entries can decode to in one step.
constexpr int64_t kMaxStepRows = 256;

}  // namespace

ParquetColumn::ParquetColumn(std::unique_ptr<parquet::arrow::ColumnReader> reader,
                             const parquet::arrow::SchemaField& field,
                             const std::vector<LeafPages>& leaves, std::string_view subject)
    : reader_(std::move(reader)), subject_(subject) {
  find_varying_leaves(field, leaves);
}

void ParquetColumn::find_varying_leaves(const parquet::arrow::SchemaField& field,
                                        const std::vector<LeafPages>& leaves) {
  for (const parquet::arrow::SchemaField& child : field.children) {
    find_varying_leaves(child, leaves);
  }
  if (!field.is_leaf()) return;
  if (field.level_info.rep_level > 0 || !arrow::is_primitive(field.field->type()->id())) {
    varying_.push_back(&leaves.at(field.column_index));
  }
}

int64_t ParquetColumn::load(int64_t rows, int64_t max_bytes) {
  while (held_rows_ < rows && held_bytes_ < max_bytes) {
    int64_t step = std::min(rows - held_rows_, (max_bytes - held_bytes_) / row_bytes_ + 1);
    // Nothing is known of the rows of the next page, so a step enters it by one row only.
    for (const LeafPages* leaf : varying_) {
      step = std::clamp<int64_t>(leaf->loaded_rows - decoded_rows_ + 1, 1,
                                 std::min(step, kMaxStepRows));
    }
    std::shared_ptr<arrow::ChunkedArray> values;
    check<InputError>(reader_->NextBatch(step, &values), subject_);
    if (!values || values->length() != step) {
      throw InputError("{}: a column has fewer rows than its footer says", subject_);
    }
    const int64_t bytes_before = held_bytes_;
    for (const std::shared_ptr<arrow::Array>& chunk : values->chunks()) {
      if (chunk->length() == 0) continue;
      held_.push_back({chunk, arrow::util::TotalBufferSize(*chunk)});
      held_bytes_ += held_.back().bytes;
    }
    row_bytes_ = std::max<int64_t>((held_bytes_ - bytes_before) / step, 1);
    held_rows_ += step;
    decoded_rows_ += step;
  }
  return std::min(rows, held_rows_);
}

int64_t ParquetColumn::bytes_of(int64_t rows) const {
  return rows == held_rows_ ? held_bytes_ : held_bytes_ / held_rows_ * rows;
}

std::shared_ptr<arrow::Array> ParquetColumn::take(int64_t rows) {
  held_rows_ -= rows;
  arrow::ArrayVector pieces;
  auto step = held_.begin();
  for (; rows > 0 && step->values->length() <= rows; ++step) {
    rows -= step->values->length();
    held_bytes_ -= step->bytes;
    pieces.push_back(std::move(step->values));
  }
  if (rows > 0) {
    const int64_t bytes = step->bytes * rows / step->values->length();
    held_bytes_ -= bytes;
    pieces.push_back(step->values->Slice(0, rows));
    *step = {step->values->Slice(rows), step->bytes - bytes};
  }
  held_.erase(held_.begin(), step);
  if (pieces.size() == 1) return pieces.front();
  return unwrap<InputError>(arrow::Concatenate(pieces, buffer_pool()), subject_);
}

}  // namespace stoker
