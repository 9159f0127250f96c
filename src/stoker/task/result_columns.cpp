#include "stoker/task/result_columns.h"

#include <algorithm>
#include <limits>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/util/bit_util.h>

#include "stoker/base/error.h"
#include "stoker/base/finite.h"

namespace stoker {
namespace {

std::shared_ptr<arrow::Buffer> concatenate(std::span<const std::string_view> values) {
  std::string bytes;
  for (const std::string_view value : values) bytes += value;
  return arrow::Buffer::FromString(std::move(bytes));
}

}  // namespace

int32_t checked_offset(int64_t count) {
  if (count > std::numeric_limits<int32_t>::max()) {
    throw Error(
        "one batch of rows needs over 2^31 values in a column; lower "
        "--max-records-per-batch");
  }
  return static_cast<int32_t>(count);
}

RowOutputs::RowOutputs(const PreparedRows& rows, std::shared_ptr<arrow::Buffer> outputs, int width)
    : rows_(rows.rows()), width_(width), outputs_(std::move(outputs)) {
  std::vector<uint8_t> validity(arrow::bit_util::BytesForBits(rows_));
  results_.reserve(rows_);
  for (int64_t row = 0, index = 0; row < rows_; ++row) {
    if (!rows.has_sequences(row)) continue;
    const std::span<const float> result(outputs_->data_as<float>() + index++ * width, width);
    if (all_finite(result)) {
      arrow::bit_util::SetBit(validity.data(), row);
      results_.push_back(result);
    } else {
      errors_.push_back({row, kNotFinite});
    }
  }
  validity_ = arrow::Buffer::FromVector(std::move(validity));
}

bool RowOutputs::has_result(int64_t row) const {
  return arrow::bit_util::GetBit(validity_->data(), row);
}

template <class SizeOf>
std::shared_ptr<arrow::Buffer> RowOutputs::offsets(SizeOf size_of) const {
  std::vector<int32_t> offsets(rows_ + 1);
  for (int64_t row = 0, result = 0; row < rows_; ++row) {
    const int64_t size = has_result(row) ? size_of(result++) : 0;
    offsets[row + 1] = checked_offset(offsets[row] + size);
  }
  return arrow::Buffer::FromVector(std::move(offsets));
}

std::shared_ptr<arrow::Array> RowOutputs::column(std::shared_ptr<arrow::DataType> type,
                                                 arrow::BufferVector buffers,
                                                 arrow::ArrayDataVector children) const {
  const int64_t nulls = rows_ - std::ssize(results_);
  buffers.insert(buffers.begin(), nulls > 0 ? validity_ : nullptr);
  return arrow::MakeArray(arrow::ArrayData::Make(std::move(type), rows_, std::move(buffers),
                                                 std::move(children), nulls));
}

std::shared_ptr<arrow::Array> RowOutputs::output_lists(int kept) const {
  const int64_t count = std::ssize(results_) * kept;
  if (kept == width_ && errors_.empty() && count > 0) {
    return lists(std::make_shared<arrow::FloatArray>(count, outputs_), kept);
  }
  // A failed row's outputs cannot stay behind its null: the Parquet writer refuses such a list.
  std::vector<float> values;
  values.reserve(count);
  for (const std::span<const float> result : results_) {
    values.insert(values.end(), result.begin(), result.begin() + kept);
  }
  return lists(float_items(std::move(values)), kept);
}

std::shared_ptr<arrow::Array> RowOutputs::floats(std::span<const float> values) const {
  std::vector<float> by_row(rows_);
  for (int64_t row = 0, result = 0; row < rows_; ++row) {
    if (has_result(row)) by_row[row] = values[result++];
  }
  return column(arrow::float32(), {arrow::Buffer::FromVector(std::move(by_row))});
}

std::shared_ptr<arrow::Array> RowOutputs::strings(std::span<const std::string_view> values) const {
  return column(arrow::utf8(), {offsets([&](int64_t result) { return std::ssize(values[result]); }),
                                concatenate(values)});
}

std::shared_ptr<arrow::Array> RowOutputs::values() const {
  if (width_ > 1) return output_lists(width_);
  std::vector<float> scalars(results_.size());
  std::ranges::transform(results_, scalars.begin(), [](const auto& result) { return result[0]; });
  return floats(scalars);
}

std::shared_ptr<arrow::DataType> RowOutputs::values_type(int width) {
  return width > 1 ? arrow::list(arrow::float32()) : arrow::float32();
}

std::shared_ptr<arrow::Array> RowOutputs::lists(const std::shared_ptr<arrow::Array>& items,
                                                int size) const {
  return column(arrow::list(items->type()), {offsets([size](int64_t) { return size; })},
                {items->data()});
}

std::shared_ptr<arrow::Array> float_items(std::vector<float> values) {
  const int64_t count = std::ssize(values);
  return std::make_shared<arrow::FloatArray>(count, arrow::Buffer::FromVector(std::move(values)));
}

std::shared_ptr<arrow::Array> string_items(std::span<const std::string_view> values) {
  std::vector<int32_t> offsets = {0};
  for (const std::string_view value : values) {
    offsets.push_back(checked_offset(offsets.back() + std::ssize(value)));
  }
  return std::make_shared<arrow::StringArray>(
      std::ssize(values), arrow::Buffer::FromVector(std::move(offsets)), concatenate(values));
}

}  // namespace stoker
