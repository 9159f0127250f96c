#include <algorithm>
#include <array>
#include <cctype>
#include <span>
#include <vector>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/table/text/line_writer.h"
#include "stoker/table/text/value_text.h"

namespace stoker {
namespace {

/// A signed number such as "-5" or "+1.5", which a spreadsheet shows and does not run.
bool is_signed_number(std::string_view text) {
  return text.size() > 1 && (text[0] == '-' || text[0] == '+') &&
         text.find_first_not_of("0123456789.", 1) == std::string_view::npos &&
         text.find('.') == text.rfind('.') && text.back() != '.';
}

/// Also as "-1.5e-07", "-1,5" and "+3%", since the numbers of CSV input are text.
bool is_written_number(std::string_view text) {
  if (text == "-Infinity" || text == "-inf") return true;
  if (text.ends_with('%')) text.remove_suffix(1);
  std::string number(text.substr(0, text.find_first_of("eE")));
  const std::string_view exponent = text.substr(number.size());
  std::erase(number, ',');
  return is_signed_number(number) && (exponent.empty() || is_signed_number(exponent.substr(1)));
}

// With the full-width forms, which East Asian locales take for the others.
constexpr std::array kFormulaSigns{"=", "+", "-", "\uff1d", "\uff0b", "\uff0d"};
constexpr std::array kFunctionSigns{"@", "\uff20"};

bool starts_with_any(std::string_view text, std::span<const char* const> starts) {
  return std::ranges::any_of(starts, [&](const char* start) { return text.starts_with(start); });
}

/// What `--spreadsheet-safe` alters.
bool begins_as_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, 1).find_first_of("\t\r\n") == 0 || starts_with_any(text, kFunctionSigns) ||
         (starts_with_any(text, kFormulaSigns) && !is_signed_number(text));
}

/// Whether `text` has a function's name before a parenthesis, or calls a program by DDE, as
/// `cmd|'/c calc'!A0` does.
bool has_formula_call(std::string_view text) {
  if (text.find('!', text.find('|')) != std::string_view::npos) return true;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] != '(' && !text.substr(at).starts_with("\uff08")) continue;
    const auto before = static_cast<uint8_t>(text[at - 1]);
    if (std::isalnum(before) || before == '_' || before >= 0x80) return true;
  }
  return false;
}

/// What is altered by default. After an at sign, only a call runs; a mention does not.
bool would_run_as_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (starts_with_any(text, kFunctionSigns)) return has_formula_call(text);
  return starts_with_any(text, kFormulaSigns) && text.size() > 1 && !is_written_number(text);
}

/// Beyond what RFC 4180 asks: the empty string, to tell it from null; outer spaces, which some
/// readers trim; and what a reader could take for a byte order mark or for the separator.
bool needs_csv_quotes(std::string_view text) {
  return text.empty() || text.front() == ' ' || text.back() == ' ' || text.starts_with("\ufeff") ||
         std::ranges::any_of(text, [](char c) {
           return c == ',' || c == '"' || c == '\n' || c == '\r' || c == ';' || c == '\t';
         });
}

class CsvWriter final : public LineWriter {
 public:
  CsvWriter(const TableTarget& target, std::optional<bool> spreadsheet_safe)
      : LineWriter(target), spreadsheet_safe_(spreadsheet_safe) {
    for (int column = 0; column < target.schema->num_fields(); ++column) {
      cell_ = target.schema->field(column)->name();
      add_cell(column, TextKind::kString);
    }
    end_line();
  }

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    std::vector<ValueFormatter> formatters;
    formatters.reserve(rows->num_columns());
    for (int column = 0; column < rows->num_columns(); ++column) {
      formatters.push_back(make_formatter(*rows->schema()->field(column), rows->column(column)));
    }
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      for (int column = 0; column < rows->num_columns(); ++column) {
        add_cell(column, formatters[column](row, cell_));
      }
      end_line();
    }
  }

 private:
  /// Moves `cell_` to the end of the line.
  void add_cell(int column, TextKind kind) {
    if (column > 0) line() += ',';
    if (kind == TextKind::kNull) return;
    if (needs_apostrophe(cell_, kind)) cell_.insert(0, 1, '\'');
    if (needs_csv_quotes(cell_)) {
      append_quoted(cell_);
    } else {
      line() += cell_;
    }
    cell_.clear();
  }

  bool needs_apostrophe(std::string_view text, TextKind kind) const {
    if (kind == TextKind::kLiteral) return false;
    if (spreadsheet_safe_.has_value()) return *spreadsheet_safe_ && begins_as_formula(text);
    // A negative duration or year is in our own words, and calls nothing.
    const bool is_negative_value = kind == TextKind::kWord && text.starts_with('-');
    return !is_negative_value && would_run_as_formula(text);
  }

  void append_quoted(std::string_view text) {
    line() += '"';
    for (size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
      line().append(text, 0, quote + 1) += '"';
      text.remove_prefix(quote + 1);
    }
    line().append(text) += '"';
  }

  std::optional<bool> spreadsheet_safe_;
  std::string cell_;
};

}  // namespace

std::unique_ptr<TableWriter> make_csv_writer(const TableTarget& target,
                                             std::optional<bool> spreadsheet_safe) {
  return std::make_unique<CsvWriter>(target, spreadsheet_safe);
}

}  // namespace stoker
