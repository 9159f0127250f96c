// Parquet files. Positions are rows.

#include <algorithm>
#include <atomic>
#include <cmath>

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/statistics.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/carried_field.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/files/signatures.h"
#include "stoker/table/formats.h"
#include "stoker/table/parquet/buffer_pool.h"
#include "stoker/table/parquet/parquet_column.h"
#include "stoker/table/parquet/parquet_schema.h"
#include "stoker/table/parquet/spark_calendar.h"

namespace stoker {
namespace {

std::string unreadable_parquet(const TableFile& file) {
  return fmt::format("cannot read {} as Parquet", file.file().path);
}

/// Runs `work`, turning the Parquet library's exceptions into ours.
template <class Work>
auto with_parquet_errors(const TableFile& file, const Work& work) {
  try {
    return work();
  } catch (const parquet::ParquetException& error) {
    throw InputError("{}: {}", unreadable_parquet(file), error.what());
  }
}

/// The start of each row group, and then the file's end. The footer's share of the file is spread
/// over the row groups.
std::vector<Cut> row_group_starts(const parquet::FileMetaData& metadata, const TableFile& file) {
  std::vector<Cut> starts(1);
  std::vector<double> weights(1);
  for (int index = 0; index < metadata.num_row_groups(); ++index) {
    const auto group = metadata.RowGroup(index);
    if (group->num_rows() < 0 || group->num_rows() > INT64_MAX / 2 - starts.back().position) {
      throw parquet::ParquetException("a row group has an impossible number of rows");
    }
    const int64_t bytes = group->total_compressed_size() > 0 ? group->total_compressed_size()
                                                             : group->total_byte_size();
    starts.push_back({.position = starts.back().position + group->num_rows()});
    weights.push_back(weights.back() + static_cast<double>(std::max<int64_t>(bytes, 1)));
  }
  for (size_t index = 1; index < starts.size(); ++index) {
    starts[index].offset =
        std::llround(weights[index] / weights.back() * static_cast<double>(file.file().size));
  }
  return starts;
}

class ParquetReader final : public ExtentReader {
 public:
  ParquetReader(const TableFile& file, std::shared_ptr<parquet::FileMetaData> footer, Extent extent,
                const Selection& selection)
      : file_(file),
        subject_(unreadable_parquet(file)),
        fields_(selection.fields),
        opened_(file.open()),
        whole_(parquet::ParquetFileReader::Open(opened_, parquet::default_reader_properties(),
                                                std::move(footer))),
        starts_(row_group_starts(*whole_->metadata(), file)),
        end_(std::min(extent.end, starts_.back().position)),
        row_(std::min(extent.begin, end_)) {}

  int64_t skip(int64_t rows) override {
    rows = std::min(rows, end_ - row_);
    row_ += rows;
    return rows;
  }

  std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) override {
    if (row_ == end_) return std::nullopt;
    return with_parquet_errors(file_, [&] {
      if (!reader_) open_columns();
      return read_rows(std::min(max_rows, end_ - row_), max_bytes);
    });
  }

  int64_t stored_offset() const override {
    const auto after = std::ranges::upper_bound(starts_, row_, {}, &Cut::position);
    if (after == starts_.end()) return file_.file().size;
    const Cut before = *std::prev(after);
    return before.offset + multiply_divide(after->offset - before.offset, row_ - before.position,
                                           after->position - before.position);
  }

  /// A new reader would decode the row group's dictionary and the page at the cut again.
  bool extend_to(int64_t end) override {
    end = std::min(end, starts_.back().position);
    if (!reader_ || end > opened_end_) return false;
    end_ = end;
    return true;
  }

 private:
  static constexpr int64_t kStepBytesWhileSkipping = int64_t{4} << 20;

  void open_columns() {
    std::vector<int> groups;
    for (int group = 0; group + 1 < std::ssize(starts_); ++group) {
      const int64_t first = starts_[group].position;
      const int64_t last = starts_[group + 1].position;
      if (first < last && row_ < last && first < end_) groups.push_back(group);
    }
    opened_end_ = starts_[groups.back() + 1].position;
    const int64_t rows_before = row_ - starts_[groups.front()].position;

    const int leaves = whole_->metadata()->num_columns();
    leaves_.resize(leaves);
    const int64_t buffer_bytes = std::clamp<int64_t>((16 << 20) / (leaves + 1), 32 << 10, 1 << 20);
    reader_ =
        unwrap<InputError>(parquet::arrow::FileReader::Make(
                               buffer_pool(),
                               open_row_groups(opened_, std::move(whole_), groups, buffer_bytes,
                                               leaves_, *file_.context().largest_piece),
                               parquet_decoding()),
                           subject_);

    for (const int index : fields_) {
      // Arrow has no setting for this. Read as a dictionary, a column would carry all the distinct
      // values of its row group in every batch.
      auto& field =
          const_cast<parquet::arrow::SchemaField&>(reader_->manifest().schema_fields.at(index));
      field.field = field.field->WithType(without_dictionary(field.field->type()));
      // The leaves of a nested column must stay in step, so it is decoded from its start.
      if (field.is_leaf() && rows_before > 0) {
        leaves_[field.column_index].rows_to_skip = rows_before - 1;
      }
      std::unique_ptr<parquet::arrow::ColumnReader> values;
      check<InputError>(reader_->GetColumn(index, &values), subject_);
      pass_over(columns_.emplace_back(std::move(values), field, leaves_, subject_), field,
                rows_before);
    }
  }

  void pass_over(ParquetColumn& column, const parquet::arrow::SchemaField& field, int64_t rows) {
    // The pages are passed over by the first read. It must find a row that is not wanted, and it
    // does, because the page that holds the last such row is kept.
    for (int64_t read = 0, left = rows; left > 0;) {
      file_.context().throw_if_cancelled();
      const int64_t count = column.load(read == 0 ? 1 : left, kStepBytesWhileSkipping);
      column.take(count);
      read += count;
      left = rows - read - (field.is_leaf() ? leaves_[field.column_index].skipped_rows : 0);
    }
  }

  /// A row's size is known only once it is read, so rows are read in rounds. A round asks for as
  /// many as would fit if they were like the last, and a column whose rows are larger cuts it
  /// short.
  FileRows read_rows(int64_t max_rows, int64_t max_bytes) {
    int64_t rows = 0;
    for (int64_t bytes = 0; rows < max_rows && bytes < max_bytes;) {
      const int64_t room = max_bytes - bytes;
      const int64_t fitting = room / row_bytes_;
      if (rows > 0 && fitting < (rows + 3) / 4) break;  // Too few to be worth a round.
      int64_t wanted = std::min(max_rows, rows + std::clamp<int64_t>(fitting, 1, round_rows_));
      const int64_t bytes_before = std::exchange(bytes, 0);
      for (ParquetColumn& column : columns_) {
        wanted = std::max(column.load(wanted, std::max<int64_t>(2 * max_bytes - bytes, 1)), rows);
        bytes += column.bytes_of(wanted);
      }
      if (wanted == rows) break;
      row_bytes_ = std::max<int64_t>((bytes - bytes_before) / (wanted - rows), 1);
      round_rows_ = std::max(round_rows_, 64 * (wanted - rows));
      rows = wanted;
    }
    row_ += rows;
    FileRows read{.count = rows, .columns = {}, .errors = {}};
    for (ParquetColumn& column : columns_) read.columns.push_back(column.take(rows));
    return read;
  }

  const TableFile& file_;
  std::string subject_;
  std::vector<int> fields_;
  std::shared_ptr<arrow::io::RandomAccessFile> opened_;
  std::unique_ptr<parquet::ParquetFileReader> whole_;  ///< Until the columns are opened.
  std::vector<Cut> starts_;
  int64_t end_;
  int64_t row_;

  int64_t opened_end_ = 0;  ///< Of the last row group that `reader_` has.
  std::vector<LeafPages> leaves_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<ParquetColumn> columns_;
  int64_t round_rows_ = 1;
  int64_t row_bytes_ = 1;
};

class ParquetFile final : public TableFile {
 public:
  ParquetFile(const ReadContext& context, const InputFile& file,
              std::shared_ptr<LatestFooter> latest)
      : TableFile(context, file), latest_(std::move(latest)) {}

  std::shared_ptr<arrow::Schema> read_schema() const override {
    if (context().pipe) {
      throw UsageError("Parquet cannot be read from a pipe, since its index is at its end");
    }
    return with_parquet_errors(*this, [&] {
      const auto metadata = footer();
      // Reading goes by the row groups' own counts, so a total that cannot be right is ignored.
      constexpr int64_t kMostRowsInAByte = 1 << 16;
      const int64_t rows = metadata->num_rows();
      if ((rows > 0 || metadata->num_row_groups() == 0) && rows / kMostRowsInAByte < file().size) {
        rows_ = rows;
      }
      return annotated_schema(*metadata, unreadable_parquet(*this));
    });
  }

  std::optional<int64_t> known_rows(Extent extent) const override {
    if (rows_ < 0) return std::nullopt;
    return std::max<int64_t>(std::min(extent.end, rows_.load()) - extent.begin, 0);
  }

  std::vector<Cut> find_cuts(const std::vector<int64_t>& offsets,
                             int64_t tolerance) const override {
    return with_parquet_errors(*this, [&] {
      const auto metadata = footer();
      const std::vector<Cut> starts = row_group_starts(*metadata, *this);
      const bool is_flat = has_only_flat_columns(*metadata->schema());
      std::vector<Cut> cuts;
      for (const int64_t offset : offsets) {
        const auto after = std::ranges::upper_bound(starts, offset, {}, &Cut::offset);
        if (after == starts.end()) break;
        cuts.push_back(cut_row_group(*std::prev(after), *after, offset, tolerance, is_flat));
      }
      return cuts;
    });
  }

  std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const override {
    return with_parquet_errors(
        *this, [&] { return std::make_unique<ParquetReader>(*this, footer(), extent, selection); });
  }

  /// Spark's legacy calendar, which the first release dropped, changes only old values.
  void note_changed_rules_throughout() const override {
    const auto is_legacy = [](const arrow::Field& field) {
      return !annotation_of(field, annotation::kSparkCalendar).empty();
    };
    if (any_field(read_schema()->fields(), is_legacy) &&
        with_parquet_errors(*this, [&] { return shows_old_values(*footer()); })) {
      context().changed_rules->note(kCarriedTypesRule);
    }
  }

 private:
  static bool shows_old_values(const parquet::FileMetaData& metadata) {
    for (int group = 0; group < metadata.num_row_groups(); ++group) {
      for (int column = 0; column < metadata.num_columns(); ++column) {
        const auto range = metadata.RowGroup(group)->ColumnChunk(column)->statistics();
        std::shared_ptr<arrow::Scalar> least;
        std::shared_ptr<arrow::Scalar> most;
        if (!range || !parquet::arrow::StatisticsAsScalars(*range, &least, &most).ok() || !least)
          continue;
        const auto value = arrow::MakeArrayFromScalar(*least, 1);
        if (value.ok() && depends_on_calendar(**value, 0)) return true;
      }
    }
    return false;
  }

  std::shared_ptr<parquet::FileMetaData> footer() const {
    std::unique_lock lock(latest_->mutex);
    if (latest_->file == &file()) return latest_->footer;
    lock.unlock();
    std::shared_ptr<parquet::FileMetaData> read = read_footer();
    lock.lock();
    latest_->file = &file();
    return latest_->footer = std::move(read);
  }

  std::shared_ptr<parquet::FileMetaData> read_footer() const {
    const auto opened = open();
    try {
      return parquet::ReadMetaData(opened);
    } catch (const parquet::ParquetException&) {
      if (const auto start = opened->ReadAt(0, std::min<int64_t>(file().size, 64), false);
          start.ok()) {
        refuse_git_pointer(file().path, std::string_view(**start));
      }
      throw;
    }
  }

  static bool has_only_flat_columns(const parquet::SchemaDescriptor& schema) {
    const parquet::schema::GroupNode& root = *schema.group_node();
    for (int index = 0; index < root.field_count(); ++index) {
      if (root.field(index)->is_group() || root.field(index)->is_repeated()) return false;
    }
    return true;
  }

  static Cut cut_row_group(Cut first, Cut last, int64_t offset, int64_t tolerance, bool is_flat) {
    const Cut nearer = offset - first.offset <= last.offset - offset ? first : last;
    if (std::abs(nearer.offset - offset) <= tolerance) return nearer;

    // Each piece decodes the nested columns before it again, so those get only a few pieces.
    constexpr int64_t kMaxNestedPieces = 8;
    const int64_t rows = last.position - first.position;
    const int64_t bytes = last.offset - first.offset;
    const int64_t pieces = is_flat ? rows : std::min(rows, kMaxNestedPieces);
    const int64_t piece = (multiply_divide(2 * pieces, offset - first.offset, bytes) + 1) / 2;
    const int64_t row = multiply_divide(rows, piece, pieces);
    return {first.position + row, first.offset + multiply_divide(bytes, row, rows)};
  }

  std::shared_ptr<LatestFooter> latest_;
  mutable std::atomic<int64_t> rows_ = -1;  ///< Negative while unknown.
};

}  // namespace

std::unique_ptr<TableFile> make_parquet_file(const ReadContext& context, const InputFile& file,
                                             std::shared_ptr<LatestFooter> latest) {
  return std::make_unique<ParquetFile>(context, file, std::move(latest));
}

}  // namespace stoker
