#include "stoker/table/text/text_file.h"

#include <algorithm>
#include <iterator>

#include <utf8proc.h>

#include "stoker/base/blocking.h"
#include "stoker/table/files/signatures.h"

namespace stoker {

class TextFile::Reader final : public ExtentReader {
 public:
  Reader(const TextFile& file, Extent extent, const Selection& selection)
      : file_(file),
        end_(extent.end),
        cursor_(file.open_cursor()),
        scanner_(file.begin(cursor_)),
        builder_(file.make_builder(*scanner_, selection)),
        first_(cursor_.place()) {
    if (extent.begin <= first_.offset) return;
    if (scanner_->entry() == RecordScanner::Entry::kByScanning) {
      move_to(file.scan_to(extent.begin, first_, *scanner_));
    } else {
      move_to({.offset = extent.begin - 1, .line = 0});
      cursor_.next(*scanner_);  // The rest of a line that an earlier extent has.
      uncounted_ = cursor_.place();
    }
  }

  int64_t skip(int64_t rows) override {
    int64_t skipped = 0;
    while (skipped < rows && next_row(RecordCursor::kForever)) ++skipped;
    return skipped;
  }

  std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) override {
    FileRows rows;
    const std::span<const std::string> faults = builder_->request_faults();
    rows.request_errors.resize(faults.size());
    const int64_t overhead = builder_->row_overhead();
    for (int64_t bytes = 0; rows.count < max_rows && bytes < max_bytes; ++rows.count) {
      // Rows that have come from a pipe do not wait for those that have not.
      const std::optional<Record> record =
          next_row(rows.count == 0 ? RecordCursor::kForever : std::chrono::milliseconds(1));
      if (!record) break;
      bytes += std::ssize(record->content) + overhead;
      const auto error = [&](const std::string& fault) {
        return RowError{rows.count, fmt::format("{} line {}: {}",
                                                escape_invalid_utf8(file_.file().relative_path),
                                                line_of(*record), fault)};
      };
      if (const std::string fault = builder_->append(*record); !fault.empty()) {
        rows.errors.push_back(error(fault));
      }
      for (size_t request = 0; request < faults.size(); ++request) {
        if (!faults[request].empty())
          rows.request_errors[request].push_back(error(faults[request]));
      }
    }
    if (rows.count == 0) return std::nullopt;
    rows.columns = builder_->finish();
    return rows;
  }

  int64_t stored_offset() const override { return cursor_.stored_offset(); }

 private:
  void move_to(TextPlace place) {
    cursor_ = RecordCursor(file_, open_stored_bytes(file_, place.offset), place);
  }

  std::optional<Record> next_row(RecordCursor::Timeout timeout) {
    while (cursor_.place().offset < end_) {
      last_ = cursor_.place();
      std::optional<Record> record = cursor_.next(*scanner_, timeout);
      if (!record || record->is_row) return record;
    }
    if (last_ && !uncounted_) file_.remember({last_->offset, last_->line + lines_before_});
    return std::nullopt;
  }

  /// The lines before an extent are counted only once an error needs their number.
  int64_t line_of(const Record& record) {
    if (uncounted_) {
      lines_before_ = file_.scan_to(uncounted_->offset, first_, *scanner_).line - uncounted_->line;
      uncounted_.reset();
    }
    return lines_before_ + cursor_.place().line - record.lines;
  }

  const TextFile& file_;
  int64_t end_;
  RecordCursor cursor_;
  std::unique_ptr<RecordScanner> scanner_;
  std::unique_ptr<RowBuilder> builder_;
  TextPlace first_;                     ///< Of the file's first record after any header.
  std::optional<TextPlace> last_;       ///< Of the latest record: the next extent is near it.
  std::optional<TextPlace> uncounted_;  ///< The extent's start, while its true line is unknown.
  int64_t lines_before_ = 0;            ///< What the cursor's line numbers lack.
};

std::vector<Cut> TextFile::find_cuts(const std::vector<int64_t>& offsets, int64_t) const {
  RecordCursor cursor = open_cursor();
  if (!cursor.is_seekable() || begin(cursor)->entry() == RecordScanner::Entry::kImpossible) {
    return {};
  }
  std::vector<Cut> cuts;
  cuts.reserve(offsets.size());
  for (const int64_t offset : offsets) cuts.push_back({offset, offset});
  return cuts;
}

std::unique_ptr<ExtentReader> TextFile::read(Extent extent, const Selection& selection) const {
  return std::make_unique<Reader>(*this, extent, selection);
}

RecordCursor TextFile::open_cursor() const {
  RecordCursor cursor(*this, open_text(*this), {});
  const std::string_view start = cursor.peek(kStartBytes);
  refuse_other_than_text(file().path, start);
  LineScanner lines(start, true);
  if (start.starts_with(kByteOrderMark)) cursor.advance(kByteOrderMark.size());
  for (int64_t line = 0; line < context().options.skip_rows && cursor.next(lines);) ++line;
  return cursor;
}

TextPlace TextFile::scan_to(int64_t offset, TextPlace first, RecordScanner& scanner) const {
  std::unique_lock turn(scanning_, std::try_to_lock);
  if (!turn) {
    const BlockingScope blocking;
    turn.lock();
  }

  TextPlace known = first;
  {
    const std::lock_guard lock(known_mutex_);
    const auto after = known_lines_.upper_bound(offset);
    if (after != known_lines_.begin()) known = {std::prev(after)->first, std::prev(after)->second};
  }

  constexpr int64_t kBytesBetweenKnownPlaces = int64_t{1} << 20;
  RecordCursor cursor(*this, open_stored_bytes(*this, known.offset), known);
  TextPlace last = known;
  while (cursor.place().offset < offset) {
    last = cursor.place();
    if (last.offset - known.offset > kBytesBetweenKnownPlaces) remember(known = last);
    if (!cursor.next(scanner)) break;
  }
  remember(last);
  return cursor.place();
}

void TextFile::remember(TextPlace place) const {
  const std::lock_guard lock(known_mutex_);
  known_lines_.emplace(place.offset, place.line);
}

std::string escape_invalid_utf8(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code_point);
    if (length > 0) {
      escaped += text.substr(0, length);
    } else {
      escaped += fmt::format("\\x{:02X}", static_cast<uint8_t>(text.front()));
    }
    text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return escaped;
}

}  // namespace stoker
