#include "stoker/table/workbook/sheet.h"

#include <algorithm>
#include <span>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

struct SheetCell {
  int row = 0;
  int column = 0;
  CellKind kind = CellKind::kText;
  std::string_view text;
};

using SheetRow = std::vector<SheetCell>;

/// Calls `visit` with the filled cells of each row from `first_row` on, until it returns false.
template <class Visit>
void for_each_sheet_row(const arrow::RecordBatchVector& cells, int64_t first_row,
                        const Visit& visit) {
  SheetRow row;
  for (const auto& batch : cells) {
    const auto rows = std::static_pointer_cast<arrow::Int32Array>(batch->column(0));
    const auto columns = std::static_pointer_cast<arrow::Int32Array>(batch->column(1));
    const auto kinds = std::static_pointer_cast<arrow::UInt8Array>(batch->column(2));
    const auto texts = std::static_pointer_cast<arrow::StringArray>(batch->column(3));
    for (int64_t at = 0; at < batch->num_rows(); ++at) {
      if (rows->Value(at) < first_row) continue;
      if (!row.empty() && row[0].row != rows->Value(at)) {
        if (!visit(row)) return;
        row.clear();
      }
      row.push_back({rows->Value(at), columns->Value(at), static_cast<CellKind>(kinds->Value(at)),
                     texts->GetView(at)});
    }
  }
  if (!row.empty()) visit(row);
}

/// As in AB12.
std::string address_of_cell(const SheetCell& cell) {
  std::string letters;
  for (int number = cell.column + 1; number > 0; number = (number - 1) / 26) {
    letters.insert(letters.begin(), static_cast<char>('A' + (number - 1) % 26));
  }
  return letters + std::to_string(cell.row + 1);
}

/// A title ends to the left of most rows below it. A header does not, even if it has empty cells.
void refuse_sheet_title(std::span<const SheetRow> rows, const std::string& path) {
  const auto is_wider = [&](const SheetRow& row) {
    return row.back().column > rows[0].back().column;
  };
  const auto wider = std::ranges::count_if(rows, is_wider);
  if (wider < 2 || 2 * wider < std::ssize(rows)) return;
  const size_t most = std::ranges::max(rows, {}, &SheetRow::size).size();
  const auto header = std::ranges::find_if(
      rows, [&](const SheetRow& row) { return is_wider(row) && 2 * row.size() > most; });
  throw InputError(
      "{}: row {} has fewer cells than the rows below it; if it is a title, add --skip-rows {}, if "
      "it is the header, name every column in it, and if it is data, add --no-header",
      path, rows[0][0].row + 1,
      (header == rows.end() ? *std::ranges::find_if(rows, is_wider) : *header)[0].row);
}

/// A column's name can be a number or a whole question. But where no cell is a plain name, or one
/// is among numbers and dates, the row is as likely to be data. One cell above a gap may be a
/// title.
void refuse_data_as_header(std::span<const SheetRow> rows, const std::string& path) {
  const SheetRow& header = rows[0];
  const bool stands_apart =
      header.size() == 1 && rows.size() > 1 && rows[1][0].row > header[0].row + 1;
  const auto is_text = [](const SheetCell& cell) { return cell.kind == CellKind::kText; };
  const auto is_name = [&](const SheetCell& cell) {
    const auto spaces = std::ranges::count(cell.text, ' ');
    const bool ends_sentence = spaces > 0 && cell.text.find_last_of(".!?") + 1 == cell.text.size();
    return is_text(cell) && spaces < 4 && cell.text.size() <= 60 && !ends_sentence;
  };
  const int fewest_names = std::ranges::all_of(header, is_text) ? 1 : 2;
  if (!stands_apart && std::ranges::count_if(header, is_name) >= fewest_names) return;
  throw InputError(
      "{}: row {} looks like data or a title, not the names of columns; add --no-header or "
      "--skip-rows or, if it is the header, name the column of texts with --column",
      path, header[0].row + 1);
}

class SheetBuilder {
 public:
  explicit SheetBuilder(const std::string& path) : path_(path) {}

  void take_header(const SheetRow& header) {
    header_ = header;
    for (const SheetCell& cell : header) {
      const std::string_view name = trimmed_cell(cell.text, " \t\r\n");
      if (!name.empty()) column_of(cell).column.name = name;
    }
  }

  void add(const SheetRow& row) {
    const bool is_header = repeats_header(row);
    for (const SheetCell& cell : row) {
      auto& [column, texts] = column_of(cell);
      column.kind = common_kind(column.kind, cell.kind);
      check(texts.AppendNulls(rows_ - texts.length()), path_);
      check<InputError>(texts.Append(cell.text), path_);
      if (is_header) {
        column.faults[rows_] =
            fmt::format("row {}: the header again, as in sheets that were joined", cell.row + 1);
      } else if (cell.kind == CellKind::kError) {
        column.faults[rows_] =
            fmt::format("cell {}: it holds {}", address_of_cell(cell), cell.text);
      } else if (cell.kind == CellKind::kFormula) {
        column.faults[rows_] = fmt::format(
            "cell {}: its formula has not been computed; open the workbook and save it again",
            address_of_cell(cell));
      }
    }
    ++rows_;
  }

  Sheet finish() {
    Sheet sheet{.columns = {}, .rows = rows_};
    for (auto& [position, growing] : columns_) {
      auto& [column, texts] = growing;
      check(texts.AppendNulls(rows_ - texts.length()), path_);
      column.cells = unwrap(texts.Finish(), path_);
      sheet.columns.push_back(std::move(column));
    }
    return sheet;
  }

 private:
  struct GrowingColumn {
    SheetColumn column;
    arrow::StringBuilder texts;
  };

  /// Throws InputError for the header's names in another order, since the rows below it would have
  /// their values in the wrong columns.
  bool repeats_header(const SheetRow& row) const {
    const auto is_text = [](const SheetCell& cell) { return cell.kind == CellKind::kText; };
    if (header_.size() < 2 || !std::ranges::all_of(row, is_text) ||
        !std::ranges::is_permutation(row, header_, {}, &SheetCell::text, &SheetCell::text))
      return false;
    if (std::ranges::equal(row, header_, {}, &SheetCell::text, &SheetCell::text)) return true;
    throw InputError(
        "{}: row {} is the header again in another order; put it in a sheet of its own", path_,
        row[0].row + 1);
  }

  /// Names count from column A, so that they agree between workbooks whatever is empty in each.
  GrowingColumn& column_of(const SheetCell& cell) {
    const auto [found, is_new] = columns_.try_emplace(cell.column);
    if (is_new) found->second.column.name = fmt::format("_c{}", cell.column);
    if (columns_.size() > kMaxColumns) {
      throw InputError("{} has more than the limit of {} columns", path_, kMaxColumns);
    }
    return found->second;
  }

  const std::string& path_;
  SheetRow header_;
  std::map<int, GrowingColumn> columns_;
  int64_t rows_ = 0;
};

}  // namespace

Sheet make_sheet(const arrow::RecordBatchVector& cells, const ReadOptions& options,
                 const std::string& path) {
  constexpr size_t kRowsToCompare = 30;
  SheetBuilder builder(path);
  int64_t first_row = options.skip_rows;
  std::vector<SheetRow> top;
  for_each_sheet_row(cells, first_row, [&](const SheetRow& row) {
    top.push_back(row);
    return top.size() < kRowsToCompare;
  });
  if (!options.no_header && !top.empty()) {
    refuse_sheet_title(top, path);
    const auto names_columns = [](const ColumnRequest& request) {
      return request.column || request.columns || !request.template_inputs.empty();
    };
    if (std::ranges::none_of(options.requests, names_columns)) refuse_data_as_header(top, path);
    builder.take_header(top[0]);
    first_row = top[0][0].row + 1;
  }
  for_each_sheet_row(cells, first_row, [&](const SheetRow& row) {
    builder.add(row);
    return true;
  });
  return builder.finish();
}

CellKind common_kind(std::optional<CellKind> first, CellKind second) {
  using enum CellKind;
  const auto [low, high] = std::minmax({first.value_or(second), second});
  const bool widens = (low == kInteger && high == kNumber) || (low == kDate && high == kTimestamp);
  return low == high || widens ? high : kText;
}

std::shared_ptr<arrow::DataType> type_of_kind(std::optional<CellKind> kind) {
  switch (kind.value_or(CellKind::kText)) {
    case CellKind::kInteger:
      return arrow::int64();
    case CellKind::kNumber:
      return arrow::float64();
    case CellKind::kBoolean:
      return arrow::boolean();
    case CellKind::kDate:
      return arrow::date32();
    case CellKind::kTimestamp:
      return arrow::timestamp(arrow::TimeUnit::MICRO);
    default:
      return arrow::utf8();
  }
}

}  // namespace stoker
