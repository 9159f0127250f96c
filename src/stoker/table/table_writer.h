#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

namespace stoker {

enum class OutputFormat { kParquet, kArrow, kCsv, kJsonLines };

/// Where a table goes.
struct TableTarget {
  std::shared_ptr<arrow::io::OutputStream> stream;
  std::string name;  ///< For messages.
  std::shared_ptr<arrow::Schema> schema;

  /// If set, how many writers the job has open. They share the memory for row groups.
  const std::atomic<int>* open_writers = nullptr;
};

/// Encodes one table on the calling thread, in memory that does not grow with the table. Failures
/// throw OutputError, naming the target. Used by one thread at a time.
class TableWriter {
 public:
  virtual ~TableWriter() = default;

  /// Batches may have any size, down to one row, without harm to the file's layout.
  virtual void write(const std::shared_ptr<arrow::RecordBatch>& rows) = 0;

  /// Writes whatever ends the table. The stream is left open.
  virtual void finish() = 0;
};

class ParquetWriter : public TableWriter {
 public:
  /// Adds an entry to the footer; call it before `finish`.
  virtual void annotate(const std::string& key, const std::string& value) = 0;

  /// Stores bytes after the last row, where readers do not look. Returns their place in the file.
  virtual int64_t attach(std::string_view bytes) = 0;
};

/// Throws OutputError, naming the column, for a type that Parquet cannot hold.
std::unique_ptr<ParquetWriter> make_parquet_writer(const TableTarget& target);

/// An Arrow IPC file. Dictionaries are decoded, as such a file can hold only one for each column.
std::unique_ptr<TableWriter> make_arrow_writer(const TableTarget& target);

/// Text that a spreadsheet would run as a formula gets an apostrophe. If `spreadsheet_safe` is
/// true, so does all text that only begins as a formula does; if it is false, none does.
std::unique_ptr<TableWriter> make_csv_writer(const TableTarget& target,
                                             std::optional<bool> spreadsheet_safe);

std::unique_ptr<TableWriter> make_json_lines_writer(const TableTarget& target);

}  // namespace stoker
