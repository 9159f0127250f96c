// Arrow IPC files and streams. Positions are record batches.

#include <algorithm>
#include <array>

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/formats.h"
#include "stoker/table/text/byte_source.h"

namespace stoker {
namespace {

/// A ByteSource as Arrow's stream.
class SourceStream final : public arrow::io::InputStream {
 public:
  explicit SourceStream(const TableFile& file)
      : context_(file.context()), source_(open_bytes(file)) {}

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    const auto got = static_cast<int64_t>(
        read_fully(*source_, {static_cast<char*>(out), static_cast<size_t>(count)}, context_));
    position_ += got;
    return got;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    // The buffer grows with what arrives: in a damaged stream, `count` can be anything.
    constexpr int64_t kFirstBytes = int64_t{16} << 20;
    ARROW_ASSIGN_OR_RAISE(auto bytes, arrow::AllocateResizableBuffer(0));
    for (int64_t filled = 0; filled == bytes->size() && filled < count;) {
      ARROW_RETURN_NOT_OK(bytes->Resize(std::min(count, std::max(kFirstBytes, 2 * filled))));
      ARROW_ASSIGN_OR_RAISE(const int64_t got,
                            Read(bytes->size() - filled, bytes->mutable_data() + filled));
      filled += got;
      if (filled < bytes->size()) return arrow::SliceBuffer(std::move(bytes), 0, filled);
    }
    return bytes;
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }
  int64_t stored_bytes() const { return source_->stored_bytes(); }

 private:
  const ReadContext& context_;
  std::unique_ptr<ByteSource> source_;
  int64_t position_ = 0;
};

/// The record batches of either form.
class IpcBatches {
 public:
  /// No `fields` means all of them.
  IpcBatches(const TableFile& file, std::vector<int> fields)
      : subject_(fmt::format("cannot read {} as Arrow IPC", file.file().path)),
        size_(file.file().size) {
    arrow::ipc::IpcReadOptions options;
    options.use_threads = false;
    options.included_fields = std::move(fields);
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;

    constexpr std::string_view kFileMagic = "ARROW1";
    std::array<char, kFileMagic.size()> start{};
    read_fully(*open_stored_bytes(file, 0), start, file.context());
    if (std::string_view(start.data(), start.size()) != kFileMagic) {
      bytes_ = std::make_shared<SourceStream>(file);
      stream_ =
          unwrap<InputError>(arrow::ipc::RecordBatchStreamReader::Open(bytes_, options), subject_);
    } else if (file.context().pipe) {
      throw InputError("a pipe must carry Arrow's stream form, not its file form");
    } else {
      file_ = unwrap<InputError>(arrow::ipc::RecordBatchFileReader::Open(file.open(), options),
                                 subject_);
    }
  }

  std::shared_ptr<arrow::Schema> schema() const {
    return file_ ? file_->schema() : stream_->schema();
  }

  /// 0 for a stream, which cannot be entered in the middle.
  int64_t count() const { return file_ ? file_->num_record_batches() : 0; }

  /// Null past the end. A stream's batches must be asked for in order.
  std::shared_ptr<arrow::RecordBatch> read(int64_t index) {
    if (file_ && index >= count()) return nullptr;
    auto batch = unwrap<InputError>(
        file_ ? file_->ReadRecordBatch(static_cast<int>(index)) : stream_->Next(), subject_);
    if (!batch) return nullptr;

    // The format has no checksums, and a wrong offset would be a wild read.
    check<InputError>(batch->Validate(), subject_);
    for (const auto& column : batch->columns()) {
      check<InputError>(as_bytes(column)->ValidateFull(), subject_);
    }
    return batch;
  }

  /// The stored bytes up to batch `index`, which for a stream is the next one.
  int64_t offset_of(int64_t index) const {
    if (!file_) return bytes_->stored_bytes();
    return index >= count() ? size_ : multiply_divide(size_, index, count());
  }

 private:
  /// A text that is not UTF-8 is an error row, not a damaged file.
  std::shared_ptr<arrow::Array> as_bytes(const std::shared_ptr<arrow::Array>& column) const {
    switch (column->type_id()) {
      case arrow::Type::STRING:
        return unwrap(column->View(arrow::binary()), subject_);
      case arrow::Type::LARGE_STRING:
        return unwrap(column->View(arrow::large_binary()), subject_);
      case arrow::Type::STRING_VIEW:
        return unwrap(column->View(arrow::binary_view()), subject_);
      default:
        return column;
    }
  }

  std::string subject_;
  int64_t size_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  std::shared_ptr<SourceStream> bytes_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
};

class IpcReader final : public ExtentReader {
 public:
  IpcReader(const TableFile& file, Extent extent, const Selection& selection)
      : context_(file.context()),
        batches_(file, selection.fields),
        next_batch_(extent.begin),
        end_(extent.end),
        batch_offset_(batches_.offset_of(next_batch_)),
        next_offset_(batch_offset_) {}

  int64_t skip(int64_t rows) override {
    int64_t skipped = 0;
    while (skipped < rows && load()) {
      const int64_t count = std::min(rows - skipped, batch_->num_rows() - row_);
      row_ += count;
      skipped += count;
    }
    return skipped;
  }

  std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) override {
    if (!load()) return std::nullopt;
    FileRows rows;
    rows.count = rows_that_fit(batch_->columns(), row_,
                               std::min(max_rows, batch_->num_rows() - row_), max_bytes);
    rows.columns = batch_->Slice(row_, rows.count)->columns();
    row_ += rows.count;
    return rows;
  }

  int64_t stored_offset() const override {
    if (!batch_ || row_ == batch_->num_rows()) return next_offset_;
    const double share = static_cast<double>(row_) / static_cast<double>(batch_->num_rows());
    return batch_offset_ +
           static_cast<int64_t>(share * static_cast<double>(next_offset_ - batch_offset_));
  }

 private:
  /// Returns whether there is a batch with rows left.
  bool load() {
    while (!batch_ || row_ == batch_->num_rows()) {
      context_.throw_if_cancelled();
      batch_ = nullptr;
      if (next_batch_ < end_) batch_ = batches_.read(next_batch_++);
      if (!batch_) {
        end_ = 0;
        return false;
      }
      context_.largest_piece->note(arrow::util::TotalBufferSize(*batch_));
      row_ = 0;
      batch_offset_ = std::exchange(next_offset_, batches_.offset_of(next_batch_));
    }
    return true;
  }

  const ReadContext& context_;
  IpcBatches batches_;
  int64_t next_batch_;
  int64_t end_;
  int64_t batch_offset_;
  int64_t next_offset_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t row_ = 0;
};

class IpcFile final : public TableFile {
 public:
  using TableFile::TableFile;

  std::shared_ptr<arrow::Schema> read_schema() const override {
    arrow::FieldVector fields = IpcBatches(*this, {}).schema()->fields();
    std::ranges::transform(fields, fields.begin(), without_annotations);
    return arrow::schema(std::move(fields));
  }

  std::vector<Cut> find_cuts(const std::vector<int64_t>& offsets, int64_t) const override {
    const IpcBatches batches(*this, {});
    std::vector<Cut> cuts;
    if (batches.count() < 2) return cuts;
    const int64_t batch_bytes = std::max<int64_t>(file().size / batches.count(), 1);
    for (const int64_t offset : offsets) {
      const int64_t batch = std::min((offset + batch_bytes / 2) / batch_bytes, batches.count());
      cuts.push_back({batch, batches.offset_of(batch)});
    }
    return cuts;
  }

  std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const override {
    return std::make_unique<IpcReader>(*this, extent, selection);
  }
};

}  // namespace

std::unique_ptr<TableFile> make_arrow_file(const ReadContext& context, const InputFile& file) {
  return std::make_unique<IpcFile>(context, file);
}

}  // namespace stoker
