#include "stoker/tuning/profiling/row_sample.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/builder_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/transformed.h"

namespace stoker::tuning {
namespace {

constexpr std::string_view kSampleSubject = "a sample of the input";

/// One row in memory of its own. A dictionary's row gets a dictionary of its one value, with an
/// index that is wide enough for the values of many files together.
std::shared_ptr<arrow::Array> copy_of_row(const arrow::Array& column, int64_t row) {
  if (column.type_id() == arrow::Type::DICTIONARY) {
    const auto& encoded = static_cast<const arrow::DictionaryArray&>(column);
    const auto type = arrow::dictionary(arrow::int32(), encoded.dictionary()->type());
    if (column.IsNull(row)) return unwrap(arrow::MakeArrayOfNull(type, 1), kSampleSubject);
    return std::make_shared<arrow::DictionaryArray>(
        type, unwrap(arrow::MakeArrayFromScalar(arrow::Int32Scalar(0), 1), kSampleSubject),
        copy_of_row(*encoded.dictionary(), encoded.GetValueIndex(row)));
  }
  if (!arrow::is_binary_view_like(column.type_id())) {
    return unwrap(arrow::Concatenate({column.Slice(row, 1)}), kSampleSubject);
  }
  // Concatenating views would keep all that they point into.
  const auto builder = unwrap(arrow::MakeBuilder(column.type()), kSampleSubject);
  check(builder->AppendArraySlice(*column.data(), row, 1), kSampleSubject);
  return unwrap(builder->Finish(), kSampleSubject);
}

}  // namespace

void Reservoir::offer(const arrow::ArrayVector& columns, int64_t row,
                      const std::optional<RowKey>& key, size_t partition) {
  const auto draw = [this] { return std::ldexp(static_cast<double>(random_()), -64); };
  if (draw() > chance_) return;
  SampledRow& kept =
      rows_.emplace_back(SampledRow{.values = {}, .key = key, .partition = partition});
  for (const auto& column : columns) {
    const arrow::ArrayData& copy = *kept.values.emplace_back(copy_of_row(*column, row))->data();
    kept.bytes += referenced_bytes(copy.dictionary ? *copy.dictionary : copy);
  }
  bytes_ += kept.bytes;

  constexpr double kKeptShare = 0.75;
  constexpr size_t kLeastRows = 64;
  if (rows_.size() <= most_rows_ && (bytes_ <= most_bytes_ || rows_.size() <= kLeastRows)) return;
  chance_ *= kKeptShare;
  std::erase_if(rows_, [&](const SampledRow&) { return draw() > kKeptShare; });
  bytes_ = 0;
  for (const SampledRow& left : rows_) bytes_ += left.bytes;
}

std::vector<const SampledRow*> pick_evenly(std::span<const SampledRow> rows, size_t count,
                                           double offset, bool distinct) {
  if (rows.empty() || count == 0) return {};
  double total = 0;
  for (const SampledRow& row : rows) total += row.weight;

  std::vector<std::pair<double, const SampledRow*>> picks;
  size_t due = 0;
  size_t unused = 0;
  double passed = rows.front().weight;
  for (size_t pick = 0; pick < count; ++pick) {
    const auto start = static_cast<double>(pick);
    const double at = (start + offset) * total / static_cast<double>(count);
    while (passed <= at && due + 1 < rows.size()) passed += rows[++due].weight;
    const size_t index = distinct ? std::clamp(due, unused, rows.size() - (count - pick)) : due;
    unused = index + 1;
    picks.emplace_back(std::fmod((start + 1) * std::numbers::phi, 1), &rows[index]);
  }
  std::ranges::sort(picks);
  return transformed(picks, [](const auto& pick) { return pick.second; });
}

arrow::ArrayVector columns_of(std::span<const SampledRow* const> rows, const SampledRow& like) {
  arrow::ArrayVector columns;
  for (size_t column = 0; column < like.values.size(); ++column) {
    const auto null =
        unwrap(arrow::MakeArrayOfNull(like.values[column]->type(), 1), kSampleSubject);
    const auto values =
        transformed(rows, [&](const SampledRow* row) { return row ? row->values[column] : null; });
    columns.push_back(unwrap(arrow::Concatenate(values), kSampleSubject));
  }
  return columns;
}

}  // namespace stoker::tuning
