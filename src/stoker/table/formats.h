#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <parquet/type_fwd.h>

#include "stoker/table/files/find_files.h"
#include "stoker/table/table_file.h"

namespace stoker {

/// The footer that an input's Parquet files parsed last. With many row groups it takes tens of
/// megabytes, so the partitions of a file share it.
struct LatestFooter {
  std::mutex mutex;
  const InputFile* file = nullptr;
  std::shared_ptr<parquet::FileMetaData> footer;
};

std::unique_ptr<TableFile> make_parquet_file(const ReadContext& context, const InputFile& file,
                                             std::shared_ptr<LatestFooter> latest);

/// Arrow IPC, in its file form or its stream form.
std::unique_ptr<TableFile> make_arrow_file(const ReadContext& context, const InputFile& file);

/// What the CSV files of one input share.
struct CsvInput {
  size_t file_count = 0;  ///< Of all formats.

  // Under `--no-header`: the first file whose delimiter was found from its rows, and that
  // delimiter.
  std::mutex mutex;
  const InputFile* first_file = nullptr;
  char delimiter = 0;
};

/// `usual_delimiter` is the one that the file's name suggests.
std::unique_ptr<TableFile> make_csv_file(const ReadContext& context, const InputFile& file,
                                         char usual_delimiter, std::shared_ptr<CsvInput> input);

/// Each line is a row of the one column `text`. A file that looks like a table is refused, unless
/// `--input-format` is given.
std::unique_ptr<TableFile> make_lines_file(const ReadContext& context, const InputFile& file);

/// JSON Lines, arrays of objects, or indented objects one after another. The files share one
/// schema, which is taken from their first rows.
TableFiles make_json_files(const ReadContext& context, const std::vector<const InputFile*>& files);

/// One sheet of each workbook. A column has one type in all of them, so each is read now.
TableFiles make_workbook_files(const ReadContext& context,
                               const std::vector<const InputFile*>& files, const TableHooks& hooks);

/// A table with a row for each image file: its `path`, and a column for each `key=value` folder.
/// The requested column is the path too: it is the workers that read the files, many at once.
std::unique_ptr<InputTable> make_image_table(FoundInput input, const ReadContext& context);

}  // namespace stoker
