#include "stoker/table/csv/csv_layout.h"

#include <algorithm>
#include <map>
#include <span>

#include "stoker/table/csv/csv_header.h"
#include "stoker/table/csv/csv_quoting.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

constexpr std::string_view kCommonDelimiters = ",;\t|";
constexpr size_t kCsvSampleBytes = size_t{16} << 10;
constexpr size_t kCsvSampleRows = 30;

struct SampledRow {
  std::vector<CsvScanner::Field> fields;
  size_t filled = 0;  ///< Fields, less the empty ones at the end; 0 if the quotes are broken.
  int64_t lines_before = 0;
};
using SampledRows = std::vector<SampledRow>;

/// Counts the line ends outside quotes. A CR alone is as often part of a text, which pandas and
/// Python's csv module can leave unquoted, but it is not part of a column's name.
bool has_cr_line_ends(std::string_view start, bool has_header) {
  if (start.find('\r') == start.npos) return false;
  if (start.find('\n') == start.npos) return true;
  std::string ends;
  bool is_quoted = false;
  for (size_t at = 0; at < start.size(); ++at) {
    is_quoted ^= start[at] == '"';
    if (is_quoted || (start[at] != '\r' && start[at] != '\n')) continue;
    const size_t after = std::min(start.find_first_not_of('\r', at), start.size());
    const bool is_lf = start.substr(after).starts_with('\n');
    ends += is_lf ? '\n' : '\r';
    at = is_lf ? after : after - 1;
  }
  if (has_header && ends.starts_with('\r')) return true;
  return 2 * std::ranges::count(ends, '\r') > std::ssize(ends) &&
         (ends.front() == '\r' || ends.back() == '\r');
}

/// The beginning of a file.
class CsvSample {
 public:
  CsvSample(std::string_view text, bool is_all, Quoting quoting, bool has_header)
      : text_(text),
        is_all_(is_all),
        cr_ends_lines_(has_cr_line_ends(text, has_header)),
        quoting_(quoting) {}

  CsvSeparators separators(char delimiter) const { return {delimiter, cr_ends_lines_}; }

  /// The common delimiters that occur in it.
  std::string delimiters() const {
    std::string found(kCommonDelimiters);
    std::erase_if(found, [&](char delimiter) { return text_.find(delimiter) == text_.npos; });
    return found;
  }

  /// Its first rows, split at `delimiter`.
  const SampledRows& rows(char delimiter) {
    const auto [entry, is_new] = rows_.try_emplace(delimiter);
    SampledRows& rows = entry->second;
    if (!is_new) return rows;

    FileQuoting quoting(quoting_, delimiter);
    QuotingDetector scanner(separators(delimiter), quoting);
    scanner.only_sample();
    int64_t lines = 0;
    for (std::string_view rest = text_; !rest.empty() && rows.size() < kCsvSampleRows;) {
      const std::optional<Record> record = scanner.scan(rest, is_all_);
      if (!record) break;
      // With another delimiter than the true one, a quoted field can look broken.
      const size_t filled = scanner.fault().empty() ? scanner.filled_fields() : 0;
      if (record->is_row) rows.push_back({scanner.fields(), filled, lines});
      lines += record->lines;
      rest.remove_prefix(record->length);
    }
    return rows;
  }

 private:
  std::string_view text_;
  bool is_all_;
  bool cr_ends_lines_;
  Quoting quoting_;
  std::map<char, SampledRows> rows_;
};

/// Whether a semicolon after `text` would end an HTML entity, as in "&amp;".
bool begins_entity(std::string_view text) {
  const size_t start = text.find_last_of("& ");
  constexpr size_t kLongestEntity = 8;
  return start != text.npos && text[start] == '&' && text.size() - start <= kLongestEntity &&
         text.size() - start > 2;
}

/// Whether the row has a delimiter that is not punctuation, as the commas are in "Late, again" and
/// "over 1,000 people".
bool is_divided(const SampledRow& row, char delimiter) {
  if (row.filled == 0) return false;
  for (size_t index = 1; index < row.fields.size(); ++index) {
    const CsvScanner::Field& before = row.fields[index - 1];
    const CsvScanner::Field& after = row.fields[index];
    if (delimiter == ';' && !before.is_quoted && begins_entity(before.text)) continue;
    if (delimiter == '\t' || before.is_quoted || after.is_null()) return true;
    const bool is_in_number = !before.text.empty() &&
                              is_numeric_cell(before.text.substr(before.text.size() - 1)) &&
                              !after.is_quoted && is_numeric_cell(after.text.substr(0, 1)) &&
                              delimiter == ',' && before.text.find(' ') != std::string_view::npos;
    const bool has_number = (index == 1 && is_numeric_cell(before.text)) ||
                            (index + 1 == row.fields.size() && is_numeric_cell(after.text));
    if (has_number || (!after.is_padded && !is_in_number)) return true;
  }
  return false;
}

bool are_most_divided(const SampledRows& rows, char delimiter) {
  const auto divided = [&](const SampledRow& row) { return is_divided(row, delimiter); };
  return 2 * std::ranges::count_if(rows, divided) > std::ssize(rows);
}

struct UsualWidth {
  size_t fields = 0;
  double share = 0;  ///< Of the rows.
};

/// The number of fields that most rows have; of equals, the earliest.
UsualWidth find_usual_width(const SampledRows& rows) {
  const auto width_of = [](const SampledRow& row) { return row.fields.size(); };
  UsualWidth usual;
  for (const SampledRow& row : rows) {
    const double share = static_cast<double>(std::ranges::count(rows, width_of(row), width_of)) /
                         static_cast<double>(rows.size());
    if (share > usual.share) usual = {width_of(row), share};
  }
  return usual;
}

[[noreturn]] void refuse_two_delimiters(std::string_view what, const std::string& path,
                                        std::string_view found) {
  throw InputError("the {} of {} could be divided at '{}' or at '{}'; name one with --delimiter",
                   what, path, found[0], found[1]);
}

/// The delimiter that divides the header.
char find_header_delimiter(CsvSample& sample, char usual, const std::string& path) {
  std::string found = sample.delimiters();
  std::erase_if(found, [&](char delimiter) {
    return sample.rows(delimiter).empty() || sample.rows(delimiter)[0].filled <= 1;
  });
  if (found.size() <= 1) return found.empty() ? usual : found[0];

  // A name can hold another delimiter, as in `id;price, net`. The rows below then tell.
  std::erase_if(found, [&](char delimiter) {
    const SampledRows& all = sample.rows(delimiter);
    const std::span rows(all.data(), std::min<size_t>(all.size(), 10));
    return 2 * std::ranges::count(rows, rows[0].filled, &SampledRow::filled) <= std::ssize(rows);
  });
  if (found.size() == 1) return found[0];
  if (found.empty() || found.find(usual) != std::string::npos) return usual;
  refuse_two_delimiters("header", path, found);
}

/// The delimiter that divides most rows and gives the most of them one width.
char find_row_delimiter(CsvSample& sample, char usual, const std::string& path) {
  if (usual == '\t') return usual;
  std::string found;
  double best = 0;
  for (const char delimiter : sample.delimiters()) {
    if (!are_most_divided(sample.rows(delimiter), delimiter)) continue;
    const double share = find_usual_width(sample.rows(delimiter)).share;
    if (share > best) found.clear();
    if (share >= best) found += delimiter;
    best = std::max(best, share);
  }
  if (found.empty()) return CsvSeparators::kNoDelimiter;
  if (found.find('\t') != std::string::npos) return '\t';
  if (found.size() > 1) refuse_two_delimiters("rows", path, found);
  return found[0];
}

/// The header of the table below a title: if most rows agree on having more fields than the first,
/// the first row with at least that many. Rows whose last cells are empty have fewer than a header.
const SampledRow* find_wider_table(const SampledRows& rows) {
  for (const SampledRow& row : rows) {
    const auto count = std::ranges::count(rows, row.filled, &SampledRow::filled);
    if (row.filled > std::max<size_t>(rows[0].filled, 1) && count >= 2 &&
        2 * count >= std::ssize(rows)) {
      return &*std::ranges::find_if(
          rows, [&](const SampledRow& other) { return other.filled >= row.filled; });
    }
  }
  return nullptr;
}

/// `line` is the number of the sample's first line.
void refuse_title(CsvSample& sample, char delimiter, bool is_given, const std::string& path,
                  int64_t line) {
  // A title says nothing about the delimiter of the table below it.
  const SampledRow& header = sample.rows(delimiter)[0];
  const bool is_known = header.filled > 1 || is_given;
  for (const char candidate : is_known ? std::string(1, delimiter) : sample.delimiters()) {
    const SampledRow* table = find_wider_table(sample.rows(candidate));
    if (!table) continue;
    throw InputError(
        "{}: line {} has fewer fields than the {} of the rows below it; if it is a title, add "
        "--skip-rows {}, if it is a row, add --no-header, and if it is the header, name every "
        "column in it{}",
        path, line + header.lines_before, table->filled, line - 1 + table->lines_before,
        is_known ? ""
                 : fmt::format(" or, for a single column, add --delimiter {}",
                               candidate == '\t' ? "," : "tab"));
  }
}

FirstRows cells_of(const SampledRows& rows) {
  FirstRows cells;
  for (const SampledRow& row : rows) {
    auto& texts = cells.emplace_back();
    for (const CsvScanner::Field& field : row.fields) texts.push_back(field.text);
  }
  if (!rows.empty() && rows[0].filled > 0) cells[0].resize(rows[0].filled);
  return cells;
}

bool is_header_named(const ReadOptions& options, const SampledRow& header) {
  // Escapes aside: the sample does not settle what they are.
  const auto bare = [](std::string name) {
    std::erase_if(name, [](char letter) { return letter == '"' || letter == '\\'; });
    return name;
  };
  std::vector<std::string> names;
  for (const CsvScanner::Field& field : header.fields) {
    for (const ColumnRequest& request : options.requests) {
      if (field.has_escapes && request.column &&
          bare(std::string(field.text)) == bare(*request.column)) {
        return true;
      }
    }
    names.emplace_back(field.text);
  }
  return is_any_named(options, names);
}

CsvLayout find_layout_by_header(const TableFile& file, RecordCursor& cursor,
                                std::optional<char> known, char usual) {
  const ReadOptions& options = file.context().options;
  const std::string& path = file.file().path;
  std::string_view start = cursor.peek(kCsvSampleBytes);
  for (size_t bytes = kCsvSampleBytes; start.size() == bytes && bytes < kMaxRowBytes &&
                                       start.find_first_of("\r\n") == start.npos;) {
    start = cursor.peek(bytes *= 4);
  }
  CsvSample sample(start, /*is_all=*/true, options.quoting, /*has_header=*/true);
  const char delimiter = known ? *known : find_header_delimiter(sample, usual, path);
  const SampledRows& rows = sample.rows(delimiter);
  if (rows.empty()) return {sample.separators(delimiter)};

  // Sentences with commas are neither columns nor a table below a title.
  const bool is_named = is_header_named(options, rows[0]);
  const bool is_one_column = !is_named && !known && !is_divided(rows[0], delimiter) &&
                             std::ranges::none_of(sample.delimiters(), [&](char other) {
                               return are_most_divided(sample.rows(other), other);
                             });
  if (is_one_column) {
    refuse_values_as_header(cells_of(sample.rows(CsvSeparators::kNoDelimiter)), path);
  }
  refuse_title(sample, delimiter, options.delimiter.has_value(), path, cursor.place().line);
  if (!is_named && !is_one_column) refuse_values_as_header(cells_of(rows), path);
  return {sample.separators(delimiter)};
}

CsvLayout find_layout_by_rows(const TableFile& file, RecordCursor& cursor,
                              std::optional<char> known, char usual) {
  for (size_t bytes = kCsvSampleBytes;; bytes *= 4) {
    const std::string_view start = cursor.peek(bytes);
    const bool is_all = start.size() < bytes || bytes >= kMaxRowBytes;
    CsvSample sample(start, is_all, file.context().options.quoting, /*has_header=*/false);

    // Rows can be long, and only whole ones tell.
    const size_t wanted = bytes < (size_t{1} << 20) ? 10 : 1;
    const auto lacks_rows = [&](char delimiter) { return sample.rows(delimiter).size() < wanted; };
    if (!is_all && std::ranges::any_of(sample.delimiters() + known.value_or(usual), lacks_rows)) {
      continue;
    }
    const char delimiter = known ? *known : find_row_delimiter(sample, usual, file.file().path);
    const SampledRows& rows = sample.rows(delimiter);
    return {sample.separators(delimiter), find_usual_width(rows).fields,
            !rows.empty() && std::ranges::any_of(rows[0].fields, &CsvScanner::Field::is_padded)};
  }
}

}  // namespace

std::optional<char> take_declared_delimiter(RecordCursor& cursor) {
  const std::string_view start = cursor.peek(kCsvSampleBytes);
  if (!start.starts_with("sep=") || start.find_first_of("\r\n") != 5) return std::nullopt;
  const char declared = start[4];
  LineScanner lines(start, true);
  cursor.next(lines);
  return declared;
}

CsvLayout find_csv_layout(const TableFile& file, RecordCursor& cursor, std::optional<char> known,
                          char usual) {
  return file.context().options.no_header ? find_layout_by_rows(file, cursor, known, usual)
                                          : find_layout_by_header(file, cursor, known, usual);
}

std::optional<char> find_table_in_lines(std::string_view start, bool is_all) {
  CsvSample sample(start, is_all, Quoting::kAuto, /*has_header=*/false);
  for (const char delimiter : sample.delimiters()) {
    const SampledRows& rows = sample.rows(delimiter);
    const UsualWidth width = find_usual_width(rows);
    if (rows.size() < 2 || width.fields < 2 || width.share <= 0.5) continue;

    // Tabs also indent, and the other delimiters also punctuate.
    const auto has_two_values = [](const SampledRow& row) {
      return std::ranges::count(row.fields, false, &CsvScanner::Field::is_null) > 1;
    };
    const auto is_name = [](const CsvScanner::Field& field) {
      return field.text.find(' ') == std::string_view::npos && is_usual_column_name(field.text);
    };
    const bool has_header =
        rows[0].fields.size() == width.fields && std::ranges::any_of(rows[0].fields, is_name);
    if (delimiter == '\t' ? 2 * std::ranges::count_if(rows, has_two_values) >= std::ssize(rows)
                          : has_header && are_most_divided(rows, delimiter)) {
      return delimiter;
    }
  }
  return std::nullopt;
}

}  // namespace stoker
