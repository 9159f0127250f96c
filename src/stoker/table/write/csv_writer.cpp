#include <algorithm>
#include <array>
#include <vector>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/table/write/line_writer.h"
#include "stoker/table/write/value_text.h"

namespace stoker {
namespace {

/// A signed number such as "-5" or "+1.5", which a spreadsheet shows and does not run.
bool is_signed_number(std::string_view text) {
  return text.size() > 1 && (text[0] == '-' || text[0] == '+') &&
         text.find_first_not_of("0123456789.", 1) == std::string_view::npos &&
         text.find('.') == text.rfind('.') && text.back() != '.';
}

bool would_run_as_formula(std::string_view text) {
  // The last four are the full-width forms, which East Asian locales take for the first four.
  constexpr std::array kOpenings{"=",  "+",      "-",      "@",      "\t",    "\r",
                                 "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return std::ranges::any_of(kOpenings,
                             [&](const char* start) { return text.starts_with(start); }) &&
         !is_signed_number(text);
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
  CsvWriter(const TableTarget& target, bool spreadsheet_safe)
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
    if (spreadsheet_safe_ && kind != TextKind::kLiteral && would_run_as_formula(cell_)) {
      cell_.insert(0, 1, '\'');
    }
    if (needs_csv_quotes(cell_)) {
      append_quoted(cell_);
    } else {
      line() += cell_;
    }
    cell_.clear();
  }

  void append_quoted(std::string_view text) {
    line() += '"';
    for (size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
      line().append(text, 0, quote + 1) += '"';
      text.remove_prefix(quote + 1);
    }
    line().append(text) += '"';
  }

  bool spreadsheet_safe_;
  std::string cell_;
};

}  // namespace

std::unique_ptr<TableWriter> make_csv_writer(const TableTarget& target,
                                             std::optional<bool> spreadsheet_safe) {
  return std::make_unique<CsvWriter>(target, spreadsheet_safe.value_or(false));
}

}  // namespace stoker
