#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/base/row_stream.h"
#include "stoker/options/options.h"
#include "stoker/runtime/limits.h"
#include "stoker/runtime/metrics.h"
#include "stoker/task/task.h"

namespace stoker {

class AgreementCheck;
class LengthCounts;
class PreparerPool;
class Scheduler;
class SpanLog;

/// One model's way from the rows that were read to its result columns. Branch i of a run takes
/// `InputRows::inputs[i]`.
struct Branch {
  std::shared_ptr<const Task> task;
  int model = 0;          ///< Among the scheduler's back ends.
  std::string name = {};  ///< Empty for a job's one unnamed model.

  /// The most memory to hold results in, for the rows that repeat theirs; 0 computes every row.
  int64_t reuse_bytes = 0;

  std::shared_ptr<AgreementCheck> agreement = {};
};

struct RunOptions {
  std::vector<Branch> branches;

  /// From `make_output_schema`.
  std::shared_ptr<arrow::Schema> output_schema;

  /// For the branches' tasks, with caches from earlier runs. Without it, the run makes its own.
  std::shared_ptr<PreparerPool> preparers = {};

  std::optional<ErrorBudget> max_errors = {};

  /// About the sum of `InputRows::stored_bytes` over the streams; 0 if unknown.
  int64_t expected_bytes = 0;

  /// If given, these are added to until the run ends, and must not be read before that.
  LengthCounts* row_lengths = nullptr;  ///< Each row's tokens, for the model that has the most.
  SpanLog* spans = nullptr;

  /// Called ten times a second on the calling thread. If it throws, the run fails.
  std::function<void(const Metrics&)> on_progress = {};
};

/// Runs streams of rows through the branches, and returns once every stream's sink has been closed.
/// The first failure in any stage stops the others and is thrown, as is Cancelled after a request;
/// by then every source and sink has been destroyed, and the scheduler can serve another run.
///
/// Several threads may run at once. They share the scheduler's cores and lanes, and a run whose
/// source or sink is blocked holds up no other.
Metrics run_pipeline(Scheduler& scheduler, const PipelineLimits& limits, Streams& streams,
                     const RunOptions& options, const Cancellation& cancellation);

}  // namespace stoker
