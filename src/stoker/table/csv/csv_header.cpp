#include "stoker/table/csv/csv_header.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>

#include <fmt/ranges.h>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_names.h"

namespace stoker {
namespace {

/// Years and dates are kinds of their own, since they also name columns of numbers.
enum class CellShape { kEmpty, kWords, kSentence, kNumber, kYear, kDate, kAddress };

constexpr size_t kMostWordsInAName = 3;

/// Two characters of a script without spaces count as a word.
size_t count_cell_words(std::string_view cell) {
  size_t words = 0;
  size_t ideographs = 0;
  for (size_t at = 0; at < cell.size(); ++at) {
    if (cell[at] != ' ' && (at == 0 || cell[at - 1] == ' ')) ++words;
    const auto byte = static_cast<uint8_t>(cell[at]);
    if (0xe3 <= byte && byte <= 0xe9) ++ideographs;  // The first byte of U+3000 to U+9FFF.
  }
  return std::max(words, ideographs / 2);
}

CellShape kind_of_cell(std::string_view cell) {
  if (cell.empty()) return CellShape::kEmpty;
  if (is_numeric_cell(cell)) {
    if (cell.size() == 4 && cell.find_first_not_of("0123456789") == cell.npos && "1900" <= cell &&
        cell < "2100") {
      return CellShape::kYear;
    }
    const bool is_date =
        cell.find_first_of(":/") != cell.npos || std::ranges::count(cell.substr(1), '-') > 1;
    return is_date ? CellShape::kDate : CellShape::kNumber;
  }

  constexpr std::array kStops = {".",      "!",      "?",      "\u2026", "\u3002",
                                 "\uff01", "\uff1f", "\u061f", "\u0964"};
  const auto ends_it = [&](const char* stop) { return cell.ends_with(stop); };
  const bool has_emoji = cell.find("\xf0\x9f") != cell.npos;
  if (count_cell_words(cell) > kMostWordsInAName || std::ranges::any_of(kStops, ends_it) ||
      has_emoji || cell.find("://") != cell.npos) {
    return CellShape::kSentence;
  }
  // A file's name, a host or an e-mail address.
  const size_t dot = cell.rfind('.');
  const bool has_suffix = dot != cell.npos && cell.size() - dot <= 5 && cell[dot + 1] != ' ';
  return has_suffix ? CellShape::kAddress : CellShape::kWords;
}

/// The cells of a column below the first row that are not empty.
std::vector<std::string_view> cells_below(const FirstRows& rows, size_t column) {
  std::vector<std::string_view> cells;
  for (size_t row = 1; row < rows.size(); ++row) {
    const std::string_view cell = column < rows[row].size() ? trimmed_cell(rows[row][column]) : "";
    if (!cell.empty()) cells.push_back(cell);
  }
  return cells;
}

/// The kind of more than half of `cells`, or else kWords.
CellShape usual_kind(const std::vector<std::string_view>& cells) {
  std::map<CellShape, size_t> counts;
  for (const std::string_view cell : cells) {
    const CellShape kind = kind_of_cell(cell);
    if (2 * ++counts[kind] > cells.size()) return kind;
  }
  return CellShape::kWords;
}

std::string_view last_cell_word(std::string_view cell) {
  return cell.substr(cell.find_last_of(" _.") + 1);
}

/// A single column has no other to speak for it, so a few words are a name only with a reason.
bool is_value_of_one_column(std::string_view cell, const std::vector<std::string_view>& below) {
  const CellShape kind = kind_of_cell(cell);
  if (kind == CellShape::kSentence || (kind == CellShape::kNumber && cell != "0")) return true;
  if (kind != CellShape::kWords && kind == usual_kind(below)) return true;
  const size_t words = count_cell_words(cell);
  if (words <= 1) return false;

  if (!below.empty() && count_cell_words(below[0]) == 1 && is_usual_column_name(below[0])) {
    return !is_usual_column_name(cell);  // A title above the header.
  }
  const auto most_below = [&](const auto& test) {
    return 2 * std::ranges::count_if(below, test) > std::ssize(below);
  };
  if (is_usual_column_name(cell)) {
    return most_below([&](auto other) { return last_cell_word(other) == last_cell_word(cell); });
  }
  return !most_below([&](auto other) { return count_cell_words(other) > 2 * words + 1; });
}

/// pandas numbers the columns that have no names, after the empty name of its index.
bool are_column_numbers(const std::vector<std::string_view>& cells) {
  const size_t first = cells[0].empty() ? 1 : 0;
  for (size_t index = first; index < cells.size(); ++index) {
    if (cells[index] != std::to_string(index - first)) return false;
  }
  return true;
}

/// Whether some cell is plainly a value, and none is plainly a name.
bool is_row_of_values(const FirstRows& rows) {
  if (rows[0].size() == 1) {
    return is_value_of_one_column(trimmed_cell(rows[0][0]), cells_below(rows, 0));
  }
  if (are_column_numbers(rows[0])) return false;

  bool has_value = false;
  for (size_t column = 0; column < rows[0].size(); ++column) {
    const std::string_view cell = trimmed_cell(rows[0][column]);
    const std::vector<std::string_view> below = cells_below(rows, column);
    const CellShape kind = kind_of_cell(cell);
    const CellShape usual = usual_kind(below);
    const bool is_text = kind == CellShape::kWords || kind == CellShape::kSentence;
    const bool is_index = column == 0 && cell.empty() && !below.empty() && below[0] == "0";
    if (is_index || (is_text && usual != CellShape::kWords && usual != CellShape::kSentence) ||
        (count_cell_words(cell) == 1 && is_usual_column_name(cell))) {
      return false;
    }
    has_value |= kind == CellShape::kSentence || (!is_text && kind == usual);
  }
  return has_value;
}

}  // namespace

bool is_any_named(const ReadOptions& options, const std::vector<std::string>& names) {
  std::vector<std::string> given = options.keep.value_or(std::vector<std::string>());
  for (const ColumnRequest& request : options.requests) {
    std::ranges::move(named_columns(request), std::back_inserter(given));
  }
  if (given.empty()) return false;
  for (std::string& name : given) name = fold_name(name);
  std::ranges::sort(given);
  return std::ranges::any_of(names, [&](const std::string& name) {
    return !name.empty() && std::ranges::binary_search(given, fold_name(name));
  });
}

void refuse_values_as_header(const FirstRows& rows, const std::string& path) {
  if (rows.empty() || !is_row_of_values(rows)) return;
  throw InputError(
      "the first line of {} looks like a row and not a header: \"{:.80}\"; if it is a row, add "
      "--no-header, if it is the header, name a column of it with --column, and if it is a title, "
      "add --skip-rows",
      path, printable(fmt::format("{}", fmt::join(rows[0], ", "))));
}

bool is_usual_column_name(std::string_view cell) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"abstract", "answer", "body",     "caption",  "comment", "content",  "description",
       "feedback", "id",     "label",    "message",  "name",    "note",     "path",
       "prompt",   "query",  "question", "response", "review",  "sentence", "summary",
       "text",     "title",  "tweet",    "url",      "uuid"});
  std::string word = fold_name(last_cell_word(cell));
  if (word.ends_with('s')) word.pop_back();
  return cell.ends_with("Id") || cell == "id_str" || std::ranges::count(kNames, word) > 0;
}

bool is_numeric_cell(std::string_view cell) {
  const size_t digit = cell.find_first_of("0123456789");
  return digit != cell.npos && cell.find_first_not_of(" +-.$") == digit &&
         cell.find_first_not_of("0123456789+-.,:/% eETZ", digit) == cell.npos;
}

}  // namespace stoker
