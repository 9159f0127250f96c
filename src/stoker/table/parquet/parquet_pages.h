#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <parquet/type_fwd.h>

#include "stoker/table/largest_piece.h"

namespace parquet {
class ParquetFileReader;
}

namespace stoker {

/// How far the pages of one leaf column of an `open_row_groups` file have come.
struct LeafPages {
  /// Whole pages within this many rows of the first row group are passed over unread. It must be 0
  /// for a repeated column, whose pages do not say how many rows they hold.
  int64_t rows_to_skip = 0;

  /// The rows of those pages; final once the column has been read from.
  int64_t skipped_rows = 0;

  /// The rows that begin in the other pages so far. Each of those pages is small once decoded.
  int64_t loaded_rows = 0;
};

/// A Parquet file that has only the given row groups of `whole`, and that holds about
/// `buffer_bytes` and one page for each column being read, however large a row group is. Arrow's
/// own reader cannot begin inside a row group. `leaves` and `largest_page` must outlive the result.
std::unique_ptr<parquet::ParquetFileReader> open_row_groups(
    std::shared_ptr<arrow::io::RandomAccessFile> file,
    std::unique_ptr<parquet::ParquetFileReader> whole, std::vector<int> row_groups,
    int64_t buffer_bytes, std::vector<LeafPages>& leaves, LargestPiece& largest_page);

}  // namespace stoker
