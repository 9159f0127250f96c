#include "stoker/table/parquet/parquet_layout.h"

#include <arrow/io/interfaces.h>
#include <parquet/exception.h>

namespace stoker {

/// Its columns go to the stream one after another, and whoever writes a column closes it.
class ParquetLayout::RowGroup final : public parquet::RowGroupWriter::Contents {
 public:
  explicit RowGroup(ParquetLayout& file)
      : file_(file), metadata_(file.footer_.begin_row_group()), start_(position()) {}

  std::unique_ptr<parquet::PageWriter> next_pages() {
    chunk_ = metadata_.NextColumnChunk();
    return parquet::PageWriter::Open(
        file_.stream_, file_.properties_->compression(chunk_->descr()->path()), chunk_,
        /*row_group_ordinal=*/-1, /*column_chunk_ordinal=*/-1, file_.properties_->memory_pool());
  }

  void end(int64_t rows) {
    rows_ = rows;
    metadata_.set_num_rows(rows);
    metadata_.Finish(total_bytes_written());
  }

  parquet::ColumnWriter* NextColumn() override {
    std::unique_ptr<parquet::PageWriter> pages = next_pages();
    column_ = parquet::ColumnWriter::Make(chunk_, std::move(pages), file_.properties_.get());
    return column_.get();
  }

  parquet::ColumnWriter* column(int) override {
    parquet::ParquetException::NYI("buffered columns");
  }
  void Close() override {}
  bool buffered() const override { return false; }
  int current_column() const override { return metadata_.current_column(); }
  int num_columns() const override { return file_.num_columns(); }
  int64_t num_rows() const override { return rows_; }
  int64_t total_bytes_written() const override { return position() - start_; }
  int64_t total_compressed_bytes_written() const override { return total_bytes_written(); }
  int64_t total_compressed_bytes() const override { return 0; }
  parquet::RowGroupWriter::BufferedStats EstimatedBufferedStats() const override { return {}; }

 private:
  int64_t position() const {
    PARQUET_ASSIGN_OR_THROW(const int64_t position, file_.stream_->Tell());
    return position;
  }

  const ParquetLayout& file_;
  parquet::RowGroupMetaDataBuilder& metadata_;
  int64_t start_;
  int64_t rows_ = 0;
  parquet::ColumnChunkMetaDataBuilder* chunk_ = nullptr;
  std::shared_ptr<parquet::ColumnWriter> column_;
};

ParquetLayout::ParquetLayout(std::shared_ptr<arrow::io::OutputStream> stream,
                             std::shared_ptr<parquet::schema::GroupNode> schema,
                             std::shared_ptr<parquet::WriterProperties> properties)
    : Contents(std::move(schema), nullptr),
      stream_(std::move(stream)),
      properties_(std::move(properties)),
      footer_(schema_, properties_) {
  PARQUET_THROW_NOT_OK(stream_->Write(parquet::kParquetMagic, sizeof parquet::kParquetMagic));
}

ParquetLayout::~ParquetLayout() = default;

parquet::RowGroupWriter* ParquetLayout::AppendRowGroup() {
  auto group = std::make_unique<RowGroup>(*this);
  group_ = group.get();
  group_owner_ = std::make_unique<parquet::RowGroupWriter>(std::move(group));
  return group_owner_.get();
}

std::unique_ptr<parquet::PageWriter> ParquetLayout::next_column_pages() {
  return group_->next_pages();
}

void ParquetLayout::end_row_group(int64_t rows) {
  group_->end(rows);
  footer_.end_row_group(rows);
}

void ParquetLayout::end_file(const std::shared_ptr<const arrow::KeyValueMetadata>& entries) {
  footer_.write(entries, *stream_);
}

parquet::RowGroupWriter* ParquetLayout::AppendBufferedRowGroup() {
  parquet::ParquetException::NYI("buffered row groups");
}

void ParquetLayout::AddKeyValueMetadata(const std::shared_ptr<const arrow::KeyValueMetadata>&) {
  parquet::ParquetException::NYI("footer entries other than through end_file");
}

}  // namespace stoker
