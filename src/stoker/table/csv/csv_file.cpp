#include <algorithm>
#include <mutex>
#include <set>
#include <span>

#include <arrow/array/builder_binary.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/csv/csv_header.h"
#include "stoker/table/csv/csv_layout.h"
#include "stoker/table/csv/csv_quoting.h"
#include "stoker/table/formats.h"
#include "stoker/table/limits.h"
#include "stoker/table/storage/storage.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

/// The scanner of a file's rows, which knows the header above them.
struct CsvRowScanner final : QuotingDetector {
  using QuotingDetector::QuotingDetector;

  std::vector<std::string> header;  ///< Empty if there is none. A name is empty if it is left out.
};

class CsvBuilder final : public RowBuilder {
 public:
  CsvBuilder(const CsvRowScanner& scanner, std::vector<int> fields, const std::string& path)
      : scanner_(scanner),
        path_(path),
        names_(scanner.header.begin(), scanner.header.end()),
        fields_(std::move(fields)),
        columns_(fields_.size()) {}

  std::string append(const Record& record) override {
    const bool valid = is_utf8(record.content);
    for (size_t column = 0; column < fields_.size(); ++column) {
      const size_t field = fields_[column];
      if (field >= scanner_.fields().size() || scanner_.fields()[field].is_null()) {
        check(columns_[column].AppendNull(), "reading CSV");
        continue;
      }
      std::string_view value = scanner_.value(scanner_.fields()[field], scratch_);
      if (!valid) value = scratch_ = escape_invalid_utf8(value);
      check(columns_[column].Append(value), "reading CSV");
    }

    if (!scanner_.is_well_formed()) return malformed(record);
    if (repeats_header(record)) return "the header again, as in files that were joined";
    return valid ? std::string() : std::string(kNotUtf8);
  }

  arrow::ArrayVector finish() override {
    arrow::ArrayVector arrays;
    for (auto& column : columns_) arrays.push_back(unwrap(column.Finish(), "reading CSV"));
    return arrays;
  }

  int64_t row_overhead() const override { return std::ssize(columns_) * int64_t{sizeof(int32_t)}; }

 private:
  /// The columns cannot hold all of a malformed row, so its reason does.
  std::string malformed(const Record& record) const {
    std::string fault(scanner_.fault());
    if (fault.empty()) {
      const size_t fields = scanner_.fields().size();
      fault =
          fmt::format("{} field{} where {} {}{}", fields, fields == 1 ? "" : "s",
                      names_.empty() ? "the first rows have" : "the header has", scanner_.columns(),
                      record.lines > 1 ? fmt::format(", on {} lines", record.lines) : "");
    }
    const bool has_quote = record.content.find('"') != std::string_view::npos;
    return fmt::format("{}{}: {}", fault, has_quote ? " (see --quoting)" : "",
                       escape_invalid_utf8(record.content));
  }

  /// Throws InputError for the header's names in another order, since the rows below it would have
  /// their values in the wrong columns.
  bool repeats_header(const Record& record) const {
    const std::vector<std::string>& header = scanner_.header;
    if (header.size() < 2) return false;
    std::set<std::string_view> seen;
    bool is_in_order = true;
    for (size_t index = 0; index < header.size(); ++index) {
      std::string_view name = scanner_.fields()[index].text;
      if (index == 0 && name.starts_with(kByteOrderMark)) {
        name.remove_prefix(kByteOrderMark.size());
        if (name.starts_with('"') && name.size() > 1) name = name.substr(1, name.size() - 2);
      }
      name = trimmed_cell(name);
      if (!names_.contains(name)) return false;
      is_in_order &= name == header[index];
      seen.insert(name);
    }
    // Numbers and single letters are as likely to be values.
    if (std::ranges::all_of(header, is_numeric_cell)) return false;
    const auto is_word = [](std::string_view name) {
      return name.size() > 1 && !is_numeric_cell(name);
    };
    if (is_in_order || seen.size() < header.size() || std::ranges::none_of(seen, is_word)) {
      return is_in_order;
    }
    throw InputError(
        "{} has its header again in another order, as \"{:.80}\"; give the files that were joined "
        "as they are",
        path_, printable(record.content));
  }

  const CsvRowScanner& scanner_;
  const std::string& path_;
  std::set<std::string_view> names_;
  std::vector<int> fields_;
  std::vector<arrow::StringBuilder> columns_;
  std::string scratch_;
};

/// As in part-00000-5f0c...-c000.csv.
bool is_named_by_spark(std::string_view path) {
  const std::string_view name = file_name_of(path);
  return name.starts_with("part-") && name.find("c000.") != std::string_view::npos;
}

/// Whether the first release, which tried RFC 4180 first for each record and then the other
/// dialects, may have made something else of the record that `scanner` holds.
bool depends_on_one_quoting(const CsvScanner& scanner, const Record& record) {
  if (record.content.find('"') == std::string_view::npos) return false;
  if (scanner.quoting() == Quoting::kRfc4180) {
    if (scanner.is_well_formed()) return false;
    const std::string_view text = scanner.fault().empty() ? record.content : scanner.faulty_text();
    return scanner.separators().delimiter == '\t' || scanner.fault() == CsvScanner::kClosedLater ||
           text.find("\\\"") != std::string_view::npos;
  }
  if (!scanner.is_well_formed()) return true;
  CsvScanner doubled = scanner.with_quoting(Quoting::kRfc4180);
  doubled.scan(record.content, /*is_all=*/true);
  if (!doubled.is_well_formed()) return doubled.fault() == CsvScanner::kNeverClosed;
  std::string ours;
  std::string theirs;
  return !std::ranges::equal(scanner.fields(), doubled.fields(), [&](auto one, auto other) {
    return scanner.value(one, ours) == doubled.value(other, theirs);
  });
}

class CsvFile final : public TextFile {
 public:
  CsvFile(const ReadContext& context, const InputFile& file, char usual_delimiter,
          std::shared_ptr<CsvInput> input)
      : TextFile(context, file), usual_delimiter_(usual_delimiter), input_(std::move(input)) {}

  std::shared_ptr<arrow::Schema> read_schema() const override {
    RecordCursor cursor = open_cursor();
    const std::unique_ptr<CsvRowScanner> scanner = begin_rows(cursor);
    if (scanner->columns() > kMaxColumns) {
      throw InputError("{} has more than the limit of {} columns", file().path, kMaxColumns);
    }
    // A column with no name is named as Spark would.
    arrow::FieldVector fields;
    for (size_t index = 0; index < scanner->columns(); ++index) {
      const bool has_name = index < scanner->header.size() && !scanner->header[index].empty();
      fields.push_back(arrow::field(has_name ? scanner->header[index] : fmt::format("_c{}", index),
                                    arrow::utf8()));
    }
    if (fields.empty()) return nullptr;
    // It looks only so far, to keep the start quick. How far is part of the stored format.
    constexpr size_t kBytesOfInput = size_t{4} << 20;
    note_changed_rules(
        cursor, *scanner,
        static_cast<int64_t>(std::max(kBytesOfInput / input_->file_count, kStartBytes)));
    return arrow::schema(std::move(fields));
  }

  void note_changed_rules_throughout() const override {
    RecordCursor cursor = open_cursor();
    note_changed_rules(cursor, *begin_rows(cursor), Extent().end);
  }

  std::unique_ptr<RecordScanner> begin(RecordCursor& cursor) const override {
    return begin_rows(cursor);
  }

 private:
  std::unique_ptr<RowBuilder> make_builder(const RecordScanner& scanner,
                                           const Selection& selection) const override {
    return std::make_unique<CsvBuilder>(static_cast<const CsvRowScanner&>(scanner),
                                        selection.fields, file().path);
  }

  std::unique_ptr<CsvRowScanner> begin_rows(RecordCursor& cursor) const {
    const ReadOptions& options = context().options;
    const std::optional<char> declared = take_declared_delimiter(cursor);
    std::unique_lock lock(mutex_);
    if (!quoting_) {
      const std::optional<char> named = options.delimiter ? options.delimiter : declared;
      const bool is_shared = options.no_header && !named && usual_delimiter_ != '\t';
      layout_ = find_csv_layout(*this, cursor, is_shared ? options.known_delimiter : named,
                                usual_delimiter_);
      if (is_shared) require_same_delimiter();
      quoting_.emplace(options.quoting, layout_.separators.delimiter,
                       is_named_by_spark(file().path));
    }
    lock.unlock();

    auto scanner = std::make_unique<CsvRowScanner>(layout_.separators, *quoting_);
    if (options.no_header) {
      scanner->expect(layout_.columns, layout_.is_padded);
    } else {
      read_header(cursor, *scanner);
    }
    return scanner;
  }

  /// A small part of one column can look divided by chance, and its texts would then be cut.
  void require_same_delimiter() const {
    if (layout_.columns == 0) return;
    const char known = context().options.known_delimiter.value_or(CsvSeparators::kNoDelimiter);
    if (known != CsvSeparators::kNoDelimiter && layout_.columns == 1) {
      throw InputError("the rows of {} are not divided by {:?}, as those of the earlier files are",
                       file().path, known);
    }
    const std::lock_guard lock(input_->mutex);
    if (input_->first_file == nullptr) {
      input_->first_file = &file();
      input_->delimiter = layout_.separators.delimiter;
    }
    if (input_->delimiter == layout_.separators.delimiter) return;
    throw InputError(
        "the rows of {} and of {} do not seem to be divided alike; name their delimiter with "
        "--delimiter, or give --delimiter tab for a single column",
        input_->first_file->path, file().path);
  }

  void read_header(RecordCursor& cursor, CsvRowScanner& scanner) const {
    std::optional<Record> record = cursor.next(scanner);
    while (record && !record->is_row) record = cursor.next(scanner);
    if (!record) return;
    if (!is_utf8(record->content))
      throw InputError("the header of {} is {}", file().path, kNotUtf8);
    if (!scanner.fault().empty()) {
      throw InputError("in the header of {}, {}; check --delimiter, --quoting and --input-format",
                       file().path, scanner.fault());
    }

    std::string scratch;
    for (const CsvScanner::Field& field :
         std::span(scanner.fields()).first(scanner.filled_fields())) {
      scanner.header.emplace_back(trimmed_cell(scanner.value(field, scratch)));
    }
    // A spreadsheet saves a blank row as only delimiters. In our own output that is a row of nulls.
    scanner.expect(scanner.header.size(),
                   std::ranges::any_of(scanner.fields(), &CsvScanner::Field::is_padded),
                   !scanner.header.empty() && is_error_column(scanner.header.back()));
  }

  /// Looks for rows that the first release read otherwise, up to the byte `end`.
  void note_changed_rules(RecordCursor& cursor, CsvScanner& scanner, int64_t end) const {
    const ReadOptions& options = context().options;
    if (context().pipe || options.no_header || options.quoting != Quoting::kAuto || options.limit) {
      return;
    }
    const auto has_bare_cr = [](const CsvScanner::Field& field) {
      return !field.is_quoted && field.text.find('\r') != std::string_view::npos;
    };
    std::set<std::string_view> rules;
    while (cursor.place().offset < end) {
      const std::optional<Record> record = cursor.next(scanner);
      if (!record) break;
      if (!record->is_row) continue;
      if (depends_on_one_quoting(scanner, *record)) rules.insert("a CSV file has one quoting");
      if (std::ranges::any_of(scanner.fields(), has_bare_cr)) {
        rules.insert("a CSV file has one line end");
      }
      if (record->content.empty()) {
        rules.insert("a blank line in a CSV file of one column is a row");
      }
    }
    for (const std::string_view rule : rules) context().changed_rules->note(std::string(rule));
  }

  char usual_delimiter_;
  std::shared_ptr<CsvInput> input_;

  // Settled by the first to read the file: a pipe shows more of its beginning to later readers.
  mutable std::mutex mutex_;
  mutable CsvLayout layout_;
  mutable std::optional<FileQuoting> quoting_;
};

}  // namespace

std::unique_ptr<TableFile> make_csv_file(const ReadContext& context, const InputFile& file,
                                         char usual_delimiter, std::shared_ptr<CsvInput> input) {
  return std::make_unique<CsvFile>(context, file, usual_delimiter, std::move(input));
}

}  // namespace stoker
