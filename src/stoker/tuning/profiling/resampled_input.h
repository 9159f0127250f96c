#pragma once

#include <atomic>
#include <cstdint>

#include <arrow/type_fwd.h>

#include "stoker/tuning/profiling/input_sample.h"

namespace stoker::tuning {

/// The model's columns for a trial, as a small copy of the whole input: it has the same lengths,
/// and the same shares of nulls and repeats. Consecutive rows of the input have neither.
class ResampledInput {
 public:
  /// Whether the sample has enough different rows for a trial of this many.
  static bool can_make(const InputSample& sample, int64_t rows);

  /// `offset`, from 0 to 1, decides which of the sample's rows it takes.
  ResampledInput(const InputSample& sample, int64_t rows, double offset);

  /// The mean, as SampledRow::work.
  double work_per_row() const { return work_ / static_cast<double>(rows_); }

  /// The next `count` rows. Several threads may ask at once.
  arrow::ArrayVector next(int64_t count);

 private:
  int64_t rows_;
  double work_ = 0;
  arrow::ArrayVector computed_;
  arrow::ArrayVector skipped_;  ///< Repeats and nulls, which are given again and again.
  std::atomic<int64_t> given_ = 0;
};

}  // namespace stoker::tuning
