#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "stoker/pipeline/batch.h"
#include "stoker/pipeline/branch_state.h"
#include "stoker/runtime/limits.h"
#include "stoker/runtime/memory_budget.h"

namespace stoker {

/// A read that may go ahead, into a batch whose memory has been reserved.
struct Admission {
  std::unique_ptr<Batch> batch;
  int64_t max_rows = 0;
  int64_t max_bytes = 0;
};

/// Decides which stream is read next and how much of it, and keeps the account of memory.
///
/// It reads one stream at a time while that feeds the lanes, and more at once only while they
/// starve and their pages fit the memory limit. A batch holds its reservation from before its read
/// until it has been written.
class Intake {
 public:
  /// `branches` are kept, and may be filled in until the first `admit`.
  Intake(const Streams& streams, const PipelineLimits& limits, std::vector<BranchState>& branches);

  /// Nothing if every stream that may be open is being read, or memory is short. The oldest stream
  /// is admitted whenever it has nothing under way, so some batch can always reach its sink.
  std::optional<Admission> admit(double run_seconds);

  /// Adds a batch to its stream, which it ends if the batch has no rows.
  void after_read(std::unique_ptr<Batch> batch);
  void after_prepare(Batch& batch);

  /// Drops the stream's first batch.
  void after_write(StreamState& stream);
  void after_close(const StreamState& stream);

  /// Tells whether the lanes went without batches for the last `seconds`, though a core was free.
  void observe(double seconds, bool starved);

  /// The streams that have been begun and not closed, by index.
  std::map<size_t, StreamState>& streams() { return streams_; }

  bool all_read() const { return sources_.empty() && next_stream_ == stream_count_; }
  bool all_closed() const { return all_read() && streams_.empty(); }

  int64_t peak_bytes() const { return budget_.peak(); }
  int peak_sources() const { return peak_sources_; }

 private:
  int64_t rows_to_read(double run_seconds) const;
  int64_t stream_buffer_bytes() const;
  int64_t sources_that_fit() const;
  int64_t bytes_to_read() const;
  int64_t derived_bytes_per_row() const;
  StreamState* best_idle_source() const;
  void reserve(Batch& batch, int64_t bytes) { budget_.reserve(batch.reserved_bytes, bytes); }

  const Streams& inputs_;
  const PipelineLimits& limits_;
  std::vector<BranchState>& branches_;
  const size_t stream_count_;
  const bool in_sequence_;

  std::map<size_t, StreamState> streams_;
  std::vector<StreamState*> sources_;  ///< Those not exhausted, oldest first.
  size_t next_stream_ = 0;
  bool has_read_ = false;

  int width_ = 1;  ///< How many sources may be open now.
  double starved_seconds_ = 0;
  double fed_seconds_ = 0;

  MemoryBudget budget_;
  int64_t batch_overhead_;  ///< What a batch costs besides its rows.
  int64_t written_rows_ = 0;

  int peak_sources_ = 0;
};

}  // namespace stoker
