#pragma once

// Rows of the model's columns, held in memory, that stand for many more.

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/pipeline/row_keys.h"

namespace stoker::tuning {

struct SampledRow {
  arrow::ArrayVector values;  ///< A copy, with one row in each array.
  int64_t bytes = 0;
  std::optional<RowKey> key = {};
  size_t partition = 0;  ///< Its place among the pending ones.

  double weight = 1;  ///< How many of the input's rows it stands for.
  double work = 1;    ///< What the model does for it, in any unit.
  int tokens = 0;
};

/// Keeps every row that it is offered with the same chance, within a number of rows and of bytes.
class Reservoir {
 public:
  Reservoir(size_t most_rows, int64_t most_bytes)
      : most_rows_(most_rows), most_bytes_(most_bytes) {}

  void offer(const arrow::ArrayVector& columns, int64_t row, const std::optional<RowKey>& key,
             size_t partition);

  std::vector<SampledRow> take() { return std::move(rows_); }

 private:
  size_t most_rows_;
  int64_t most_bytes_;
  std::mt19937_64 random_{1};  // The same sample each time.
  double chance_ = 1;
  std::vector<SampledRow> rows_;
  int64_t bytes_ = 0;
};

/// Picks `count` rows at even steps of weight, from `offset` of a step on. So if `rows` are in
/// order of size, even a few picks have about the sizes of the whole. They come in an order in
/// which any stretch has that spread too. With `distinct`, a row that is due again gives way to a
/// neighbour, and `count` must not exceed the rows.
std::vector<const SampledRow*> pick_evenly(std::span<const SampledRow> rows, size_t count,
                                           double offset, bool distinct);

/// These rows as columns of the types of `like`. A null pointer is a null row.
arrow::ArrayVector columns_of(std::span<const SampledRow* const> rows, const SampledRow& like);

}  // namespace stoker::tuning
