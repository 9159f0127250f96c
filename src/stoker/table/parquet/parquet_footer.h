#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include <parquet/metadata.h>

namespace stoker {

/// The footer of a file that is being written. It keeps each finished row group's entry encoded, in
/// a tenth of the memory of Parquet's own objects. Those are also small and many, and strewn among
/// the writer's buffers they keep the allocator from using the freed ones again.
class ParquetFooter {
 public:
  /// `schema` must outlive this.
  ParquetFooter(const parquet::SchemaDescriptor& schema,
                std::shared_ptr<parquet::WriterProperties> properties);

  /// The result is valid until `end_row_group`, and must be finished by then.
  parquet::RowGroupMetaDataBuilder& begin_row_group();

  /// `rows` is at least 1.
  void end_row_group(int64_t rows);

  /// Writes all that follows the last row group.
  void write(const std::shared_ptr<const arrow::KeyValueMetadata>& entries,
             arrow::io::OutputStream& stream) const;

  int64_t rows() const { return rows_; }
  int row_groups() const { return static_cast<int>(row_groups_.size()); }

 private:
  std::string without_rows(const std::shared_ptr<const arrow::KeyValueMetadata>& entries) const;

  const parquet::SchemaDescriptor& schema_;
  std::shared_ptr<parquet::WriterProperties> properties_;
  std::unique_ptr<parquet::FileMetaDataBuilder> open_;
  std::deque<std::string> row_groups_;
  int64_t rows_ = 0;

  // An encoded footer has the count of rows and the list of row groups between these.
  size_t head_bytes_ = 0;
  size_t tail_bytes_ = 0;
};

}  // namespace stoker
