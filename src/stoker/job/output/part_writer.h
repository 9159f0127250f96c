#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "stoker/job/output/part_index.h"
#include "stoker/table/partitioned/partitioned_rows.h"
#include "stoker/table/table_writer.h"

namespace stoker {

/// Where and how one run writes its parts. Safe to use from several threads.
struct PartTarget {
  /// Throws UsageError or OutputError for a column that such a folder cannot hold.
  PartTarget(const JobDefinition& job, std::shared_ptr<Storage> storage, TableDescription table,
             FolderFormat format);

  const JobDefinition job;
  const std::shared_ptr<Storage> storage;
  const FolderFormat format;
  const PartitionKeys keys;
  TableDescription table;

  // What the parts' names and records say.
  int64_t generation = 0;
  std::string job_id = {};
  int64_t partition_count = 0;
  Fingerprint fingerprint = {};

  /// Makes a finished file visible, or throws if the folder is no longer this run's.
  std::function<void(PendingFile&, const std::string& path)> publish = {};

  /// For version 1, whose parts each list the files that their rows came from.
  std::function<SourceFile(int file)> source_file = {};

  std::atomic<int> open_writers = 0;
};

/// Writes one part: one file or, with `--partition-by`, one in each of its rows' folders.
class PartWriter {
 public:
  PartWriter(PartTarget& target, PartStart start);

  void write(const std::shared_ptr<arrow::RecordBatch>& rows);

  /// Publishes the files. `record` says what only the part's source knows.
  void finish(PartRecord record, RowOrigins origins);

 private:
  void open(const std::string& folder);
  void close(PartRecord record, RowOrigins origins);

  PartTarget& target_;
  PartName name_;
  std::optional<PartitionedRows> partitioned_;

  // The open file.
  std::string path_;
  std::unique_ptr<PendingFile> file_;
  std::unique_ptr<ParquetWriter> writer_;  ///< Destroyed before the file that it writes to.
};

}  // namespace stoker
