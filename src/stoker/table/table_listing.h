#pragma once

// What the C++ core asks of the libraries that only a program with Python has.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/table/delta/delta_log.h"

namespace stoker {

/// What the log of a Delta table says that the table holds now.
struct TableListing {
  /// Every column of the table, its partition columns included, with their metadata. The schema's
  /// own has the table's `id`, `schemaString` and `delta.columnMapping.mode`.
  std::shared_ptr<arrow::Schema> schema;

  /// One row for each Parquet file, in row order: its path from the table's folder (string), its
  /// size (int64), and then its value of each partition column, under that column's name. A struct
  /// among those is the descriptor of its deletion vector, with int64 for every number.
  std::shared_ptr<arrow::RecordBatch> files;
};

/// What a cell holds. python/stoker/_workbook.py has the same numbers.
enum class CellKind : uint8_t {
  kText,
  kInteger,
  kNumber,
  kBoolean,
  kDate,
  kTimestamp,
  kError,    ///< Such as #N/A.
  kFormula,  ///< One that no program has computed; its text is the formula.
};

struct WorkbookListing {
  /// The sheet that was asked for, or every sheet if there is none of that name. If none was asked
  /// for, those that hold data.
  std::vector<std::string> sheets;

  /// The filled cells of the one sheet that is meant, row by row; null if there is not just one.
  /// The columns are the row and the column from 0 (int32), the CellKind (uint8), and the value as
  /// a string that Arrow can cast to that kind's type.
  std::optional<arrow::RecordBatchVector> cells;
};

/// Each is empty in a program without Python, and throws InputError for what it cannot read.
struct TableHooks {
  std::function<TableListing(const std::string& folder)> list_delta_table = {};

  /// May be called on any thread, for as long as the table is read. `path` is for messages.
  std::function<WorkbookListing(const std::string& path, std::string_view bytes,
                                const std::optional<std::string>& sheet)>
      list_workbook = {};

  DeltaLogHooks delta_log = {};
};

}  // namespace stoker
