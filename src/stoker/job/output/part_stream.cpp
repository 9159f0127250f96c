#include "stoker/job/output/part_stream.h"

#include <algorithm>

#include <arrow/record_batch.h>

#include "stoker/base/cancellation.h"
#include "stoker/table/table_writer.h"

namespace stoker {

MissingParts::MissingParts(PartitionShare own, const std::map<PartStart, PartExtent>& parts,
                           int64_t part_rows)
    : share(std::move(own)) {
  for (const auto& [start, extent] : in_partition(parts, share.partition())) {
    committed.insert(start.first_row / part_rows);
    if (extent.ends_partition) last = start.first_row / part_rows;
  }
}

std::optional<int64_t> MissingParts::next() {
  int64_t part = share.next_part();
  while (committed.contains(part)) part = share.next_part();
  if (last && part > *last) return std::nullopt;
  return part;
}

PartStream::Reading& PartStream::reading_of(int64_t part) {
  const std::lock_guard lock(mutex_);
  return readings_.try_emplace(part, version_).first->second;
}

/// Gives the rows of the missing parts, and passes over the others.
class PartStream::Source final : public RowSource {
 public:
  Source(PartStream& stream, const InputTable& input, int64_t part_rows)
      : stream_(stream), parts_(stream.parts_), part_rows_(part_rows), part_(parts_.next()) {
    if (!part_) return;
    position_ = *part_ * part_rows_;
    rows_ = input.read(parts_.share.partition(), position_);
  }

  std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
    while (part_) {
      const int64_t first_row = *part_ * part_rows_;
      if (position_ - first_row == part_rows_) {
        part_ = parts_.next();
      } else if (position_ < first_row) {
        throw_if_thread_cancelled();
        read(std::min(kSkippedBatchRows, first_row - position_), max_bytes);
      } else if (auto rows =
                     read(std::min(max_rows, part_rows_ - (position_ - first_row)), max_bytes)) {
        Reading& reading = stream_.reading_of(*part_);
        reading.input_bytes += rows->stored_bytes;
        reading.recorder.add(*rows);
        return rows;
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr int64_t kSkippedBatchRows = 4096;

  std::optional<InputRows> read(int64_t max_rows, int64_t max_bytes) {
    std::optional<InputRows> rows = rows_->next(max_rows, max_bytes);
    if (rows) {
      position_ += rows->carried->num_rows();
    } else {
      part_.reset();
      const std::lock_guard lock(stream_.mutex_);
      stream_.partition_rows_ = position_;
    }
    return rows;
  }

  PartStream& stream_;
  MissingParts parts_;
  int64_t part_rows_;
  std::optional<int64_t> part_;  ///< Being read or approached; nothing at the end.
  int64_t position_ = 0;         ///< In the partition, of the next row that `rows_` gives.
  std::unique_ptr<RowSource> rows_;
};

/// Cuts the source's rows into the parts that they came from. A full part stays open until the next
/// row or the end, because its record says whether it ends the partition.
class PartStream::Sink final : public RowSink {
 public:
  Sink(PartStream& stream, PartFolder& folder, std::shared_ptr<arrow::Schema> schema)
      : stream_(stream), parts_(stream.parts_), folder_(folder), schema_(std::move(schema)) {
    ++folder_.open_writers();
  }
  ~Sink() override { --folder_.open_writers(); }

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    for (int64_t done = 0; done < rows->num_rows();) {
      if (file_ && rows_ == folder_.part_rows()) commit();
      if (!file_) begin(parts_.next().value());
      const int64_t count = std::min(rows->num_rows() - done, folder_.part_rows() - rows_);
      writer_->write(rows->Slice(done, count));
      rows_ += count;
      done += count;
    }
  }

  void close() override {
    // A partition with no rows has one empty part, which is the record that it is done.
    if (!file_ && parts_.next() == 0) begin(0);
    if (file_) commit();
  }

 private:
  PartStart start() const { return {parts_.share.partition(), part_ * folder_.part_rows()}; }

  void begin(int64_t part) {
    part_ = part;
    rows_ = 0;
    file_ = folder_.create(start());
    writer_ = make_parquet_writer(
        {file_->stream(), folder_.path_of(start()), schema_, &folder_.open_writers()});
  }

  void commit() {
    stream_.version_.require_unchanged();
    const Reading& reading = stream_.reading_of(part_);
    PartRecord record{.start = start(),
                      .rows = rows_,
                      .input_bytes = std::max<int64_t>(reading.input_bytes, 0),
                      .job = folder_.job(),
                      .origin = reading.recorder.origin(),
                      .made_by = provenance_of(stream_.version_.job())};
    {
      const std::lock_guard lock(stream_.mutex_);
      record.ends_partition = stream_.partition_rows_ == record.start.first_row + rows_;
      stream_.readings_.erase(part_);
    }
    writer_->annotate(kPartRecordKey, format_part_record(record));
    writer_->finish();
    writer_.reset();
    folder_.publish(*file_, record.start);
    file_.reset();
  }

  PartStream& stream_;
  MissingParts parts_;
  PartFolder& folder_;
  std::shared_ptr<arrow::Schema> schema_;

  // The open part.
  int64_t part_ = 0;
  int64_t rows_ = 0;
  std::unique_ptr<PendingFile> file_;
  std::unique_ptr<ParquetWriter> writer_;  ///< Destroyed before the file that it writes to.
};

std::unique_ptr<RowSource> PartStream::open_source(const InputTable& input, int64_t part_rows) {
  return std::make_unique<Source>(*this, input, part_rows);
}

std::unique_ptr<RowSink> PartStream::open_sink(PartFolder& folder,
                                               std::shared_ptr<arrow::Schema> schema) {
  return std::make_unique<Sink>(*this, folder, std::move(schema));
}

}  // namespace stoker
