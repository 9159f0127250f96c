#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "stoker/backend/backend.h"
#include "stoker/base/cancellation.h"
#include "stoker/base/row_stream.h"
#include "stoker/pipeline/limits.h"
#include "stoker/runtime/metrics.h"
#include "stoker/task/task.h"

namespace stoker {

class AgreementCheck;
class LengthCounts;
class PreparerPool;
class SpanLog;

struct RunOptions {
  /// From `make_output_schema`.
  std::shared_ptr<arrow::Schema> output_schema;

  /// Those of another task for the same back end, to run that in place of the pipeline's own.
  PreparerPool* preparers = nullptr;

  std::optional<ErrorBudget> max_errors = {};

  /// The most memory to hold results in, for the rows that repeat theirs; 0 computes every row.
  int64_t reuse_bytes = 0;

  AgreementCheck* agreement = nullptr;

  /// About the sum of `InputRows::stored_bytes` over the streams; 0 if unknown.
  int64_t expected_bytes = 0;

  /// If given, these are added to until the run ends, and must not be read before that.
  LengthCounts* row_lengths = nullptr;  ///< Of the rows that have tokens, all sequences together.
  SpanLog* spans = nullptr;

  /// Called ten times a second on the thread that called `run`. If it throws, the run fails.
  std::function<void(const Metrics&)> on_progress = {};
};

/// Runs streams of rows through a task and a back end. It keeps its threads, lanes and tokenizer
/// caches from one run to the next, so a short run costs little.
class Pipeline {
 public:
  /// Opens the back end's lanes.
  Pipeline(std::shared_ptr<const Task> task, std::shared_ptr<const Backend> backend,
           const PipelineLimits& limits);
  ~Pipeline();

  /// Returns once every stream's sink has been closed. The first failure in any stage stops the
  /// others and is thrown, as is Cancelled after a request; by then every source and sink has been
  /// destroyed, and the pipeline can run again.
  ///
  /// Several threads may run at once. They share the cores and lanes, and a run whose source or
  /// sink is blocked holds up no other.
  Metrics run(Streams& streams, const RunOptions& options, const Cancellation& cancellation);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace stoker
