#pragma once

// The table in a sheet of a workbook.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/table/columns/column_request.h"
#include "stoker/table/table_listing.h"

namespace stoker {

struct SheetColumn {
  std::string name;
  std::optional<CellKind> kind = {};         ///< That of all its cells; nothing if it has none.
  std::shared_ptr<arrow::Array> cells = {};  ///< As strings.

  /// By row: why a request cannot use the cell.
  std::map<int64_t, std::string> faults = {};
};

struct Sheet {
  std::vector<SheetColumn> columns;
  int64_t rows = 0;
};

/// The table that `cells` of a WorkbookListing make under `--skip-rows` and `--no-header`, less its
/// empty rows and its empty columns that have no name. Throws InputError, naming `path`, if the
/// first row may not be the header.
Sheet make_sheet(const arrow::RecordBatchVector& cells, const ReadOptions& options,
                 const std::string& path);

/// The kind that holds the values of both. Text holds any.
CellKind common_kind(std::optional<CellKind> first, CellKind second);

std::shared_ptr<arrow::DataType> type_of_kind(std::optional<CellKind> kind);

}  // namespace stoker
