#include "stoker/table/parquet/parquet_footer.h"

#include <algorithm>

#include <arrow/io/interfaces.h>
#include <parquet/exception.h>
#include <parquet/file_writer.h>

namespace stoker {
namespace {

std::string thrift_varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// The value of `num_rows` and the opening of `row_groups`, which is the next field of Parquet's
/// FileMetaData, in Thrift's compact protocol.
std::string encoded_counts(int64_t rows, size_t row_groups) {
  constexpr char kNextFieldIsList = 0x19;
  constexpr size_t kOfStructs = 0x0C;
  constexpr size_t kLongList = 15;
  const auto list = static_cast<char>(std::min(row_groups, kLongList) << 4 | kOfStructs);
  return thrift_varint(2 * static_cast<uint64_t>(rows)) + kNextFieldIsList + list +
         (row_groups < kLongList ? "" : thrift_varint(row_groups));
}

}  // namespace

ParquetFooter::ParquetFooter(const parquet::SchemaDescriptor& schema,
                             std::shared_ptr<parquet::WriterProperties> properties)
    : schema_(schema), properties_(std::move(properties)) {}

parquet::RowGroupMetaDataBuilder& ParquetFooter::begin_row_group() {
  open_ = parquet::FileMetaDataBuilder::Make(&schema_, properties_);
  return *open_->AppendRowGroup();
}

void ParquetFooter::end_row_group(int64_t rows) {
  const std::string alone = open_->Finish()->SerializeToString();
  open_.reset();
  if (row_groups_.empty()) {
    const std::string empty = without_rows(nullptr);
    head_bytes_ = std::ranges::mismatch(empty, alone).in1 - empty.begin();
    tail_bytes_ = empty.size() - head_bytes_ - encoded_counts(0, 0).size();
  }
  const std::string counts = encoded_counts(rows, 1);
  if (alone.compare(head_bytes_, counts.size(), counts) != 0) {
    throw parquet::ParquetException("the footer is not encoded as the format specifies");
  }
  const size_t begin = head_bytes_ + counts.size();
  row_groups_.push_back(alone.substr(begin, alone.size() - tail_bytes_ - begin));
  rows_ += rows;
}

void ParquetFooter::write(const std::shared_ptr<const arrow::KeyValueMetadata>& entries,
                          arrow::io::OutputStream& stream) const {
  uint64_t written = 0;
  const auto put = [&](std::string_view bytes) {
    PARQUET_THROW_NOT_OK(stream.Write(bytes));
    written += bytes.size();
  };
  const std::string frame = without_rows(entries);
  std::string_view rest = frame;
  if (!row_groups_.empty()) {
    put(rest.substr(0, head_bytes_));
    put(encoded_counts(rows_, row_groups_.size()));
    for (const std::string& group : row_groups_) put(group);
    rest.remove_prefix(head_bytes_ + encoded_counts(0, 0).size());
  }
  put(rest);

  if (written > INT32_MAX) throw parquet::ParquetException("its footer is too long; use a folder");
  const auto length = static_cast<uint32_t>(written);
  PARQUET_THROW_NOT_OK(stream.Write(&length, sizeof length));
  PARQUET_THROW_NOT_OK(stream.Write(parquet::kParquetMagic, sizeof parquet::kParquetMagic));
}

std::string ParquetFooter::without_rows(
    const std::shared_ptr<const arrow::KeyValueMetadata>& entries) const {
  return parquet::FileMetaDataBuilder::Make(&schema_, properties_)
      ->Finish(entries)
      ->SerializeToString();
}

}  // namespace stoker
