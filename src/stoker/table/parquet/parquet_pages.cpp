#include "stoker/table/parquet/parquet_pages.h"

#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include "stoker/table/parquet/parquet_small_pages.h"

namespace stoker {
namespace {

class SomeRowGroups final : public parquet::ParquetFileReader::Contents {
 public:
  SomeRowGroups(std::shared_ptr<arrow::io::RandomAccessFile> file,
                std::unique_ptr<parquet::ParquetFileReader> whole, std::vector<int> row_groups,
                int64_t buffer_bytes, std::vector<LeafPages>& leaves, LargestPiece& largest_page)
      : file_(std::move(file)),
        whole_(std::move(whole)),
        row_groups_(std::move(row_groups)),
        metadata_(whole_->metadata()->Subset(row_groups_)),
        buffer_bytes_(buffer_bytes),
        leaves_(leaves),
        largest_page_(largest_page) {}

  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int index) override {
    return std::make_shared<parquet::RowGroupReader>(std::make_unique<RowGroup>(*this, index));
  }
  std::shared_ptr<parquet::FileMetaData> metadata() const override { return metadata_; }
  void Close() override {}
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override { return nullptr; }
  parquet::BloomFilterReader& GetBloomFilterReader() override {
    throw parquet::ParquetException("bloom filters are not read");
  }

 private:
  class RowGroup final : public parquet::RowGroupReader::Contents {
   public:
    RowGroup(SomeRowGroups& file, int index)
        : file_(file), index_(index), metadata_(file.metadata_->RowGroup(index)) {}

    std::unique_ptr<parquet::PageReader> GetColumnPageReader(int column) override {
      return file_.open_pages(index_, column, *metadata_->ColumnChunk(column));
    }
    const parquet::RowGroupMetaData* metadata() const override { return metadata_.get(); }
    const parquet::ReaderProperties* properties() const override { return &file_.properties_; }

   private:
    SomeRowGroups& file_;
    int index_;
    std::unique_ptr<parquet::RowGroupMetaData> metadata_;
  };

  std::unique_ptr<parquet::PageReader> open_pages(int index, int column,
                                                  const parquet::ColumnChunkMetaData& chunk) {
    if (chunk.crypto_metadata()) throw parquet::ParquetException("a column is encrypted");
    PARQUET_ASSIGN_OR_THROW(const auto ranges,
                            whole_->GetReadRanges({row_groups_[index]}, {column}));
    const ChunkSource source{.file = file_,
                             .range = ranges.empty() ? arrow::io::ReadRange{0, 0} : ranges.front(),
                             .values = chunk.num_values(),
                             .compression = chunk.compression(),
                             .always_compressed = metadata_->writer_version().VersionLt(
                                 parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION()),
                             .column = metadata_->schema()->Column(column),
                             .buffer_bytes = buffer_bytes_,
                             .largest_page = &largest_page_};
    LeafPages& leaf = leaves_[column];
    return open_small_pages(source, index == 0 ? leaf.rows_to_skip : 0, leaf.skipped_rows,
                            leaf.loaded_rows);
  }

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::unique_ptr<parquet::ParquetFileReader> whole_;
  std::vector<int> row_groups_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  parquet::ReaderProperties properties_;
  int64_t buffer_bytes_;
  std::vector<LeafPages>& leaves_;
  LargestPiece& largest_page_;
};

}  // namespace

std::unique_ptr<parquet::ParquetFileReader> open_row_groups(
    std::shared_ptr<arrow::io::RandomAccessFile> file,
    std::unique_ptr<parquet::ParquetFileReader> whole, std::vector<int> row_groups,
    int64_t buffer_bytes, std::vector<LeafPages>& leaves, LargestPiece& largest_page) {
  auto reader = std::make_unique<parquet::ParquetFileReader>();
  reader->Open(std::make_unique<SomeRowGroups>(std::move(file), std::move(whole),
                                               std::move(row_groups), buffer_bytes, leaves,
                                               largest_page));
  return reader;
}

}  // namespace stoker
