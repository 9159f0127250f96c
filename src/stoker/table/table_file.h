#pragma once

// What each input format implements.

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include "stoker/base/changed_rules.h"
#include "stoker/table/input_table.h"
#include "stoker/table/largest_piece.h"

namespace stoker {

class Pipe;

/// The column of a JSON input that holds, verbatim, whatever its schema has no place for.
inline constexpr std::string_view kExtraColumn = "_extra";

/// What the files of one input share.
struct ReadContext {
  ReadOptions options;
  std::shared_ptr<Storage> storage;
  Notify notify;
  const Cancellation& cancellation;
  std::shared_ptr<Pipe> pipe;  ///< Set if the input is a pipe, which is then its one file.
  std::shared_ptr<ChangedRules> changed_rules = std::make_shared<ChangedRules>();
  std::shared_ptr<LargestPiece> largest_piece = std::make_shared<LargestPiece>();

  void throw_if_cancelled() const {
    cancellation.throw_if_requested();
    throw_if_thread_cancelled();
  }
};

/// A place between two rows of a file.
struct Cut {
  int64_t position = 0;  ///< In the format's own unit: a row, a record batch or a byte.
  int64_t offset = 0;    ///< About how many of the file's bytes lie before it.
};

/// `total * part / whole`, without overflow; 0 if `whole` is.
inline int64_t multiply_divide(int64_t total, int64_t part, int64_t whole) {
  if (whole == 0) return 0;
  return static_cast<int64_t>(__extension__ static_cast<__int128>(total) * part / whole);
}

/// The rows between two positions of a file.
struct Extent {
  int64_t begin = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

/// What to read of a file, as indices into its schema.
struct Selection {
  std::vector<int> fields;                 ///< Ascending.
  std::vector<int> uncarried_fields = {};  ///< Those of them that are only requested.

  /// One of `fields`, and the names that lead on from it.
  struct Input {
    int field = 0;
    std::vector<std::string> path;
  };

  /// What the file has of one request's columns.
  struct Request {
    bool reads_text = true;
    std::vector<Input> inputs = {};  ///< In the order of `fields`.
  };
  std::vector<Request> requests = {};
};

/// At least one row.
struct FileRows {
  int64_t count = 0;
  arrow::ArrayVector columns;  ///< As `Selection::fields`.
  std::vector<RowError> errors;

  /// As `Selection::requests`, or empty if the format has no such errors.
  std::vector<std::vector<RowError>> request_errors = {};
};

class ExtentReader {
 public:
  virtual ~ExtentReader() = default;

  /// Passes over rows before the first `next`. Returns how many: fewer at the extent's end.
  virtual int64_t skip(int64_t rows) = 0;

  /// As `RowSource::next`.
  virtual std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) = 0;

  /// Grows by about the stored size of the rows that are read or skipped.
  virtual int64_t stored_offset() const = 0;

  /// Once every row is read: moves the extent's end on to `end`, if that costs less than a new
  /// reader would. Returns whether it did. No row can be skipped afterwards.
  virtual bool extend_to(int64_t /*end*/) { return false; }
};

/// One file of an input. It holds nothing open, so an input can have very many. Safe to use from
/// several threads. Failures throw InputError, naming the file.
class TableFile {
 public:
  /// The arguments must outlive this, and this its readers.
  TableFile(const ReadContext& context, const InputFile& file) : context_(context), file_(file) {}
  virtual ~TableFile() = default;

  /// Null for an empty file.
  virtual std::shared_ptr<arrow::Schema> read_schema() const = 0;

  /// For each of the ascending `offsets`, the nearest place at which the file can be cut; none if
  /// it can only be read whole. A cheaper cut up to `tolerance` bytes away is preferred.
  virtual std::vector<Cut> find_cuts(const std::vector<int64_t>& offsets,
                                     int64_t tolerance) const = 0;

  virtual std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const = 0;

  /// The rows of an extent, if `read_schema` came across their number.
  virtual std::optional<int64_t> known_rows(Extent /*extent*/) const { return std::nullopt; }

  /// Notes the changed rules that `read_schema` looked for only near the beginning.
  virtual void note_changed_rules_throughout() const {}

  const ReadContext& context() const { return context_; }
  const InputFile& file() const { return file_; }

  /// Throws InputError if the file no longer has the size that it was found with.
  std::shared_ptr<arrow::io::RandomAccessFile> open() const;

 private:
  const ReadContext& context_;
  const InputFile& file_;
};

using TableFiles = std::vector<std::unique_ptr<TableFile>>;

/// Whether opening the files costs round trips to an object store.
inline bool are_remote(const TableFiles& files) {
  return !files.empty() && is_url(files.front()->file().path);
}

}  // namespace stoker
