#include "stoker/job/output/file_destination.h"

#include <numeric>

#include <arrow/io/interfaces.h>
#include <unistd.h>

#include "stoker/base/arrow_status.h"
#include "stoker/job/output/output_path.h"
#include "stoker/table/storage/descriptor_stream.h"

namespace stoker {
namespace {

/// Sends every partition, one after another, to the same writer.
class FileDestination final : public Destination {
 public:
  FileDestination(const JobDefinition& job, OutputFormat format, std::shared_ptr<Storage> storage)
      : input_(job.input),
        path_(job.options.output),
        overwrite_(job.options.overwrite),
        storage_(std::move(storage)) {
    if (path_ != kStandardStream) {
      refuse_existing_output(*storage_, path_, overwrite_);
      storage_->make_folder(folder_of(path_));
      file_ = storage_->create(path_);
    }
    stream_ = file_ ? file_->stream() : make_descriptor_stream(STDOUT_FILENO);
    const std::string name = file_ ? path_ : "standard output";
    writer_ = make_writer(format, {stream_, name, job.output_schema}, job.options);
  }

  size_t count() const override { return input_.partition_bytes().size(); }
  bool writes_in_sequence() const override { return true; }
  std::optional<int64_t> largest_piece_bytes() const override {
    return input_.largest_piece_bytes();
  }
  std::unique_ptr<RowSource> open_source(size_t stream) override { return input_.read(stream, 0); }
  std::unique_ptr<RowSink> open_sink(size_t) override { return std::make_unique<Sink>(*this); }

  int64_t resumed_rows() const override { return 0; }
  int64_t pending_bytes() const override {
    return std::reduce(input_.partition_bytes().begin(), input_.partition_bytes().end());
  }

  bool complete() override {
    if (!file_) return true;
    writer_->finish();
    refuse_existing_output(*storage_, path_, overwrite_);  // Another run may have finished first.
    file_->publish();
    // The other object stores keep unfinished uploads out of sight.
    if (!is_url(path_) || path_.starts_with("abfss:")) remove_leftovers();
    return true;
  }

 private:
  class Sink final : public RowSink {
   public:
    explicit Sink(FileDestination& owner) : owner_(owner) {}
    void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
      owner_.writer_->write(rows);
      if (!owner_.file_)
        check<OutputError>(owner_.stream_->Flush(), "cannot write standard output");
    }
    void close() override {}

   private:
    FileDestination& owner_;
  };

  /// Removes what killed runs left of this file.
  void remove_leftovers() const {
    try {
      for (const FileEntry& entry : storage_->list(folder_of(path_))) {
        if (intended_name_of(file_name_of(entry.path)) == file_name_of(path_)) {
          storage_->remove(entry.path);
        }
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The folder is the user's and need not be readable. The job itself is done.
    }
  }

  const InputTable& input_;
  std::string path_;
  bool overwrite_;
  std::shared_ptr<Storage> storage_;
  std::unique_ptr<PendingFile> file_;  ///< Null for standard output.
  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::unique_ptr<TableWriter> writer_;  ///< Destroyed before the file that it writes to.
};

}  // namespace

std::unique_ptr<TableWriter> make_writer(OutputFormat format, const TableTarget& target,
                                         const OutputOptions& options) {
  if (format == OutputFormat::kParquet) return make_parquet_writer(target);
  if (format == OutputFormat::kArrow) return make_arrow_writer(target);
  if (format == OutputFormat::kCsv) return make_csv_writer(target, options.spreadsheet_safe);
  return make_json_lines_writer(target);
}

void refuse_existing_output(Storage& storage, const std::string& path, bool overwrite) {
  const std::optional<FileEntry> existing = storage.find(path);
  if (existing && existing->is_folder) {
    throw OutputError("{} is a folder; for a folder of parts, end --output with a slash", path);
  }
  if (existing && !overwrite) {
    throw OutputError("{} already exists; replace it with --overwrite", path);
  }
}

std::unique_ptr<Destination> open_file_destination(const JobDefinition& job, OutputFormat format,
                                                   std::shared_ptr<Storage> storage) {
  return std::make_unique<FileDestination>(job, format, std::move(storage));
}

}  // namespace stoker
