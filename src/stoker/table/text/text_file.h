#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "stoker/table/table_file.h"
#include "stoker/table/text/record_cursor.h"

namespace stoker {

/// Turns the records of one text format into columns.
class RowBuilder {
 public:
  virtual ~RowBuilder() = default;

  /// Adds one row, whatever the record holds. Returns why it is an error row, or else "".
  virtual std::string append(const Record& record) = 0;

  /// For each request, why the latest row is an error for it alone, or else "". `append` updates
  /// them in place. Empty for a format whose faults are always the whole row's.
  virtual std::span<const std::string> request_faults() const { return {}; }

  /// The rows added since the last call, as `FileRows::columns`.
  virtual arrow::ArrayVector finish() = 0;

  /// The memory that a row takes beyond the length of its text.
  virtual int64_t row_overhead() const = 0;
};

/// A file of text records. Positions are bytes: an extent has the records that start in it.
class TextFile : public TableFile {
 public:
  using TableFile::TableFile;

  std::vector<Cut> find_cuts(const std::vector<int64_t>& offsets, int64_t tolerance) const final;
  std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const final;

  /// A cursor past the byte order mark and `--skip-rows`.
  RecordCursor open_cursor() const;

  /// Learns from the text's beginning how to scan it, and moves `cursor` past any header.
  virtual std::unique_ptr<RecordScanner> begin(RecordCursor& cursor) const = 0;

 protected:
  /// How much of a file's beginning decides how it is read.
  static constexpr size_t kStartBytes = size_t{16} << 10;

  /// `scanner` is from `begin`, and has just scanned each record that the builder is given.
  virtual std::unique_ptr<RowBuilder> make_builder(const RecordScanner& scanner,
                                                   const Selection& selection) const = 0;

 private:
  class Reader;

  /// The first record that starts at or after `offset`, found by scanning on from the nearest place
  /// that is known, or else from `first`.
  TextPlace scan_to(int64_t offset, TextPlace first, RecordScanner& scanner) const;
  void remember(TextPlace place) const;

  mutable std::mutex scanning_;  ///< Readers take turns, so that no stretch is scanned twice.
  mutable std::mutex known_mutex_;
  mutable std::map<int64_t, int64_t> known_lines_;  ///< By the offset of a record's start.
};

/// The reason of an error row whose bytes are not UTF-8.
inline constexpr std::string_view kNotUtf8 =
    "not valid UTF-8; if the file has another encoding, name it with --encoding";

/// `text` with each byte that is not part of a UTF-8 character spelled out, as in \xE9.
std::string escape_invalid_utf8(std::string_view text);

}  // namespace stoker
