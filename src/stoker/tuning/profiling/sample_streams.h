#pragma once

#include <cstdint>
#include <memory>

#include "stoker/job/job.h"
#include "stoker/job/output/part_origin.h"
#include "stoker/tuning/profiling/input_sample.h"
#include "stoker/tuning/profiling/resampled_input.h"

namespace stoker::tuning {

/// The rows of one trial. What is pointed to must outlive its streams.
struct TrialRows {
  StartPoint start;
  int64_t rows = 0;
  int workers = 1;  ///< That the last reads are shared out among.

  /// If given, its rows go to the models in the place of those that were read.
  ResampledInput* resampled = nullptr;

  /// If given, the rows are hashed as they are for the records of a folder's parts.
  const InputVersion* version = nullptr;
};

class SampleStreams : public Streams {
 public:
  /// Of each model's columns, as they were read, summed. Ask only after the run.
  virtual double input_bytes_per_row() const = 0;
};

/// The streams of a job that begins at the trial's start point, goes round the partitions once at
/// most, and ends after its rows. They are read and written as the job's would be, so as many are
/// open at once.
///
/// Results are encoded as `--output` asks, into files beside it that are never published. Without
/// an output, they are encoded as Parquet and dropped.
///
/// The first partition and its file are opened here, unless the rows are all of it: a job pays for
/// that once in a whole partition, which a few rows should not answer for.
std::unique_ptr<SampleStreams> open_sample_streams(const Job& job, const TrialRows& trial);

}  // namespace stoker::tuning
