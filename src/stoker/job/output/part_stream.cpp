#include "stoker/job/output/part_stream.h"

#include <algorithm>
#include <mutex>

#include <arrow/record_batch.h>

#include "stoker/base/cancellation.h"
#include "stoker/pipeline/join.h"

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

/// What one partition's source finds out, and its sink records.
struct PartStreams::Stream {
  /// What a part's rows came from.
  struct Reading {
    int64_t input_bytes = 0;
    std::optional<InputVersion::Recorder> recorder;
    RowOrigins origins;
  };

  MissingParts parts;
  std::mutex mutex;
  std::map<int64_t, Reading> readings;  ///< By part. The sink takes one after its last row.
  std::optional<int64_t> partition_rows;

  explicit Stream(MissingParts parts) : parts(std::move(parts)) {}

  Reading& reading_of(int64_t part, const std::optional<InputVersion>& version) {
    const std::lock_guard lock(mutex);
    Reading& reading = readings[part];
    if (version && !reading.recorder) reading.recorder.emplace(*version);
    return reading;
  }
};

/// Gives the rows of the missing parts, and passes over the others.
class PartStreams::Source final : public RowSource {
 public:
  Source(const PartStreams& owner, Stream& stream)
      : owner_(owner),
        stream_(stream),
        parts_(stream.parts),
        part_rows_(owner.target_.job.options.part_rows),
        part_(parts_.next()) {
    if (!part_) return;
    position_ = *part_ * part_rows_;
    rows_ = owner.input_->read(parts_.share.partition(), position_);
  }

  std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
    while (part_) {
      const int64_t first_row = *part_ * part_rows_;
      if (position_ - first_row == part_rows_) {
        part_ = parts_.next();
        if (!part_) read(1, max_bytes);  // Only to learn whether the partition has ended.
      } else if (position_ < first_row) {
        throw_if_thread_cancelled();
        read(std::min(kSkippedBatchRows, first_row - position_), max_bytes);
      } else if (auto rows =
                     read(std::min(max_rows, part_rows_ - (position_ - first_row)), max_bytes)) {
        Stream::Reading& reading = stream_.reading_of(*part_, owner_.version_);
        reading.input_bytes += rows->stored_bytes;
        if (reading.recorder) reading.recorder->add(*rows);
        reading.origins.append(rows_->trace(*rows));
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
      const std::lock_guard lock(stream_.mutex);
      stream_.partition_rows = position_;
    }
    return rows;
  }

  const PartStreams& owner_;
  Stream& stream_;
  MissingParts parts_;
  int64_t part_rows_;
  std::optional<int64_t> part_;  ///< Being read or approached; nothing at the end.
  int64_t position_ = 0;         ///< In the partition, of the next row that `rows_` gives.
  std::unique_ptr<TracedSource> rows_;
};

/// Cuts the source's rows into the parts that they came from. A full part stays open until the next
/// row or the end, because its record says whether it ends the partition.
class PartStreams::Sink final : public RowSink {
 public:
  Sink(PartStreams& owner, Stream& stream)
      : owner_(owner),
        target_(owner.target_),
        stream_(stream),
        parts_(stream.parts),
        part_rows_(target_.job.options.part_rows) {
    ++target_.open_writers;
  }
  ~Sink() override { --target_.open_writers; }

  void note_failures(size_t model, const std::vector<RowError>& errors) override {
    for (const RowError& error : errors) {
      next_failures_.push_back({error.row, model,
                                model_reason(target_.table.models[model].name, error.reason),
                                error.may_pass});
    }
  }

  /// The source ends a batch where a part does.
  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    if (writer_ && rows_ == part_rows_) commit();
    if (!writer_) begin(parts_.next().value());
    for (ModelFailure& failure : std::exchange(next_failures_, {}))
      failures_.emplace_back(std::move(failure)).row += rows_;
    writer_->write(rows);
    rows_ += rows->num_rows();
  }

  void close() override {
    // A partition with no rows has one empty part, which is the record that it is done.
    if (!writer_ && parts_.next() == 0) begin(0);
    if (writer_) commit();
  }

 private:
  void begin(int64_t part) {
    part_ = part;
    rows_ = 0;
    writer_.emplace(target_, PartStart{parts_.share.partition(), part * part_rows_});
  }

  void commit() {
    target_.job.input_storage->require_unchanged();
    Stream::Reading& reading = stream_.reading_of(part_, owner_.version_);
    PartRecord record{
        .start = {}, .input_bytes = std::max<int64_t>(reading.input_bytes, 0), .job = {}};
    if (reading.recorder) record.origin = reading.recorder->origin();
    RowOrigins origins = std::move(reading.origins);
    origins.settle(std::exchange(failures_, {}));
    {
      const std::lock_guard lock(stream_.mutex);
      record.ends_partition = stream_.partition_rows == part_ * part_rows_ + rows_;
      stream_.readings.erase(part_);
    }
    writer_->finish(std::move(record), std::move(origins));
    writer_.reset();
  }

  const PartStreams& owner_;
  PartTarget& target_;
  Stream& stream_;
  MissingParts parts_;
  int64_t part_rows_;
  std::vector<ModelFailure> next_failures_;

  // The open part.
  int64_t part_ = 0;
  int64_t rows_ = 0;
  std::vector<ModelFailure> failures_;
  std::optional<PartWriter> writer_;
};

PartStreams::PartStreams(const JobDefinition& job, std::shared_ptr<Storage> storage,
                         TableDescription table, FolderFormat format)
    : target_(job, std::move(storage), std::move(table), format) {}

PartStreams::~PartStreams() = default;

void PartStreams::plan(const PartitionShare& share,
                       const std::map<PartStart, PartExtent>& committed) {
  const int64_t part_rows = target_.job.options.part_rows;
  MissingParts missing(share, committed, part_rows);
  const auto partition_bytes = static_cast<double>(input_->partition_bytes()[share.partition()]);
  auto bytes_left = static_cast<int64_t>(share.fraction() * partition_bytes);
  for_each_in_share(committed, share, part_rows, [&](const PartExtent& extent) {
    resumed_rows_ += extent.rows;
    bytes_left = std::max<int64_t>(bytes_left - extent.input_bytes, 0);
  });
  if (!MissingParts(missing).next()) return;
  pending_bytes_ += bytes_left;
  streams_.push_back(std::make_unique<Stream>(std::move(missing)));
}

void PartStreams::keep_first_part() {
  streams_.resize(1);
  MissingParts& parts = streams_.front()->parts;
  parts.last = MissingParts(parts).next();
}

std::unique_ptr<RowSource> PartStreams::open_source(size_t stream) {
  return std::make_unique<Source>(*this, *streams_[stream]);
}

std::unique_ptr<RowSink> PartStreams::open_sink(size_t stream) {
  return std::make_unique<Sink>(*this, *streams_[stream]);
}

}  // namespace stoker
