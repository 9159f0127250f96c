#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/columns/stored_types.h"
#include "stoker/table/gathered_rows.h"
#include "stoker/table/table_writer.h"

namespace stoker {
namespace {

/// Smaller batches are joined, as each one costs the file a header and its readers a chunk.
constexpr int64_t kStoredBatchBytes = 1 << 20;

/// A wide table's batches are larger, since a header grows with the columns.
constexpr int64_t kLeastStoredColumnBytes = 2 << 10;

/// Arrow has extension types for these two, which pyarrow gives for such Parquet columns too.
std::shared_ptr<arrow::Field> with_extension_names(std::shared_ptr<arrow::Field> field) {
  const std::string type = annotation_of(*field, annotation::kParquetType);
  if (type == "UUID") annotate(field, annotation::kExtensionName, "arrow.uuid");
  if (type == "JSON") annotate(field, annotation::kExtensionName, "arrow.json");
  return with_children(field, [](const auto& child, int) { return with_extension_names(child); });
}

std::shared_ptr<arrow::Schema> arrow_file_schema(const arrow::Schema& schema) {
  arrow::FieldVector fields = stored_schema(schema, without_dictionary)->fields();
  for (auto& field : fields) field = without_annotations(with_extension_names(field));
  return arrow::schema(std::move(fields));
}

arrow::ipc::IpcWriteOptions single_threaded_options() {
  arrow::ipc::IpcWriteOptions options;
  options.use_threads = false;
  return options;
}

class ArrowFileWriter final : public TableWriter {
 public:
  explicit ArrowFileWriter(const TableTarget& target)
      : subject_("cannot write " + target.name),
        schema_(arrow_file_schema(*target.schema)),
        file_(unwrap<OutputError>(
            arrow::ipc::MakeFileWriter(target.stream, schema_, single_threaded_options()),
            subject_)),
        group_bytes_(std::max(kStoredBatchBytes,
                              kLeastStoredColumnBytes * count_leaves(schema_->fields()))) {}

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    gathered_.add(stored_rows(*rows, schema_, subject_));
    if (gathered_.bytes() >= group_bytes_) write_gathered();
  }

  void finish() override {
    if (!gathered_.empty()) write_gathered();
    check<OutputError>(file_->Close(), subject_);
  }

 private:
  void write_gathered() {
    const arrow::RecordBatchVector batches = gathered_.take();
    const auto joined =
        batches.size() == 1
            ? batches[0]
            : unwrap<OutputError>(arrow::ConcatenateRecordBatches(batches), subject_);
    check<OutputError>(file_->WriteRecordBatch(*joined), subject_);
  }

  std::string subject_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> file_;
  int64_t group_bytes_;
  GatheredRows gathered_;
};

}  // namespace

std::unique_ptr<TableWriter> make_arrow_writer(const TableTarget& target) {
  return std::make_unique<ArrowFileWriter>(target);
}

}  // namespace stoker
