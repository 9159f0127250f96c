#include "stoker/cluster/plan/input_layout.h"

#include <algorithm>
#include <array>
#include <set>

#include <arrow/array/array_base.h>
#include <arrow/io/interfaces.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/row_bytes.h"
#include "stoker/options/named_models.h"
#include "stoker/table/columns/template_inputs.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/input_table.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker::cluster {
namespace {

/// The middles are found as parquet-java finds them: from the first column's first page.
std::vector<RowGroup> read_row_groups(Storage& storage, const InputFile& file) {
  std::vector<RowGroup> groups;
  try {
    const auto metadata = parquet::ReadMetaData(storage.open(file.path));
    for (int index = 0; index < metadata->num_row_groups() && metadata->num_columns() > 0;
         ++index) {
      const auto stored = metadata->RowGroup(index);
      const auto within_file = [&](int64_t bytes) {
        if (bytes >= 0 && bytes <= file.size) return bytes;
        throw parquet::ParquetException("a row group lies outside the file");
      };
      if (stored->num_rows() < 0 || stored->num_rows() > INT32_MAX) {
        throw parquet::ParquetException("a row group has an impossible number of rows");
      }
      int64_t bytes = 0;
      for (int column = 0; column < stored->num_columns(); ++column) {
        bytes += within_file(stored->ColumnChunk(column)->total_compressed_size());
      }
      const auto first = stored->ColumnChunk(0);
      int64_t start = within_file(first->data_page_offset());
      if (first->has_dictionary_page()) {
        start = std::min(start, within_file(first->dictionary_page_offset()));
      }
      groups.push_back({.middle = start + bytes / 2, .bytes = bytes, .rows = stored->num_rows()});
    }
  } catch (const parquet::ParquetException& error) {
    throw InputError("cannot read {} as Parquet: {}", file.path, error.what());
  }
  std::ranges::sort(groups, {}, &RowGroup::middle);
  return groups;
}

/// Spark cuts text at any line, and knows compressed text by its extension.
bool spark_cuts_text(InputFormat format, std::string_view path) {
  using enum InputFormat;
  constexpr std::array kCompressed = {".gz", ".gzip", ".zst", ".zstd"};
  return (format == kCsv || format == kTsv || format == kJsonLines || format == kText) &&
         std::ranges::none_of(kCompressed, [&](const char* end) { return path.ends_with(end); });
}

struct RowSample {
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t stored_bytes = 0;
};

/// Reads from the start of a few partitions. Counting rows by their stored size takes many more of
/// them than measuring their size in memory, because a decompressor reads far ahead.
RowSample sample_rows(const InputTable& table, bool counts_rows) {
  constexpr size_t kPlaces = 8;
  constexpr int64_t kRowsAtATime = 2048;
  const int64_t stored_at_each = counts_rows ? 4 * kMiB : 0;
  const size_t partitions = table.partition_bytes().size();
  RowSample sample;
  for (size_t partition = 0; partition < partitions; partition += ceil_div(partitions, kPlaces)) {
    const std::unique_ptr<RowSource> source = table.read(partition, 0);
    const int64_t enough = sample.stored_bytes + stored_at_each;
    while (const std::optional<InputRows> rows = source->next(kRowsAtATime, 4 * kMiB)) {
      throw_if_thread_cancelled();
      sample.rows += rows->inputs.front().columns.front()->length();
      sample.stored_bytes += rows->stored_bytes;
      for (const RequestedColumns& input : rows->inputs)
        sample.bytes += referenced_bytes(input.columns);
      if (sample.stored_bytes >= enough) break;
    }
  }
  return sample;
}

/// Spark's binaryFile format makes a row of each file, with its content.
InputLayout layout_of_images(const std::vector<InputFile>& files) {
  InputLayout layout;
  int64_t bytes = 0;
  for (const InputFile& file : files) {
    layout.files.push_back({.bytes = file.size, .is_splittable = false, .rows = 1});
    bytes += file.size;
  }
  layout.row_bytes = ceil_div(bytes, std::ssize(files));
  return layout;
}

/// Each column that some model reads, once; or whole rows, unless every model names its columns.
std::vector<ColumnRequest> column_requests(const JobOptions& options) {
  std::set<std::string> names;
  std::vector<NamedInput> of_templates;
  for (const ModelOptions& model : models_of(options)) {
    const std::vector<NamedInput> inputs = template_inputs(model);
    of_templates.insert(of_templates.end(), inputs.begin(), inputs.end());
    // Only a model's files tell whether it takes the job's template.
    if (!inputs.empty() && !model.inherited.contains("template")) continue;
    if (!model.column) {
      std::vector<ColumnRequest> whole_rows(1);
      whole_rows.front().columns.emplace();
      return whole_rows;
    }
    names.insert(*model.column);
    if (model.pair_column) names.insert(*model.pair_column);
  }
  std::vector<ColumnRequest> requests;
  for (const std::string& name : names) {
    ColumnRequest& request = requests.emplace_back();
    request.column = name;
    request.takes_images = [] { return true; };
  }
  for (const NamedInput& input : of_templates) {
    if (names.insert(input.name).second) requests.emplace_back().template_inputs = {input};
  }
  return requests;
}

}  // namespace

InputLayout inspect_input(const JobOptions& options, const JobContext& context) {
  if (std::ranges::count(options.input, "-") > 0) {
    throw UsageError("--input must name files: a cluster cannot read standard input");
  }
  ReadOptions reading{part_of<InputOptions>(options), column_requests(options)};
  reading.keep.emplace();
  const auto table = open_input_table(reading, context.storage, context.notify,
                                      context.cancellation, context.hooks.tables);
  const std::vector<InputFile>& files = table->files();
  if (files.empty()) throw UsageError("--input {} has no files to plan for", options.input.front());

  if (table->lists_images()) return layout_of_images(files);

  const auto format_of = [&](const InputFile& file) {
    const InputFormat given = options.input_format;
    return given == InputFormat::kAuto ? format_of_name(file.path) : given;
  };
  InputLayout layout;
  layout.files.resize(files.size());
  for_each_file(files.size(), is_url(files.front().path), [&](size_t index) {
    const InputFile& file = files[index];
    StoredFile& stored = layout.files[index];
    stored.bytes = file.size;
    if (format_of(file) != InputFormat::kParquet) {
      stored.is_splittable = spark_cuts_text(format_of(file), file.path);
      return;
    }
    stored.row_groups = read_row_groups(*context.storage, file);
    for (const RowGroup& group : *stored.row_groups) stored.rows += static_cast<double>(group.rows);
  });
  if (format_of(files.front()) == InputFormat::kArrow) {
    context.notify(
        "Spark does not read Arrow files; its partitions are planned as for whole files");
  }

  const auto is_uncounted = [](const StoredFile& file) { return !file.row_groups; };
  const RowSample sample = sample_rows(*table, std::ranges::any_of(layout.files, is_uncounted));
  if (sample.rows == 0) return layout;
  layout.row_bytes = ceil_div(sample.bytes, sample.rows);
  const double rows_in_a_byte = static_cast<double>(sample.rows) /
                                static_cast<double>(std::max<int64_t>(sample.stored_bytes, 1));
  for (StoredFile& file : layout.files) {
    if (is_uncounted(file)) file.rows = rows_in_a_byte * static_cast<double>(file.bytes);
  }
  return layout;
}

}  // namespace stoker::cluster
