#include "stoker/tuning/profiling/sample_streams.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/sizes.h"
#include "stoker/job/output/file_destination.h"
#include "stoker/job/output/output_path.h"
#include "stoker/table/storage/local_pending_file.h"

namespace stoker::tuning {
namespace {

/// Partitions are offered for this many times the rows' bytes, and a few more, so that the pipeline
/// can open as many at once as it would in the job. Those left over cost a moment each.
constexpr double kSparePartitionBytes = 2;
constexpr size_t kSparePartitions = 32;

/// Reads shrink towards a trial's end, as far as this part of a worker's share. Otherwise one
/// worker would prepare the last of them while the others idled, which is a moment of a job but
/// much of a trial.
constexpr int64_t kSmallestReadsInTrial = 8;

/// A job removes no files, so a trial's are removed after it. Each takes a descriptor until then.
constexpr size_t kMostFinishedTables = 128;

/// The partition that holds this stored byte, or else the last.
size_t partition_at(const InputTable& input, int64_t offset) {
  const std::vector<int64_t>& sizes = input.partition_bytes();
  size_t partition = 0;
  while (partition + 1 < sizes.size() && offset >= sizes[partition]) offset -= sizes[partition++];
  return partition;
}

/// The output's folder or, if the job would have to make that, the nearest one that is there.
std::string scratch_folder(const std::string& output, Storage& storage) {
  std::string folder = single_file_format(output) ? folder_of(output) : output;
  if (is_url(folder)) return folder;
  while (!storage.find(folder) && folder != folder_of(folder)) folder = folder_of(folder);
  return folder;
}

/// One table's bytes, on their way to nowhere.
class ScratchTable {
 public:
  ScratchTable(const Job& job, const std::optional<std::string>& path, OutputFormat format)
      : file_(path ? job.storage->create(*path) : nullptr),
        stream_(file_ ? file_->stream() : std::make_shared<arrow::io::MockOutputStream>()),
        name_(path.value_or("the sample's results")),
        writer_(make_writer(format, {stream_, name_, job.run_options.output_schema}, job.options)) {
  }

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) { writer_->write(rows); }

  void finish() {
    writer_->finish();
    check<OutputError>(stream_->Close(), "cannot write " + name_);
    if (file_) sync_local_file(*file_);
    writer_.reset();
  }

 private:
  std::unique_ptr<PendingFile> file_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::string name_;
  std::unique_ptr<TableWriter> writer_;  ///< Destroyed before the file that it writes to.
};

class TrialStreams final : public SampleStreams {
 public:
  TrialStreams(const Job& job, const TrialRows& trial)
      : job_(job),
        trial_(trial),
        first_(partition_at(*job.input, trial.start.offset)),
        rows_left_(trial.rows) {
    const StartPoint& start = trial.start;
    const std::string& output = job.options.output;
    if (!output.empty()) file_format_ = single_file_format(output);
    if (!output.empty() && output != kStandardStream)
      folder_ = scratch_folder(output, *job.storage);

    const std::vector<int64_t>& sizes = job.input->partition_bytes();
    const double all_rows = std::reduce(sizes.begin(), sizes.end()) / start.bytes_per_row;
    rows_per_file_ = std::ceil(std::max(all_rows / job.input->files().size(), 1.0));

    const double bytes = start.bytes_per_row * trial.rows;
    for (double offered = 0; count_ < sizes.size() && offered < kSparePartitionBytes * bytes;) {
      offered += sizes[partition_of(count_++)];
    }
    count_ = std::min(count_ + kSparePartitions, sizes.size());

    first_source_ = std::make_unique<Source>(*this, first_);
    if (bytes < sizes[first_]) first_source_->prime();
    if (bytes < sizes[first_] || file_format_) first_table_ = open_table(0);
  }

  double input_bytes_per_row() const override { return input_bytes_ / std::max(rows_read_, 1.0); }

  size_t count() const override { return count_; }
  bool writes_in_sequence() const override { return file_format_.has_value(); }

  std::unique_ptr<RowSource> open_source(size_t stream) override {
    if (stream == 0) return std::move(first_source_);
    return std::make_unique<Source>(*this, partition_of(stream));
  }

  std::unique_ptr<RowSink> open_sink(size_t stream) override {
    return std::make_unique<Sink>(*this, stream);
  }

 private:
  class Source final : public RowSource {
   public:
    Source(TrialStreams& streams, size_t partition) : streams_(streams), partition_(partition) {
      if (streams.trial_.version) recorder_.emplace(*streams.trial_.version);
    }

    void prime() { primed_ = next(1, kMiB); }

    std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
      if (primed_) return std::exchange(primed_, std::nullopt);
      const auto [allowed, held] = streams_.begin_read(max_rows);
      if (allowed == 0) return std::nullopt;
      if (!rows_) rows_ = streams_.job_.input->read(partition_, 0);
      std::optional<InputRows> rows = rows_->next(allowed, max_bytes);
      streams_.end_read(held, rows);
      if (rows && streams_.trial_.resampled) {
        streams_.trial_.resampled->replace(rows->inputs, rows->carried->num_rows());
        rows->errors.clear();
      }
      if (rows && recorder_) recorder_->add(*rows);
      return rows;
    }

   private:
    TrialStreams& streams_;
    size_t partition_;
    std::unique_ptr<RowSource> rows_;
    std::optional<InputRows> primed_;
    std::optional<InputVersion::Recorder> recorder_;
  };

  class Sink final : public RowSink {
   public:
    Sink(TrialStreams& streams, size_t stream)
        : streams_(streams),
          stream_(stream),
          table_(stream == 0 || streams.file_format_ ? streams.first_table_ : nullptr) {}

    void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
      if (!table_) table_ = streams_.open_table(stream_);
      table_->write(rows);
    }

    void close() override {
      if (!table_ || (streams_.file_format_ && stream_ + 1 < streams_.count_)) return;
      table_->finish();
      const std::lock_guard lock(streams_.mutex_);
      if (streams_.finished_.size() < kMostFinishedTables) streams_.finished_.push_back(table_);
    }

   private:
    TrialStreams& streams_;
    size_t stream_;
    std::shared_ptr<ScratchTable> table_;
  };

  size_t partition_of(size_t stream) const {
    return (first_ + stream) % job_.input->partition_bytes().size();
  }

  /// Gives how many rows a read may take, and how many are held for it meanwhile. No more are held
  /// than a file has, or one read of a tiny file would keep the other partitions from opening.
  std::pair<int64_t, int64_t> begin_read(int64_t wanted) {
    const std::lock_guard lock(mutex_);
    const int64_t left = std::max<int64_t>(rows_left_, 0);
    const int64_t share = std::max(left, trial_.rows / kSmallestReadsInTrial) / trial_.workers + 1;
    const int64_t allowed = std::min({wanted, left, share});
    const int64_t held = std::min(allowed, rows_per_file_);
    rows_left_ -= held;
    return {allowed, held};
  }

  void end_read(int64_t held, const std::optional<InputRows>& rows) {
    const int64_t count = rows ? rows->carried->num_rows() : 0;
    int64_t bytes = 0;
    if (rows) {
      for (const RequestedColumns& input : rows->inputs) bytes += referenced_bytes(input.columns);
    }
    const std::lock_guard lock(mutex_);
    rows_left_ += held - count;
    rows_read_ += count;
    input_bytes_ += bytes;
  }

  std::shared_ptr<ScratchTable> open_table(size_t stream) const {
    std::optional<std::string> path;
    if (folder_) path = join_path(*folder_, fmt::format("_stoker-trial-{}", stream));
    return std::make_shared<ScratchTable>(job_, path,
                                          file_format_.value_or(OutputFormat::kParquet));
  }

  const Job& job_;
  const TrialRows trial_;
  std::optional<OutputFormat> file_format_;  ///< Nothing for a folder of parts.
  std::optional<std::string> folder_;
  size_t first_;
  size_t count_ = 0;
  int64_t rows_per_file_ = 1;

  std::mutex mutex_;
  int64_t rows_left_;
  double rows_read_ = 0;
  double input_bytes_ = 0;

  std::unique_ptr<Source> first_source_;
  std::shared_ptr<ScratchTable> first_table_;
  std::vector<std::shared_ptr<ScratchTable>> finished_;
};

}  // namespace

std::unique_ptr<SampleStreams> open_sample_streams(const Job& job, const TrialRows& trial) {
  return std::make_unique<TrialStreams>(job, trial);
}

}  // namespace stoker::tuning
