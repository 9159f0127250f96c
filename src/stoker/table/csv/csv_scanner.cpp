#include "stoker/table/csv/csv_scanner.h"

#include <algorithm>

#include "stoker/table/limits.h"

namespace stoker {
namespace {

constexpr size_t kNone = std::string_view::npos;

int64_t count_line_ends(std::string_view text, char line_end) {
  int64_t count = 0;
  for (size_t at = text.find(line_end); at != kNone; at = text.find(line_end, at + 1)) ++count;
  return count;
}

/// Python's csv module ends lines in CR CR LF on Windows, unless it is told otherwise.
std::string_view without_final_crs(std::string_view text) {
  while (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

}  // namespace

CsvScanner CsvScanner::with_quoting(Quoting quoting) const {
  CsvScanner other(separators_, quoting);
  other.expect(columns_, is_padded_, null_rows_count_);
  return other;
}

void CsvScanner::expect(size_t columns, bool is_padded, bool null_rows_count) {
  columns_ = columns;
  is_padded_ = is_padded;
  null_rows_count_ = null_rows_count;
}

std::optional<Record> CsvScanner::scan(std::string_view text, bool is_all) {
  std::optional<Record> record = split(text, is_all, quoting_);
  if (!record) return record;
  if (fault_.empty()) {
    if (columns_ == 1 && record->content.empty()) return scan_blank_line(text, is_all);
    if (multiline_field_ < 0 || has_expected_fields() || !has_mostly_whole_rows(record->content)) {
      return record;
    }
    fault_ = kClosedLater;
  }

  const std::string_view fault = fault_;
  faulty_text_ = text.substr(0, record->length);
  record = split(text, is_all, Quoting::kNone);
  fault_ = fault;
  return record;
}

std::optional<Record> CsvScanner::split(std::string_view text, bool is_all, Quoting quoting) {
  fields_.clear();
  multiline_field_ = -1;
  fault_ = {};
  Record record;
  const auto broken = [&](size_t at, std::string_view fault) {
    fault_ = fault;
    record.length = at;
    return record;
  };
  const char delimiter = separators_.delimiter;
  const auto ends_line = [end = line_end()](char byte) { return byte == '\n' || byte == end; };
  const auto ends_field = [&](char byte) { return byte == delimiter || ends_line(byte); };

  size_t at = 0;
  size_t end_of_line = 0;
  for (bool is_last = false; !is_last; at += is_last ? 0 : 1) {
    Field field;
    const size_t start = at;
    while (is_padded_ && at < text.size() && text[at] == ' ' && delimiter != ' ') ++at;
    field.is_padded = at > start && start > 0;
    if (quoting != Quoting::kNone && at < text.size() && text[at] == '"') {
      const size_t closing = find_closing_quote(text, at + 1, field);
      if (closing == kNone) {
        if (!is_all) return std::nullopt;
        return broken(text.size(), kNeverClosed);
      }
      field.text = text.substr(at + 1, closing - at - 1);
      field.is_quoted = true;
      if (const int64_t lines = count_line_ends(field.text, line_end()); lines > 0) {
        record.lines += lines;
        multiline_field_ = static_cast<int>(std::min(fields_.size(), kMaxColumns));
      }
      for (at = closing + 1; at < text.size() && !ends_field(text[at]); ++at) {
        if (text[at] == ' ' || text[at] == '\r') continue;
        return broken(at, kClosedEarly);
      }
    } else {
      if (end_of_line <= at) end_of_line = find_line_end(text, at);
      at = std::min(text.substr(0, end_of_line).find(delimiter, at), end_of_line);
      field.text = text.substr(start, at - start);
    }
    is_last = at == text.size() || ends_line(text[at]);
    if (is_last && !field.is_quoted) field.text = without_final_crs(field.text);
    if (fields_.size() > kMaxColumns) {
      if (!field.is_null()) fields_.back() = field;
    } else {
      fields_.push_back(field);
    }
  }

  // What is still to come may continue the last field, or follow a CR with its LF.
  if (!is_all && (at == text.size() || text.substr(at) == "\r")) return std::nullopt;
  record.content = without_final_crs(text.substr(0, at));
  record.length = at;
  if (at < text.size()) {
    record.length += text.substr(at, 2) == "\r\n" ? 2 : 1;
    ++record.lines;
  }
  record.is_row = !is_blank();
  return record;
}

/// In a file of one column, a blank line is how DuckDB, polars and Arrow write a null. Leaving it
/// out would move every later row. Those that end the file move none, and editors add them.
std::optional<Record> CsvScanner::scan_blank_line(std::string_view text, bool is_all) {
  if (blank_bytes_ == 0) {
    const size_t next_row = text.find_first_not_of("\r\n");
    if (next_row == kNone) {
      if (!is_all) return std::nullopt;
      return Record{text.size(), count_line_ends(text, line_end()), {}, /*is_row=*/false};
    }
    blank_bytes_ = text.find_last_of(separators_.cr_ends_lines ? "\r\n" : "\n", next_row) + 1;
  }
  std::optional<Record> record = split(text, is_all, quoting_);
  record->is_row = true;
  blank_bytes_ -= std::min(blank_bytes_, record->length);
  return record;
}

size_t CsvScanner::find_closing_quote(std::string_view text, size_t from, Field& field) const {
  const size_t first = from;
  while (true) {
    const size_t at = text.find('"', from);
    if (at == kNone) return kNone;
    if (quoting_ == Quoting::kRfc4180) {
      if (text.substr(at, 2) != "\"\"") return at;
      field.has_escapes = true;
      from = at + 2;
    } else {
      const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
      if (backslashes % 2 == 0) {
        field.has_escapes = text.substr(first, at - first).find('\\') != kNone;
        return at;
      }
      from = at + 1;
    }
  }
}

size_t CsvScanner::find_line_end(std::string_view text, size_t from) const {
  if (!separators_.cr_ends_lines) return std::min(text.find('\n', from), text.size());
  while (from < text.size() && text[from] != '\r' && text[from] != '\n') ++from;
  return from;
}

std::string_view CsvScanner::take_line(std::string_view& text) const {
  const std::string_view line = text.substr(0, find_line_end(text, 0));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return without_final_crs(line);
}

bool CsvScanner::has_mostly_whole_rows(std::string_view lines) const {
  size_t count = 0;
  size_t whole = 0;
  for (; !lines.empty(); ++count) {
    const size_t delimiters = std::ranges::count(take_line(lines), separators_.delimiter);
    if (delimiters + 1 == columns_) ++whole;
  }
  return columns_ > 1 && 2 * whole > count;
}

bool CsvScanner::is_blank() const {
  if (fields_.size() == 1 && columns_ != 1) {
    return !fields_[0].is_quoted && fields_[0].text.find_first_not_of(" \t") == kNone;
  }
  return !null_rows_count_ && std::ranges::all_of(fields_, &Field::is_null);
}

size_t CsvScanner::filled_fields() const {
  size_t count = fields_.size();
  while (count > 0 && fields_[count - 1].text.empty()) --count;
  return count;
}

bool CsvScanner::has_expected_fields() const {
  return columns_ == 0 || fields_.size() == columns_ ||
         (fields_.size() > columns_ && filled_fields() <= columns_);
}

std::string_view CsvScanner::value(const Field& field, std::string& scratch) const {
  if (!field.has_escapes) return field.text;
  const char escape = quoting_ == Quoting::kRfc4180 ? '"' : '\\';
  scratch.clear();
  for (size_t at = 0; at < field.text.size(); ++at) {
    const char next = at + 1 < field.text.size() ? field.text[at + 1] : char{};
    if (field.text[at] == escape && (next == '"' || next == escape)) {
      ++at;
    }
    scratch += field.text[at];
  }
  return scratch;
}

}  // namespace stoker
