#include "stoker/table/csv/csv_stray_quotes.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "stoker/table/csv/csv_header.h"

namespace stoker {
namespace {

bool has_a_digit(std::string_view text) {
  return text.find_first_of("0123456789") != std::string_view::npos;
}

/// From -1 to 2: the evidence that a line is a row, if it has `value` where a row has `reference`.
/// A number that is all there is to go by must have about the same width, as ids have.
int similarity_of_values(std::string_view value, std::string_view reference, bool is_alone) {
  if (value.empty() || reference.empty()) return value == reference ? 1 : 0;
  if (value == reference) return 2;
  if (is_numeric_cell(value) && is_numeric_cell(reference)) {
    return !is_alone || std::abs(std::ssize(value) - std::ssize(reference)) <= 1 ? 2 : 0;
  }
  if (is_numeric_cell(value) ? !has_a_digit(reference)
                             : is_numeric_cell(reference) && !has_a_digit(value)) {
    return -1;
  }
  return 1;
}

/// Whether the comma between the two is the one in 1,000.
bool splits_thousands(std::string_view before, std::string_view after) {
  return !before.empty() && has_a_digit(before.substr(before.size() - 1)) &&
         std::min(after.find_first_not_of("0123456789"), after.size()) == 3;
}

/// Above 0 if `line` is like the record that `scanner` holds, in its unquoted fields.
int similarity_of_line(std::string_view line, const CsvScanner& scanner) {
  const char delimiter = scanner.separators().delimiter;
  const size_t columns = scanner.columns();
  if (static_cast<size_t>(std::ranges::count(line, delimiter)) + 1 != columns) return 0;

  int similarity = 0;
  for (size_t column = 0; column < columns; ++column) {
    const CsvScanner::Field& reference = scanner.fields()[column];
    const std::string_view value = line.substr(0, line.find(delimiter));
    line.remove_prefix(std::min(value.size() + 1, line.size()));

    // In prose a space follows a comma.
    if (delimiter != '\t' && column > 0 && value.starts_with(' ') && !reference.is_padded) return 0;
    if (delimiter == ',' && columns == 2 && splits_thousands(value, line)) return 0;

    const bool has_like_spaces =
        (value.find(' ') == value.npos) == (reference.text.find(' ') == value.npos);
    if (reference.is_quoted || (delimiter == ',' && !has_like_spaces)) continue;
    similarity += similarity_of_values(value, reference.text, delimiter != '\t' && columns == 2);
  }
  return similarity;
}

/// The first line after `record` that is not blank; empty if there is none.
std::optional<std::string_view> line_after(const CsvScanner& scanner, const Record& record,
                                           std::string_view text, bool is_all) {
  text.remove_prefix(std::min(text.find_first_not_of("\r\n", record.length), text.size()));
  const size_t size = text.size();
  const std::string_view line = scanner.take_line(text);
  if (!is_all && text.empty() && line.size() == size) return std::nullopt;
  return line;
}

std::optional<uint64_t> leading_row_number(std::string_view line, char delimiter) {
  line = line.substr(0, line.find(delimiter));
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), number);
  return error == std::errc() && end == line.end() ? std::optional(number) : std::nullopt;
}

/// Whether the rows after `record` go on counting from its number, which shows that none is
/// missing. Labels, ratings and the ids of groups also go up by one now and then. The lines of the
/// record then have numbers near its own, and more rows must follow suit.
std::optional<bool> is_numbered_row(const CsvScanner& scanner, const Record& record,
                                    std::string_view text, bool is_all) {
  constexpr uint64_t kNearNumbers = 100;
  const char delimiter = scanner.separators().delimiter;
  const std::optional<uint64_t> number = leading_row_number(record.content, delimiter);
  if (!number) return false;
  uint64_t rows_needed = 1;
  bool repeats = false;
  std::string_view lines = record.content;
  for (scanner.take_line(lines); !lines.empty();) {
    const std::optional<uint64_t> inner = leading_row_number(scanner.take_line(lines), delimiter);
    repeats |= inner == *number || inner == *number + 1;
    if (inner && std::max(*inner, *number) - std::min(*inner, *number) < kNearNumbers)
      rows_needed = 4;
  }

  CsvScanner ahead = scanner.with_quoting(scanner.quoting());
  text.remove_prefix(record.length);
  for (uint64_t rows = 0; rows < rows_needed;) {
    if (text.empty() && is_all) return rows > 0 && !repeats;
    const std::optional<Record> next = text.empty() ? std::nullopt : ahead.scan(text, is_all);
    if (!next) return std::nullopt;
    text.remove_prefix(next->length);
    if (next->is_row && leading_row_number(next->content, delimiter) != *number + ++rows)
      return false;
  }
  return true;
}

}  // namespace

std::optional<bool> may_be_several_rows(const CsvScanner& scanner, const Record& record,
                                        std::string_view text, bool is_all) {
  const int field = scanner.multiline_field();
  if (field < 0 || scanner.columns() < 2 || !scanner.is_well_formed()) return false;

  int64_t lines = 0;
  int64_t rows = 0;
  int64_t similarity = 0;
  for (std::string_view rest = record.content; !rest.empty();) {
    const std::string_view line = scanner.take_line(rest);
    if (line.empty()) continue;
    // The line that holds all of the record's other fields says nothing by being like them.
    const bool has_other_fields =
        lines++ == 0 ? std::cmp_equal(field + 1, scanner.columns()) : rest.empty() && field == 0;
    const int of_line = has_other_fields ? 0 : similarity_of_line(line, scanner);
    if (has_other_fields || of_line > 0) ++rows;
    similarity += std::max(of_line, 0);
  }
  const char delimiter = scanner.separators().delimiter;
  // A doubled quote speaks for a real writer, and prose has commas but few of the other delimiters.
  const bool is_escaped =
      scanner.quoting() == Quoting::kRfc4180 && scanner.fields()[field].has_escapes;
  const int needed = is_escaped ? 4 : delimiter == ',' ? 2 : 1;
  if (2 * rows <= lines || similarity < needed) return false;

  const std::optional<bool> is_numbered = is_numbered_row(scanner, record, text, is_all);
  return is_numbered ? std::optional(!*is_numbered) : std::nullopt;
}

std::optional<bool> may_be_part_of_a_row(const CsvScanner& scanner, const Record& record,
                                         std::string_view text, bool is_all) {
  const std::string_view last = scanner.fields().back().text;
  if (scanner.columns() < 2 || !last.starts_with('"') || std::ranges::count(last, '"') % 2 == 0) {
    return false;
  }
  const std::optional<std::string_view> next = line_after(scanner, record, text, is_all);
  if (!next) return std::nullopt;
  return !next->empty() && next->find(scanner.separators().delimiter) == std::string_view::npos;
}

}  // namespace stoker
