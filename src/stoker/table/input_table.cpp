#include "stoker/table/input_table.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include <arrow/scalar.h>
#include <arrow/type.h>

#include "stoker/base/row_bytes.h"
#include "stoker/base/strings.h"
#include "stoker/table/columns/carried_field.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/columns/table_columns.h"
#include "stoker/table/delta/delta_table.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/files/find_files.h"
#include "stoker/table/formats.h"
#include "stoker/table/partitions.h"
#include "stoker/table/storage/for_each_file.h"
#include "stoker/table/text/byte_source.h"

namespace stoker {
namespace {

/// A shell's `in/day=*` is one plain path on a day when it matches one folder. The key is then no
/// column by itself, but it is one of the earlier rows.
void add_known_folder_keys(const arrow::FieldVector& known, FoundInput& input) {
  if (known.empty() || input.declared_schema || input.is_pipe) return;
  for (FoundFile& found : input.files) {
    const std::vector<std::string> folders = split(folder_of(full_path(found.file.path)), '/');
    for (const std::string& folder : folders | std::views::reverse) {
      const std::optional<FolderKey> key = parse_folder_key(folder);
      if (!key || !key->value ||
          std::ranges::count(found.constants, fold_name(key->key),
                             [](const FileConstant& each) { return fold_name(each.name); }) > 0)
        continue;
      const std::optional<int> column = find_field(known, key->key);
      if (column && known[*column]->type()->id() == arrow::Type::STRING)
        found.constants.push_back({key->key, arrow::MakeScalar(*key->value)});
    }
  }
}

/// A flag that no file would heed is a mistake.
void refuse_unused_flags(const ReadOptions& options, const std::vector<FoundFile>& files) {
  using enum InputFormat;
  const auto lacks = [&](std::initializer_list<InputFormat> formats) {
    return std::ranges::none_of(
        files, [&](const FoundFile& file) { return std::ranges::count(formats, file.format) > 0; });
  };
  if (options.skip_rows > 0 && lacks({kCsv, kTsv, kJsonLines, kText, kWorkbook})) {
    throw UsageError(
        "--skip-rows is for lines above the header of a text file or a sheet; the input has none");
  }
  if ((options.delimiter || options.quoting != Quoting::kAuto) && lacks({kCsv, kTsv})) {
    throw UsageError("{} is for CSV; if the input is that, add --input-format csv",
                     options.delimiter ? "--delimiter" : "--quoting");
  }
  if (options.no_header && lacks({kCsv, kTsv, kWorkbook})) {
    throw UsageError(
        "--no-header is for CSV and workbooks; if the input is CSV, add --input-format csv");
  }
  if (options.rows_at && lacks({kJsonLines})) {
    throw UsageError("--rows-at is for JSON; if the input is that, add --input-format json");
  }
  if (options.sheet && lacks({kWorkbook})) {
    throw UsageError("--sheet is for workbooks; if the input is one, add --input-format xlsx");
  }
}

TableFiles make_table_files(const ReadContext& context, const std::vector<FoundFile>& found,
                            const TableHooks& hooks, const std::shared_ptr<CsvInput>& csv_input) {
  std::vector<const InputFile*> json;
  std::vector<const InputFile*> workbooks;
  for (const FoundFile& file : found) {
    if (file.format == InputFormat::kJsonLines) json.push_back(&file.file);
    if (file.format == InputFormat::kWorkbook) workbooks.push_back(&file.file);
  }
  TableFiles json_files = make_json_files(context, json);
  auto next_json = json_files.begin();
  TableFiles workbook_files = make_workbook_files(context, workbooks, hooks);
  auto next_workbook = workbook_files.begin();
  const auto latest_footer = std::make_shared<LatestFooter>();
  csv_input->file_count = found.size();

  const auto make = [&](const InputFile& file, InputFormat format) -> std::unique_ptr<TableFile> {
    if (format == InputFormat::kParquet) return make_parquet_file(context, file, latest_footer);
    if (format == InputFormat::kArrow) return make_arrow_file(context, file);
    if (format == InputFormat::kCsv) return make_csv_file(context, file, ',', csv_input);
    if (format == InputFormat::kTsv) return make_csv_file(context, file, '\t', csv_input);
    if (format == InputFormat::kText) return make_lines_file(context, file);
    return std::move(format == InputFormat::kWorkbook ? *next_workbook++ : *next_json++);
  };
  TableFiles files;
  for (const FoundFile& file : found) {
    files.push_back(as_in_delta_table(make(file.file, file.format), file));
  }
  return files;
}

/// Neighbours with the same schema share one copy of it, so very many files take little memory.
std::vector<std::shared_ptr<arrow::Schema>> read_schemas(const TableFiles& files) {
  std::vector<std::shared_ptr<arrow::Schema>> schemas(files.size());
  std::mutex mutex;
  std::shared_ptr<arrow::Schema> latest;
  for_each_file(files.size(), are_remote(files), [&](size_t file) {
    files[file]->context().throw_if_cancelled();
    const std::shared_ptr<arrow::Schema> schema = files[file]->read_schema();
    if (!schema) return;
    const std::lock_guard lock(mutex);
    if (!latest || !latest->Equals(*schema, /*check_metadata=*/true)) latest = schema;
    schemas[file] = latest;
  });
  return schemas;
}

/// Passes a reader from the end of one partition to the start of the next. It holds only the
/// latest, since the next may have begun already, or be another shard's.
class ReaderHandoff {
 public:
  void leave(const FilePiece& piece, std::unique_ptr<ExtentReader> reader) {
    const std::lock_guard lock(mutex_);
    piece_ = &piece;
    reader_.swap(reader);
  }

  /// Null unless one was left for `piece`.
  std::unique_ptr<ExtentReader> take(const FilePiece& piece) {
    const std::lock_guard lock(mutex_);
    return piece_ == &piece ? std::move(reader_) : nullptr;
  }

 private:
  std::mutex mutex_;
  const FilePiece* piece_ = nullptr;
  std::unique_ptr<ExtentReader> reader_;
};

class FileTable final : public InputTable {
 public:
  FileTable(ReadContext context, FoundInput input, const TableHooks& hooks)
      : context_(std::move(context)), input_(std::move(input)) {
    const ReadOptions& options = context_.options;
    if (input_.is_pipe) {
      context_.pipe = std::make_shared<Pipe>(options.input.front());
    } else {
      for (const FoundFile& found : input_.files) listed_.push_back(found.file);
    }
    files_ = make_table_files(context_, input_.files, hooks, csv_input_);
    columns_.emplace(input_, read_schemas(files_), options, context_.notify);
    for (const std::string& rule : columns_->changed_rules()) context_.changed_rules->note(rule);
    if (depend_on_annotations(columns_->carried_schema()->fields())) {
      context_.changed_rules->note(kCarriedTypesRule);
    }
    if (context_.pipe) context_.pipe->stop_keeping();

    partitions_ =
        divide_into_partitions(files_, options, count_leaves(columns_->carried_schema()->fields()));
    for (const Partition& partition : partitions_) {
      int64_t& bytes = partition_bytes_.emplace_back();
      for (const FilePiece& piece : partition) bytes += piece.bytes;
    }
    if (options.partitions > std::ssize(partitions_)) {
      context_.notify(fmt::format("--partitions {} gives {}: the input cannot be cut more finely",
                                  *options.partitions, partitions_.size()));
    }
  }

  const std::vector<InputFile>& files() const override { return listed_; }
  std::vector<PassedOver> passed_over() const override { return input_.passed_over; }
  std::optional<char> found_delimiter() const override {
    const std::lock_guard lock(csv_input_->mutex);
    return csv_input_->first_file ? csv_input_->delimiter : context_.options.known_delimiter;
  }
  DeltaIdentity delta_identity() const override { return input_.delta_identity(); }
  std::shared_ptr<arrow::Schema> carried_schema() const override {
    return columns_->carried_schema();
  }
  std::vector<std::string> columns(size_t request) const override {
    return names_of(columns_->inputs(request));
  }
  const std::vector<int64_t>& partition_bytes() const override { return partition_bytes_; }
  std::optional<int64_t> known_rows(size_t partition) const override {
    int64_t all = 0;
    for (const FilePiece& piece : partitions_.at(partition)) {
      const std::optional<int64_t> rows = files_[piece.file]->known_rows(piece.extent);
      if (!rows) return std::nullopt;
      all += *rows;
    }
    return all;
  }
  std::set<std::string> changed_rules() const override { return context_.changed_rules->all(); }
  std::set<std::string> changed_rules_throughout() const override {
    for_each_file(files_.size(), are_remote(files_),
                  [&](size_t file) { files_[file]->note_changed_rules_throughout(); });
    return changed_rules();
  }
  std::optional<int64_t> largest_piece_bytes() const override {
    return context_.largest_piece->bytes();
  }

  std::unique_ptr<RowSource> read(size_t partition, int64_t skip_rows) const override {
    return std::make_unique<Source>(*this, partition, skip_rows);
  }

 private:
  class Source final : public RowSource {
   public:
    Source(const FileTable& table, size_t partition, int64_t skip_rows)
        : table_(table), partition_(partition), skip_rows_(skip_rows) {}

    std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
      // A batch's strings must fit Arrow's 32-bit offsets, even with the longest row escaped.
      max_bytes = std::clamp<int64_t>(max_bytes, 1, int64_t{256} << 20);
      const Partition& pieces = table_.partitions_.at(partition_);
      for (; piece_ < pieces.size(); ++piece_, reader_ = nullptr) {
        const FilePiece& piece = pieces[piece_];
        if (!reader_ && !open(piece)) continue;
        std::optional<FileRows> rows = reader_->next(max_rows, max_bytes);
        if (!rows) {
          if (&piece == &pieces.back()) pass_reader_on(piece);
          continue;
        }

        InputRows conformed = table_.columns_->conform(piece.file, std::move(*rows));
        const int64_t offset = std::max(offset_, reader_->stored_offset());
        conformed.stored_bytes = offset - std::exchange(offset_, offset);
        conformed.file = piece.file;
        return conformed;
      }
      return std::nullopt;
    }

   private:
    /// Returns false for an empty file.
    bool open(const FilePiece& piece) {
      const TableFile& file = *table_.files_[piece.file];
      file.context().throw_if_cancelled();
      const Selection* selection = table_.columns_->selection(piece.file);
      if (!selection) return false;
      if (skip_rows_ == 0) reader_ = table_.handoff_.take(piece);
      if (!reader_) reader_ = file.read(piece.extent, *selection);
      const int64_t skipped = reader_->skip(skip_rows_);
      skip_rows_ -= skipped;
      offset_ = skipped == 0 && piece.extent.begin == 0 ? 0 : reader_->stored_offset();
      return true;
    }

    void pass_reader_on(const FilePiece& last) {
      const std::vector<Partition>& all = table_.partitions_;
      if (partition_ + 1 == all.size() || all[partition_ + 1].empty()) return;
      const FilePiece& following = all[partition_ + 1].front();
      if (following.file == last.file && reader_->extend_to(following.extent.end)) {
        table_.handoff_.leave(following, std::move(reader_));
      }
    }

    const FileTable& table_;
    size_t partition_;
    int64_t skip_rows_;
    size_t piece_ = 0;
    std::unique_ptr<ExtentReader> reader_;
    int64_t offset_ = 0;  ///< The reader's stored offset after the rows given so far.
  };

  ReadContext context_;
  FoundInput input_;
  std::vector<InputFile> listed_;
  std::shared_ptr<CsvInput> csv_input_ = std::make_shared<CsvInput>();
  TableFiles files_;
  std::optional<TableColumns> columns_;
  std::vector<Partition> partitions_;
  std::vector<int64_t> partition_bytes_;
  mutable ReaderHandoff handoff_;
};

}  // namespace

std::unique_ptr<InputTable> open_input_table(const ReadOptions& options,
                                             std::shared_ptr<Storage> storage, const Notify& notify,
                                             const Cancellation& cancellation,
                                             const TableHooks& hooks, const FileChoice& choice) {
  ReadContext context{options, std::move(storage), notify, cancellation, nullptr};
  FoundInput input = find_input(context, hooks, choice);
  if (!input.files.empty() || !choice.allows_no_files) refuse_unused_flags(options, input.files);
  if (choice.choose) choice.choose(input, context.options);
  return open_found_table(std::move(context), std::move(input), hooks);
}

std::unique_ptr<InputTable> open_found_table(ReadContext context, FoundInput input,
                                             const TableHooks& hooks) {
  add_known_folder_keys(context.options.known_columns, input);
  if (std::ranges::count(input.files, InputFormat::kImage, &FoundFile::format) > 0) {
    return make_image_table(std::move(input), context);
  }
  return std::make_unique<FileTable>(std::move(context), std::move(input), hooks);
}

}  // namespace stoker
