#include "stoker/pipeline/stored_rows.h"

#include <algorithm>
#include <numeric>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/take_rows.h"
#include "stoker/base/transformed.h"

namespace stoker {
namespace {

std::vector<int64_t> rows_not_stored(const StoredResults& stored, int64_t count) {
  std::vector<int64_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  std::vector<int64_t> others;
  std::ranges::set_difference(all, stored.rows, std::back_inserter(others));
  return others;
}

}  // namespace

arrow::ArrayVector without_stored_rows(const arrow::ArrayVector& inputs,
                                       const StoredResults& stored) {
  const std::vector<int64_t> others = rows_not_stored(stored, inputs.front()->length());
  return transformed(inputs, [&](const auto& input) { return take_rows(input, others); });
}

void add_stored_rows(StoredResults stored, int64_t count, RowResults& results) {
  const std::vector<int64_t> others = rows_not_stored(stored, count);
  if (others.empty()) {
    results.columns = std::move(stored.columns);
    return;
  }
  std::vector<int64_t> order(count);
  int64_t place = 0;
  for (const int64_t row : others) order[row] = place++;
  for (const int64_t row : stored.rows) order[row] = place++;
  for (size_t column = 0; column < results.columns.size(); ++column) {
    const auto both = arrow::Concatenate({results.columns[column], stored.columns.at(column)});
    results.columns[column] = take_rows(unwrap(both, "lower --max-records-per-batch"), order);
  }
  for (RowError& error : results.errors) error.row = others[error.row];
  for (int64_t& row : results.null_rows) row = others[row];
  for (int64_t& row : results.truncated_rows) row = others[row];
}

}  // namespace stoker
