#include "stoker/pipeline/intake.h"

#include <algorithm>
#include <utility>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/row_bytes.h"
#include "stoker/base/sizes.h"

namespace stoker {
namespace {

/// A read holds about this much of the run's work: enough to make the cost of a batch negligible,
/// and little enough that results keep appearing however slow the model is.
constexpr double kSecondsPerRead = 0.1;

/// What a batch costs besides its rows and its arrays.
constexpr int64_t kBatchOverheadBytes = 2 * kKiB;

constexpr int64_t kBufferBytesPerStream = 8 * kMiB;

/// Two columns, each with its bytes as they were read, its page and its dictionary.
constexpr int64_t kPiecesPerSource = 6;

/// One more stream may be open after this much starving, and one fewer after this long without any.
constexpr double kWidenAfterSeconds = 0.03;
constexpr double kNarrowAfterSeconds = 2;

/// With this many finished batches unwritten, a stream's sink is behind.
constexpr int kLongBacklog = 2;

}  // namespace

Intake::Intake(const Streams& streams, const PipelineLimits& limits,
               std::vector<BranchState>& branches)
    : inputs_(streams),
      limits_(limits),
      branches_(branches),
      stream_count_(streams.count()),
      in_sequence_(streams.writes_in_sequence()),
      batch_overhead_(kBatchOverheadBytes) {}

std::optional<Admission> Intake::admit(double run_seconds) {
  StreamState* stream = best_idle_source();
  const int64_t most_sources = sources_that_fit();
  if (std::ssize(sources_) > most_sources) {
    stream = sources_.front()->reading ? nullptr : sources_.front();
  }
  const bool may_begin = next_stream_ < stream_count_ &&
                         std::ssize(sources_) < std::min<int64_t>(width_, most_sources);
  if (may_begin && stream && !in_sequence_ && stream->backlog >= kLongBacklog) stream = nullptr;
  if (!stream && !may_begin) return std::nullopt;

  const int64_t rows = rows_to_read(run_seconds);
  const int64_t bytes = bytes_to_read();
  const int64_t reservation = batch_overhead_ + bytes + rows * derived_bytes_per_row();

  // Rows that cannot be written until an earlier source ends must leave that source room to run.
  const bool first_source = sources_.empty() || stream == sources_.front();
  const int64_t limit =
      (limits_.memory_limit - stream_buffer_bytes()) / (in_sequence_ && !first_source ? 2 : 1);
  const bool oldest_batch =
      stream ? stream == &streams_.begin()->second && stream->batches.empty() : streams_.empty();
  if (budget_.reserved() + reservation > limit && !oldest_batch) return std::nullopt;

  if (!stream) {
    stream = &streams_[next_stream_];
    stream->index = next_stream_++;
    sources_.push_back(stream);
    peak_sources_ = std::max(peak_sources_, static_cast<int>(sources_.size()));
  }
  stream->reading = true;
  auto batch = std::make_unique<Batch>();
  batch->stream = stream;
  reserve(*batch, reservation);
  return Admission{.batch = std::move(batch), .max_rows = rows, .max_bytes = bytes};
}

void Intake::after_read(std::unique_ptr<Batch> batch) {
  StreamState& stream = *batch->stream;
  stream.reading = false;
  has_read_ = true;
  if (batch->rows == 0) {
    reserve(*batch, 0);
    stream.exhausted = true;
    std::erase(sources_, &stream);
    return;
  }
  if (batch_overhead_ == kBatchOverheadBytes) {
    batch_overhead_ += kBytesPerArray * count_leaves(batch->input.carried->schema()->fields());
  }
  reserve(*batch, batch_overhead_ + batch->input_bytes + batch->rows * derived_bytes_per_row());
  stream.batches.push_back(std::move(batch));
}

void Intake::after_prepare(Batch& batch) {
  int64_t bytes = batch_overhead_ + batch.input_bytes;
  for (const BranchRows& rows : batch.branches) bytes += branches_[rows.branch].cost.add(rows);
  reserve(batch, bytes);
}

void Intake::after_write(StreamState& stream) {
  Batch& batch = *stream.batches.front();
  written_rows_ += batch.rows;
  reserve(batch, 0);
  stream.batches.pop_front();
  --stream.backlog;
}

void Intake::after_close(const StreamState& stream) { streams_.erase(size_t{stream.index}); }

void Intake::observe(double seconds, bool starved) {
  // More streams do not help a destination that takes one at a time and has fallen behind.
  const bool sink_is_behind = in_sequence_ && budget_.reserved() > limits_.memory_limit / 2;
  if (starved && !sink_is_behind) {
    fed_seconds_ = 0;
    starved_seconds_ += seconds;
    if (starved_seconds_ < kWidenAfterSeconds) return;
    starved_seconds_ = 0;
    // Only a width that is in use can be what starves the lanes.
    if (std::ssize(sources_) >= width_) width_ = std::min(width_ + 1, limits_.open_streams);
  } else {
    fed_seconds_ += seconds;
    if (fed_seconds_ < kNarrowAfterSeconds) return;
    fed_seconds_ = starved_seconds_ = 0;
    width_ = std::max(width_ - 1, 1);
  }
}

int64_t Intake::rows_to_read(double run_seconds) const {
  double rows = limits_.max_records_per_batch;
  for (const BranchState& each : branches_) rows = std::min(rows, each.cost.rows_per_model_batch());
  rows = std::max(rows, written_rows_ * kSecondsPerRead / std::max(run_seconds, kSecondsPerRead));
  const int64_t rows_that_fit = limits_.memory_limit / 16 / derived_bytes_per_row();
  return std::clamp<int64_t>(std::min(static_cast<int64_t>(rows), rows_that_fit), 1,
                             limits_.max_records_per_batch);
}

/// Open files after the first have buffers for reading and a row group to write. Those come out of
/// the limit, up to half of it, so that a job which comes to open more does not grow.
int64_t Intake::stream_buffer_bytes() const {
  if (streams_.empty() || !inputs_.largest_piece_bytes()) return 0;
  return std::min((std::ssize(streams_) - 1) * kBufferBytesPerStream, limits_.memory_limit / 2);
}

/// Each source may come to hold a few pieces as large as the largest so far, and before the first
/// read nothing is known of those. The sources after the first get a quarter of the limit for them.
int64_t Intake::sources_that_fit() const {
  const std::optional<int64_t> piece = inputs_.largest_piece_bytes();
  if (!piece) return limits_.open_streams;
  return has_read_ ? 1 + limits_.memory_limit / 4 / std::max<int64_t>(kPiecesPerSource * *piece, 1)
                   : 1;
}

/// Every stage spends some time on each column of a batch. If a wide table's batches were no
/// larger than others, their number too would grow with the columns.
int64_t Intake::bytes_to_read() const {
  const int64_t wide = std::min(2 * batch_overhead_, limits_.memory_limit / 4);
  int passes = 0;
  for (const BranchState& each : branches_) passes += each.cost.passes_per_row();
  return std::clamp<int64_t>(std::max(limits_.memory_limit / 32, wide) / passes, 1, 16 * kMiB);
}

int64_t Intake::derived_bytes_per_row() const {
  int64_t bytes = 0;
  for (const BranchState& each : branches_) bytes += each.cost.bytes_per_row();
  return bytes;
}

/// The oldest source that is not being read; if sinks work in parallel, the one whose sink is least
/// behind.
StreamState* Intake::best_idle_source() const {
  StreamState* best = nullptr;
  for (StreamState* stream : sources_) {
    if (stream->reading) continue;
    if (!best || (!in_sequence_ && stream->backlog < best->backlog)) best = stream;
  }
  return best;
}

}  // namespace stoker
