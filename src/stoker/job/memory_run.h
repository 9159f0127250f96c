#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include <arrow/type_fwd.h>

#include "stoker/base/condition_variable.h"
#include "stoker/job/telemetry/stats.h"
#include "stoker/predictor/predictor.h"
#include "stoker/table/columns/memory_columns.h"

namespace stoker {

/// A run over record batches in memory, which goes on in the background while the caller feeds it
/// rows and takes the results. It never calls the caller's code, so a source that blocks, throws or
/// needs a lock is the caller's alone to deal with. Safe to use from several threads.
class MemoryRun {
 public:
  enum class Delivery {
    kAtEnd,    ///< The results gather until the run ends.
    kAsReady,  ///< The run pauses while results wait to be taken.
  };

  /// `expected_rows` is 0 if unknown. Throws UsageError if the options do not fit the schema or the
  /// models.
  MemoryRun(std::shared_ptr<const Predictor> predictor, const JobOptions& options,
            std::shared_ptr<arrow::Schema> input_schema, int64_t expected_rows, Delivery delivery);
  ~MemoryRun();

  /// For a predictor that `needs_sample`, ahead of a run: as `Predictor::learn_from`.
  static bool learn_from(const Predictor& predictor, const JobOptions& options,
                         const arrow::RecordBatch& batch);

  const std::shared_ptr<arrow::Schema>& output_schema() const { return output_schema_; }

  /// Adds rows, without copying them and without waiting. False if the run has ended and wants
  /// no more. Throws InputError for another schema.
  bool feed(const arrow::RecordBatch& batch);

  /// Waits until the run has read all that it was fed. False if it has ended.
  bool wait_until_drained();

  /// As `wait_until_drained`, but false if the time ran out.
  bool wait_until_read(std::chrono::milliseconds timeout);

  void end_input();

  /// Whether `take` is due: the run has ended or, with kAsReady, there are results.
  bool wait_for_results(std::chrono::milliseconds timeout);

  /// The results so far that have not been taken, in row order. If the run has failed or been
  /// stopped, it throws the reason instead; with kAsReady, only after the results before that.
  arrow::RecordBatchVector take();

  /// Ends the run, drops its rows and its failure, and lets go of the predictor. Once it returns,
  /// no thread works for it.
  void stop();

  JobStats stats();

 private:
  class Source;
  class Sink;

  void supervise(std::shared_ptr<const Predictor> predictor, RunOptions options);

  /// Waits on one of the pipeline's threads, lending out its core, and locks the mutex.
  template <class Condition>
  std::unique_lock<std::mutex> lock_when(const Condition& condition);

  JobStats stats_;  ///< Guarded by the mutex.
  const MemoryColumns columns_;
  std::shared_ptr<arrow::Schema> output_schema_;
  const Delivery delivery_;
  Cancellation cancellation_;

  /// Rows are never dropped while this is held: freeing them can need a lock of their producer's.
  std::mutex mutex_;
  std::condition_variable pipeline_may_go_on_;
  std::condition_variable drained_;
  std::condition_variable results_due_;
  std::deque<InputRows> fed_;
  bool input_ended_ = false;
  arrow::RecordBatchVector results_;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::once_flag joined_;
  std::thread supervisor_;
};

}  // namespace stoker
