#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <arrow/io/caching.h>
#include <arrow/io/interfaces.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>

#include "stoker/table/largest_piece.h"

namespace stoker {

/// A page of this size or more is never held twice. pyarrow ends a page no sooner than after 1,024
/// rows, so rows of a megabyte make pages of a gigabyte.
inline constexpr int64_t kLargePageBytes = int64_t{8} << 20;

/// Where a column chunk lies, and how it is read.
struct ChunkSource {
  std::shared_ptr<arrow::io::RandomAccessFile> file;
  arrow::io::ReadRange range;
  int64_t values = 0;
  parquet::Compression::type compression = parquet::Compression::UNCOMPRESSED;
  bool always_compressed = false;  ///< Old versions of Arrow marked compressed pages as plain.
  const parquet::ColumnDescriptor* column = nullptr;
  int64_t buffer_bytes = 0;
  LargestPiece* largest_page = nullptr;
};

/// The pages of one column chunk, decompressed. Failures throw parquet::ParquetException.
class ChunkPages {
 public:
  /// `before_large_page` is called ahead of taking the memory for one.
  explicit ChunkPages(const ChunkSource& source, std::function<void()> before_large_page = [] {});
  ~ChunkPages();

  /// Passes over the whole data pages within the first `values` values, unread, and adds their
  /// values to `skipped` as it does.
  void skip(int64_t values, int64_t& skipped);

  /// Null at the end. The page's bytes last until the next call.
  std::shared_ptr<parquet::Page> next();

  /// Keeps the bytes of the latest page for as long as the result lives.
  std::shared_ptr<arrow::Buffer> keep_page() { return std::move(page_bytes_); }

 private:
  class Stream;

  std::shared_ptr<arrow::Buffer> decompress(const parquet::Page& page, int64_t size,
                                            int64_t plain_bytes);

  ChunkSource source_;
  std::function<void()> before_large_page_;
  std::shared_ptr<Stream> stream_;
  std::unique_ptr<parquet::PageReader> stored_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::Buffer> page_bytes_;  ///< Used again for the next page, unless large.
};

}  // namespace stoker
