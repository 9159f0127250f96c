#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/base/row_stream.h"
#include "stoker/tuning/profiling/input_sample.h"

namespace stoker::tuning {

/// One model's columns for a trial, as a small copy of the whole input: it has the same lengths,
/// and the same shares of nulls and repeats. Consecutive rows of the input have neither.
class ResampledColumns {
 public:
  ResampledColumns(const ModelSample& sample, int64_t rows, double offset);

  /// The mean, as SampledRow::work.
  double work_per_row() const { return work_ / static_cast<double>(rows_); }

  arrow::ArrayVector slice(int64_t first, int64_t count) const;

 private:
  int64_t rows_;
  double work_ = 0;
  arrow::ArrayVector computed_;
  arrow::ArrayVector skipped_;  ///< Repeats and nulls, which are given again and again.
};

/// Those of every model. Models that read the same values in the job do so here too.
class ResampledInput {
 public:
  /// Whether the sample has enough different rows for a trial of this many.
  static bool can_make(const InputSample& sample, int64_t rows);

  /// `offset`, from 0 to 1, decides which of the sample's rows it takes. `sample` must outlive it.
  ResampledInput(const InputSample& sample, int64_t rows, double offset);

  double work_per_row(size_t model) const { return models_[model]->work_per_row(); }

  /// Puts the next `count` rows in the place of those that were read, for each model that the
  /// sample has rows for. Several threads may ask at once.
  void replace(std::vector<RequestedColumns>& inputs, int64_t count);

 private:
  const InputSample& sample_;
  std::vector<std::optional<ResampledColumns>> models_;
  std::atomic<int64_t> given_ = 0;
};

}  // namespace stoker::tuning
