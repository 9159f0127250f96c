#include "stoker/table/parquet/parquet_chunk.h"

#include <algorithm>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/util/compression.h>
#include <parquet/exception.h>

#include "stoker/table/parquet/buffer_pool.h"
#include "stoker/table/parquet/parquet_codecs.h"

namespace stoker {
namespace {

/// The size that a page's header gives for its decompressed bytes, or -1. Parquet does not tell it
/// for a dictionary. It is the second of two 32-bit fields that open the header, in Thrift's
/// compact protocol.
int64_t decompressed_size_in(std::string_view header) {
  constexpr char kNextFieldIsInt32 = 0x15;
  if (header.size() < 3 || header[0] != kNextFieldIsInt32 || header[2] != kNextFieldIsInt32) {
    return -1;
  }
  int64_t doubled = 0;
  for (int shift = 0; const char byte : header.substr(3, 5)) {
    doubled |= int64_t{byte & 0x7F} << shift;
    if ((byte & 0x80) == 0) return doubled % 2 == 0 ? doubled / 2 : -1;
    shift += 7;
  }
  return -1;
}

}  // namespace

/// The bytes of the chunk, buffered.
class ChunkPages::Stream final : public arrow::io::InputStream {
 public:
  Stream(const ChunkSource& source, std::function<void()> before_large_page)
      : file_(source.file),
        position_(source.range.offset),
        end_(source.range.offset + source.range.length),
        buffer_bytes_(source.buffer_bytes),
        before_large_page_(std::move(before_large_page)) {}

  /// The page reader passes over a page by reading it and dropping the result. This spares the next
  /// read, and reads no further ahead than a page header until a page is wanted again.
  void drop_next_read() { dropping_ = seeking_ = true; }

  /// As `decompressed_size_in`, for the header that was looked at last.
  int64_t decompressed_size() const { return decompressed_size_; }

  arrow::Result<std::string_view> Peek(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(const std::string_view header, fill(count));
    decompressed_size_ = decompressed_size_in(header);
    return header;
  }

  /// A large page gets a buffer of its own, which nothing else refers to.
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    count = std::min(count, end_ - position_);
    std::shared_ptr<arrow::Buffer> bytes;
    if (std::exchange(dropping_, false)) {
      bytes = std::make_shared<arrow::Buffer>(std::string_view());
    } else if (count >= kLargePageBytes) {
      seeking_ = false;
      before_large_page_();
      ARROW_ASSIGN_OR_RAISE(bytes, fetch(count));
    } else {
      if (position_ + count > buffer_end_) seeking_ = false;
      // The next page's header comes along, so that each page takes one request.
      const bool is_held = buffer_ && position_ + count <= buffer_end_;
      ARROW_RETURN_NOT_OK(fill(is_held ? count : count + parquet::kDefaultPageHeaderSize));
      bytes = arrow::SliceBuffer(buffer_, buffer_offset(), count);
    }
    position_ += count;
    return bytes;
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    ARROW_ASSIGN_OR_RAISE(const auto bytes, Read(count));
    std::copy_n(bytes->data(), bytes->size(), static_cast<uint8_t*>(out));
    return bytes->size();
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }

 private:
  arrow::Result<std::shared_ptr<arrow::Buffer>> fetch(int64_t count) {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> bytes,
                          arrow::AllocateBuffer(count, buffer_pool()));
    ARROW_RETURN_NOT_OK(
        file_->ReadAt(position_, count, /*allow_short_read=*/false, bytes->mutable_data()));
    return bytes;
  }

  arrow::Result<std::string_view> fill(int64_t count) {
    count = std::min(count, end_ - position_);
    if (position_ + count > buffer_end_ || !buffer_) {
      const int64_t size =
          std::min(std::max(count, seeking_ ? 0 : buffer_bytes_), end_ - position_);
      buffer_.reset();
      ARROW_ASSIGN_OR_RAISE(buffer_, fetch(size));
      buffer_end_ = position_ + size;
    }
    return std::string_view(*buffer_).substr(buffer_offset(), count);
  }

  int64_t buffer_offset() const { return buffer_->size() - (buffer_end_ - position_); }

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  int64_t position_;
  int64_t end_;
  int64_t buffer_bytes_;
  std::function<void()> before_large_page_;
  std::shared_ptr<arrow::Buffer> buffer_;
  int64_t buffer_end_ = 0;
  int64_t decompressed_size_ = -1;
  bool dropping_ = false;
  bool seeking_ = false;
};

ChunkPages::ChunkPages(const ChunkSource& source, std::function<void()> before_large_page)
    : source_(source),
      before_large_page_(std::move(before_large_page)),
      stream_(std::make_shared<Stream>(source, before_large_page_)),
      codec_(parquet::GetCodec(source.compression)) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  stored_ = parquet::PageReader::Open(stream_, source.values, parquet::Compression::UNCOMPRESSED,
                                      properties, *source.column, source.always_compressed);
}

ChunkPages::~ChunkPages() = default;

void ChunkPages::skip(int64_t values, int64_t& skipped) {
  stored_->set_data_page_filter(
      [this, values, &skipped](const parquet::DataPageStats& page) mutable {
        values -= page.num_values;
        if (values < 0) return false;
        skipped += page.num_values;
        stream_->drop_next_read();
        return true;
      });
}

std::shared_ptr<parquet::Page> ChunkPages::next() {
  if (page_bytes_ && page_bytes_->size() >= kLargePageBytes) page_bytes_.reset();
  const std::shared_ptr<parquet::Page> page = stored_->NextPage();
  if (!page) return nullptr;

  if (page->type() == parquet::PageType::DICTIONARY_PAGE) {
    const auto& stored = static_cast<const parquet::DictionaryPage&>(*page);
    return std::make_shared<parquet::DictionaryPage>(
        decompress(stored, stream_->decompressed_size(), 0), stored.num_values(),
        stored.encoding());
  }
  if (page->type() == parquet::PageType::DATA_PAGE) {
    const auto& stored = static_cast<const parquet::DataPageV1&>(*page);
    return std::make_shared<parquet::DataPageV1>(
        decompress(stored, stored.uncompressed_size(), 0), stored.num_values(), stored.encoding(),
        stored.definition_level_encoding(), stored.repetition_level_encoding(),
        stored.uncompressed_size());
  }
  const auto& stored = static_cast<const parquet::DataPageV2&>(*page);
  const int32_t definition = stored.definition_levels_byte_length();
  const int32_t repetition = stored.repetition_levels_byte_length();
  if (definition < 0 || repetition < 0 || int64_t{definition} + repetition > stored.size()) {
    throw parquet::ParquetException("a page's levels are longer than the page");
  }
  const bool is_compressed = stored.is_compressed() || source_.always_compressed;
  return std::make_shared<parquet::DataPageV2>(
      decompress(stored, stored.uncompressed_size(),
                 is_compressed ? definition + repetition : stored.size()),
      stored.num_values(), stored.num_nulls(), stored.num_rows(), stored.encoding(), definition,
      repetition, stored.uncompressed_size());
}

/// Gives a view of `size` bytes in `page_bytes_`. The page's first `plain_bytes` are not
/// compressed.
std::shared_ptr<arrow::Buffer> ChunkPages::decompress(const parquet::Page& page, int64_t size,
                                                      int64_t plain_bytes) {
  source_.largest_page->note(std::max<int64_t>(size, page.size()));
  std::shared_ptr<arrow::Buffer>& bytes = page_bytes_;
  if (!codec_ || plain_bytes == page.size()) {
    bytes = page.buffer();
    return std::make_shared<arrow::Buffer>(bytes->data(), bytes->size());
  }
  if (size < plain_bytes || size > INT32_MAX) {
    throw parquet::ParquetException("a page's header is damaged");
  }

  if (size >= kLargePageBytes) before_large_page_();
  if (!bytes || bytes->parent() || bytes->size() < size) {
    bytes.reset();
    PARQUET_ASSIGN_OR_THROW(bytes, arrow::AllocateBuffer(size, buffer_pool()));
  }
  std::copy_n(page.data(), plain_bytes, bytes->mutable_data());
  const std::span out(bytes->mutable_data() + plain_bytes, static_cast<size_t>(size - plain_bytes));
  const auto in = page.buffer()->span_as<uint8_t>().subspan(plain_bytes);
  if (page.size() >= kLargePageBytes) {
    decompress_and_release(*codec_, in, out);
  } else if (!out.empty()) {
    decompress_page(*codec_, in, out);
  }
  return std::make_shared<arrow::Buffer>(bytes->data(), size);
}

}  // namespace stoker
