#include <algorithm>

#include <arrow/chunked_array.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/stored_types.h"
#include "stoker/table/gathered_rows.h"
#include "stoker/table/parquet/buffer_pool.h"
#include "stoker/table/parquet/geo_parquet.h"
#include "stoker/table/parquet/parquet_layout.h"
#include "stoker/table/parquet/parquet_schema.h"
#include "stoker/table/parquet/spark_calendar.h"
#include "stoker/table/parquet/spark_schema.h"
#include "stoker/table/parquet/vector_pages.h"
#include "stoker/table/table_writer.h"

namespace stoker {
namespace {

/// A row group's size in memory. A job's open writers share that much, down to the least for each.
constexpr int64_t kRowGroupBytes = 16 << 20;
constexpr int64_t kLeastRowGroupBytes = 4 << 20;

/// A wide table's row groups are larger, or they would be mostly headers and entries of the footer.
constexpr int64_t kLeastColumnChunkBytes = 16 << 10;

std::shared_ptr<arrow::DataType> without_text_views(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() == arrow::Type::STRING_VIEW) return arrow::utf8();
  if (type->id() == arrow::Type::BINARY_VIEW) return arrow::binary();
  return type;
}

/// Readers restore Arrow's types from the footer. Polars fails on a list view there, and pyarrow
/// before 16 on any view.
std::shared_ptr<arrow::DataType> without_views(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() == arrow::Type::LIST_VIEW) return arrow::list(type->field(0));
  if (type->id() == arrow::Type::LARGE_LIST_VIEW) return arrow::large_list(type->field(0));
  return without_text_views(type);
}

/// Null if Parquet cannot hold one of the fields.
std::shared_ptr<parquet::SchemaDescriptor> parquet_columns_of(const arrow::Schema& schema) {
  std::shared_ptr<parquet::SchemaDescriptor> columns;
  const arrow::Status status =
      parquet::arrow::ToParquetSchema(&schema, *parquet::default_writer_properties(), &columns);
  return status.ok() ? columns : nullptr;
}

void refuse_foreign_types(const arrow::Schema& schema, std::string_view subject) {
  for (const auto& field : schema.fields()) {
    if (parquet_columns_of(arrow::Schema({field}))) continue;
    throw OutputError(
        "{}: Parquet cannot hold column '{}' of type {}; leave it out with --keep, or write .arrow "
        "or .jsonl",
        subject, field->name(), field->type()->ToString());
  }
}

std::shared_ptr<parquet::WriterProperties> properties_for(
    const parquet::SchemaDescriptor& columns) {
  parquet::WriterProperties::Builder properties;
  properties.memory_pool(buffer_pool());
  properties.compression(parquet::Compression::SNAPPY);
  properties.disable_write_page_index();
  properties.set_size_statistics_level(parquet::SizeStatisticsLevel::None);
  for (int index = 0; index < columns.num_columns(); ++index) {
    const parquet::ColumnDescriptor& column = *columns.Column(index);
    // A model's vectors neither repeat nor compress, and nobody filters on their range.
    if (column.physical_type() == parquet::Type::FLOAT && column.max_repetition_level() > 0) {
      properties.disable_dictionary(column.path());
      properties.disable_statistics(column.path());
      properties.compression(column.path(), parquet::Compression::UNCOMPRESSED);
    }
  }
  return properties.build();
}

class GatheringParquetWriter final : public ParquetWriter {
 public:
  explicit GatheringParquetWriter(const TableTarget& target)
      : subject_("cannot write " + target.name),
        stream_(target.stream),
        schema_(stored_schema(*target.schema, without_text_views)),
        calendar_(schema_->fields()),
        open_writers_(target.open_writers),
        least_group_bytes_(std::max(kLeastRowGroupBytes,
                                    kLeastColumnChunkBytes * count_leaves(schema_->fields()))) {
    refuse_foreign_types(*schema_, subject_);
    describe_columns();
    naming_the_file([&] { open(); });
  }

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    const auto stored = stored_rows(*rows, schema_, subject_);
    calendar_.check(*stored, subject_);
    gathered_.add(stored);
    const int64_t share = kRowGroupBytes / (open_writers_ ? open_writers_->load() : 1);
    if (gathered_.bytes() < std::max(share, least_group_bytes_)) return;
    naming_the_file([&] { write_row_group(); });
  }

  void annotate(const std::string& key, const std::string& value) override {
    footer_entries_->Append(key, value);
  }

  int64_t attach(std::string_view bytes) override {
    if (!gathered_.empty()) naming_the_file([&] { write_row_group(); });
    const int64_t position = unwrap<OutputError>(stream_->Tell(), subject_);
    check<OutputError>(stream_->Write(bytes), subject_);
    return position;
  }

  void finish() override {
    naming_the_file([&] {
      if (!gathered_.empty()) write_row_group();
      calendar_.declare(*footer_entries_);
      layout_->end_file(footer_entries_);
    });
  }

 private:
  template <class Step>
  void naming_the_file(const Step& step) {
    try {
      step();
    } catch (const parquet::ParquetStatusException& failure) {
      check<OutputError>(failure.status(), subject_);
    } catch (const parquet::ParquetException& failure) {
      throw OutputError("{}: {}", subject_, failure.what());
    }
  }

  /// Tells each program that has a footer key of its own what Parquet's schema cannot.
  void describe_columns() {
    if (const auto spark = format_spark_schema(schema_->fields()))
      annotate(kSparkSchemaKey, *spark);
    const auto geo = format_geo_parquet(schema_->fields());
    if (geo) annotate(kGeoParquetKey, *geo);

    arrow::FieldVector fields = stored_schema(*schema_, without_views)->fields();
    std::ranges::transform(fields, fields.begin(), without_annotations);
    const arrow::Schema described(
        std::move(fields), geo ? arrow::key_value_metadata({kGeoParquetKey}, {*geo}) : nullptr);
    const auto bytes = unwrap<OutputError>(arrow::ipc::SerializeSchema(described), subject_);
    annotate("ARROW:schema", arrow::util::base64_encode(std::string_view(*bytes)));
  }

  void open() {
    const auto columns = parquet_columns_of(*schema_);
    auto layout = std::make_unique<ParquetLayout>(
        stream_, with_annotated_types(*columns->group_node(), schema_->fields()),
        properties_for(*columns));
    layout_ = layout.get();
    auto file = std::make_unique<parquet::ParquetFileWriter>();
    file->Open(std::move(layout));
    PARQUET_THROW_NOT_OK(
        parquet::arrow::FileWriter::Make(buffer_pool(), std::move(file), schema_,
                                         parquet::default_arrow_writer_properties(), &encoder_));
  }

  void write_row_group() {
    const arrow::RecordBatchVector batches = gathered_.take();
    PARQUET_THROW_NOT_OK(encoder_->NewRowGroup());
    for (int column = 0; column < schema_->num_fields(); ++column) {
      arrow::ArrayVector chunks;
      for (const auto& batch : batches) chunks.push_back(batch->column(column));
      if (holds_plain_vectors(chunks)) {
        write_vector_pages(*schema_->field(column), chunks, *layout_->next_column_pages());
      } else {
        PARQUET_THROW_NOT_OK(
            encoder_->WriteColumnChunk(std::make_shared<arrow::ChunkedArray>(chunks)));
      }
    }
    int64_t rows = 0;
    for (const auto& batch : batches) rows += batch->num_rows();
    layout_->end_row_group(rows);
  }

  std::string subject_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::KeyValueMetadata> footer_entries_ =
      std::make_shared<arrow::KeyValueMetadata>();
  std::unique_ptr<parquet::arrow::FileWriter> encoder_;
  ParquetLayout* layout_ = nullptr;  ///< Owned by `encoder_`.
  FileCalendar calendar_;
  const std::atomic<int>* open_writers_;
  int64_t least_group_bytes_;
  GatheredRows gathered_;
};

}  // namespace

std::unique_ptr<ParquetWriter> make_parquet_writer(const TableTarget& target) {
  return std::make_unique<GatheringParquetWriter>(target);
}

}  // namespace stoker
