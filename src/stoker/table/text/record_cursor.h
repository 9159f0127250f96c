#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "stoker/table/text/byte_source.h"

namespace stoker {

/// A stretch of text that is one row, or that lies between rows.
struct Record {
  size_t length = 0;         ///< Of all of it, its line end included; never 0.
  int64_t lines = 0;         ///< The line ends in it.
  std::string_view content;  ///< Without its line end.
  bool is_row = true;
};

/// Knows where the records of one text format end.
class RecordScanner {
 public:
  /// How a reader finds a record's start in the middle of a file.
  enum class Entry { kAfterAnyLineEnd, kByScanning, kImpossible };

  virtual ~RecordScanner() = default;

  /// The record at the start of `text`, which is not empty. Returns nothing if that depends on what
  /// follows, which it cannot if `is_all`. Throws InputError if no record can be told apart.
  virtual std::optional<Record> scan(std::string_view text, bool is_all) = 0;

  /// Throws InputError if the text may not end after the records so far.
  virtual void check_end() const {}

  virtual Entry entry() const = 0;

  /// Whether the last `scan` returned nothing only to see more of what follows the record. A slow
  /// pipe is not waited for: after `stop_looking_ahead`, the next `scan` makes do with what it has.
  virtual bool is_looking_ahead() const { return false; }
  virtual void stop_looking_ahead() {}
};

/// One record a line.
class LineScanner final : public RecordScanner {
 public:
  /// Lines end in LF or CRLF, or in CR if `start`, the text's beginning, has only those.
  LineScanner(std::string_view start, bool blank_lines_are_rows);

  std::optional<Record> scan(std::string_view text, bool is_all) override;
  Entry entry() const override { return Entry::kAfterAnyLineEnd; }

 private:
  char line_end_;
  bool blank_lines_are_rows_;
};

/// The start of a record.
struct TextPlace {
  int64_t offset = 0;
  int64_t line = 1;
};

/// Walks through the records of a text, holding little more of it than the current one.
class RecordCursor {
 public:
  /// This many bytes after a record may be read, as simdjson needs.
  static constexpr size_t kPadding = 64;

  /// How long `next` waits for a silent pipe.
  using Timeout = std::optional<std::chrono::milliseconds>;
  static constexpr Timeout kForever = std::nullopt;

  /// `source` gives the text of `file` from `start` on.
  RecordCursor(const TableFile& file, std::unique_ptr<ByteSource> source, TextPlace start);

  /// Moves past the next record, which stays valid until the next call. Returns nothing at the end,
  /// and on a timeout.
  std::optional<Record> next(RecordScanner& scanner, Timeout timeout = kForever);

  /// The text ahead: `bytes` of it, or less at its end. From a pipe: a line, and what follows it
  /// without a pause.
  std::string_view peek(size_t bytes);

  /// Moves past bytes that `peek` has shown and that hold no line end.
  void advance(size_t bytes);

  /// Where the next record starts.
  TextPlace place() const { return place_; }

  /// Whether all that has been read so far has been moved past.
  bool is_drained() const { return begin_ == end_; }

  int64_t stored_offset() const;
  bool is_seekable() const { return source_->is_seekable(); }

 private:
  std::string_view unread() const { return {buffer_.data() + begin_, end_ - begin_}; }

  /// Reads more, or finds the end. Returns false on a timeout.
  bool fill(Timeout timeout);

  const TableFile* file_;
  std::unique_ptr<ByteSource> source_;
  std::vector<char> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t block_bytes_;
  int64_t received_ = 0;
  bool ended_ = false;
  TextPlace place_;
};

}  // namespace stoker
