#pragma once

// What the pipeline reads from and writes to. It knows nothing else about files.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

namespace stoker {

/// Why one row of a batch has no result.
struct RowError {
  int64_t row = 0;
  std::string reason;
  bool may_pass = false;  ///< A user's code raised, and might not do so another time.
};

/// The results that an earlier run gave some rows of a batch.
struct StoredResults {
  std::vector<int64_t> rows = {};   ///< Ascending.
  arrow::ArrayVector columns = {};  ///< The request's result columns, for those rows alone.
};

/// What one request reads of some rows. Its columns may also be among the carried ones. Requests
/// that have the same values in a column have the same array object.
struct RequestedColumns {
  arrow::ArrayVector columns;

  /// In row order: rows whose value is unusable for this request, and null in `columns`.
  std::vector<RowError> errors = {};

  /// These rows are not computed, and their values in `columns` are not looked at.
  StoredResults stored = {};
};

/// Consecutive rows of a stream; at least one.
struct InputRows {
  /// The columns that go on to the output.
  std::shared_ptr<arrow::RecordBatch> carried;

  /// One for each request.
  std::vector<RequestedColumns> inputs;

  /// In row order: rows that could not be read, whose `inputs` are null. A request's own error for
  /// such a row is the one that it would get alone; a row that has one in every request is not
  /// here.
  std::vector<RowError> errors;

  /// About how much of the stored input these rows account for, for the estimate of time left.
  int64_t stored_bytes = 0;

  /// Which of a table's files they are from. Where each file is a row, the first row's.
  size_t file = 0;
};

/// Used by one thread at a time. Waits belong in a BlockingScope.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// The next rows, at most `max_rows` and about `max_bytes` in memory (one row may exceed that),
  /// or nothing at the end. A source that is fed slowly gives the rows it has instead of waiting
  /// for more, and calls `throw_if_thread_cancelled` while it has none.
  virtual std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) = 0;
};

/// Used by one thread at a time. Waits belong in a BlockingScope. A sink that is destroyed without
/// `close` must leave nothing that looks complete.
class RowSink {
 public:
  virtual ~RowSink() = default;

  /// Called for each request ahead of a `write`, with those of its rows that have no result.
  virtual void note_failures(size_t /*request*/, const std::vector<RowError>& /*errors*/) {}

  /// Takes the carried columns followed by the result columns, in the source's row order.
  virtual void write(const std::shared_ptr<arrow::RecordBatch>& rows) = 0;

  /// Called after the stream's last row, and also for a stream with no rows.
  virtual void close() = 0;
};

/// The numbered streams of one run. Each is opened once, and they are begun in order. Different
/// streams are opened, read and written on different threads at once.
class Streams {
 public:
  virtual ~Streams() = default;

  virtual size_t count() const = 0;
  virtual std::unique_ptr<RowSource> open_source(size_t stream) = 0;
  virtual std::unique_ptr<RowSink> open_sink(size_t stream) = 0;

  /// True if the streams share one destination: a sink is then opened only after the one before it
  /// has been closed.
  virtual bool writes_in_sequence() const = 0;

  /// The size of the largest piece of input that a source has had to hold whole so far, such as a
  /// Parquet page; nothing if there are no such pieces. It is asked while the sources are read.
  virtual std::optional<int64_t> largest_piece_bytes() const { return std::nullopt; }
};

/// Both ends are set before the run, which opens each of them once.
struct SingleStream final : Streams {
  size_t count() const override { return 1; }
  std::unique_ptr<RowSource> open_source(size_t) override { return std::move(source); }
  std::unique_ptr<RowSink> open_sink(size_t) override { return std::move(sink); }
  bool writes_in_sequence() const override { return true; }

  std::unique_ptr<RowSource> source;
  std::unique_ptr<RowSink> sink;
};

}  // namespace stoker
