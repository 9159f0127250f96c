#pragma once

#include <memory>

#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include "stoker/table/parquet/parquet_footer.h"

namespace stoker {

/// Lays out a Parquet file under Arrow's writer. It stands in for Parquet's own implementation of
/// these interfaces for two reasons: `next_column_pages` and ParquetFooter. Failures throw
/// parquet::ParquetException.
class ParquetLayout final : public parquet::ParquetFileWriter::Contents {
 public:
  ParquetLayout(std::shared_ptr<arrow::io::OutputStream> stream,
                std::shared_ptr<parquet::schema::GroupNode> schema,
                std::shared_ptr<parquet::WriterProperties> properties);
  ~ParquetLayout() override;

  /// Takes the open row group's next column out of Arrow's hands. The caller closes the writer.
  std::unique_ptr<parquet::PageWriter> next_column_pages();

  void end_row_group(int64_t rows);

  /// Only this writes the footer, so that an abandoned file never has one.
  void end_file(const std::shared_ptr<const arrow::KeyValueMetadata>& entries);

  parquet::RowGroupWriter* AppendRowGroup() override;
  parquet::RowGroupWriter* AppendBufferedRowGroup() override;
  void AddKeyValueMetadata(const std::shared_ptr<const arrow::KeyValueMetadata>&) override;
  void Close() override {}
  int64_t num_rows() const override { return footer_.rows(); }
  int num_columns() const override { return schema_.num_columns(); }
  int num_row_groups() const override { return footer_.row_groups(); }
  const std::shared_ptr<parquet::WriterProperties>& properties() const override {
    return properties_;
  }

 private:
  class RowGroup;

  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::shared_ptr<parquet::WriterProperties> properties_;
  ParquetFooter footer_;
  std::unique_ptr<parquet::RowGroupWriter> group_owner_;
  RowGroup* group_ = nullptr;
};

}  // namespace stoker
