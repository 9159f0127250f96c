#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include "stoker/table/parquet/parquet_pages.h"

namespace stoker {

/// Decodes one column of an `open_row_groups` file in steps that stay small whatever the size of
/// the rows ahead, and holds the rows until they are taken. Failures throw InputError.
class ParquetColumn {
 public:
  /// `leaves` and `subject`, which begins the messages, must outlive this.
  ParquetColumn(std::unique_ptr<parquet::arrow::ColumnReader> reader,
                const parquet::arrow::SchemaField& field, const std::vector<LeafPages>& leaves,
                std::string_view subject);

  /// Decodes until `rows` are held, or at least one and about `max_bytes`. Returns how many of
  /// `rows` are.
  int64_t load(int64_t rows, int64_t max_bytes);

  /// About the size of the first `rows` of those that are held.
  int64_t bytes_of(int64_t rows) const;

  /// Removes the first `rows` of those that are held.
  std::shared_ptr<arrow::Array> take(int64_t rows);

 private:
  struct Step {
    std::shared_ptr<arrow::Array> values;
    int64_t bytes = 0;
  };

  void find_varying_leaves(const parquet::arrow::SchemaField& field,
                           const std::vector<LeafPages>& leaves);

  std::unique_ptr<parquet::arrow::ColumnReader> reader_;
  std::string_view subject_;
  std::vector<const LeafPages*> varying_;  ///< The leaves whose rows differ in size.
  int64_t decoded_rows_ = 0;
  int64_t row_bytes_ = 1;  ///< In the last step.

  std::vector<Step> held_;
  int64_t held_rows_ = 0;
  int64_t held_bytes_ = 0;
};

}  // namespace stoker
