#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "stoker/job/job.h"
#include "stoker/tuning/findings.h"
#include "stoker/tuning/profiling/input_scan.h"

namespace stoker::tuning {

/// Somewhere in the input that a trial can begin: the start of a partition.
struct StartPoint {
  int64_t offset = 0;  ///< The stored bytes before it.
  double bytes_per_row = 0;
  double bytes = 0;  ///< That the job has to read there.
};

/// Of the columns that one model reads.
struct ModelSample {
  InputProfile profile;

  /// The first model that reads the same columns and skips the same rows, which may be this one.
  /// Their `rows` differ only in work and tokens.
  size_t first_alike = 0;

  /// Rows that the model computes, in order of size. Empty if all are null or unreadable to it.
  std::vector<SampledRow> rows;
  double computed_share = 1;
  double scattered_share = 0;  ///< As in InputScan.

  // Means over all pending rows, to which a null or a repeat adds nothing.
  double work_per_row = 1;         ///< As SampledRow::work.
  double model_units_per_row = 1;  ///< Tokens, or else rows.
};

struct InputSample {
  InputProfile profile;
  std::vector<ModelSample> models;
  std::vector<StartPoint> start_points;  ///< Each has rows for the first model that has any.

  // Summed over the models.
  double input_bytes_per_row = 0;
  double result_bytes_per_row = 0;

  /// The start point that is `share` of the way through their bytes.
  StartPoint start_at(double share) const;

  /// The cost of reading and writing rows of that size, over that of the input's mean row.
  double io_weight(double input_bytes) const;
};

/// Scans the job's pending rows and prepares a sample of them for each model, in about `seconds` at
/// most. Throws InputError if none of them gives any model anything to do.
InputSample sample_input(const Job& job, const PendingWork& work, double seconds);

/// The models' work for a row of a trial, over that for the input's mean row. `weights` are the
/// same for each model alone, and 0 for one that had no work.
double combined_weight(const Metrics& trial, std::span<const double> weights);

/// How many rows of the input's mean cost each row of a trial is worth. Its rows cost
/// `model_weight` times the mean to prepare and compute, and `io_weight` times to read and write,
/// and each of those counts by its share of the trial's time.
double row_weight(const Metrics& trial, double model_weight, double io_weight);

}  // namespace stoker::tuning
