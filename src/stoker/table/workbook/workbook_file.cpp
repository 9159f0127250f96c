// Workbooks, which a library of Python's turns into cells. Positions are rows.

#include <algorithm>
#include <map>

#include <arrow/array/array_binary.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include "stoker/base/blocking.h"
#include "stoker/base/error.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/strings.h"
#include "stoker/table/arrays.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/files/signatures.h"
#include "stoker/table/formats.h"
#include "stoker/table/text/byte_source.h"
#include "stoker/table/workbook/sheet.h"

namespace stoker {
namespace {

/// The kind of each column over all the workbooks of an input, by its folded name.
using ColumnKinds = std::map<std::string, std::optional<CellKind>>;

/// The kinds that the earlier rows have shown.
ColumnKinds known_kinds(const ReadOptions& options) {
  using enum CellKind;
  ColumnKinds kinds;
  for (const auto& field : options.known_columns) {
    std::optional<CellKind>& known = kinds[fold_name(field->name())];
    if (is_string_type(*field->type())) known = kText;
    for (const CellKind kind : {kInteger, kNumber, kBoolean, kDate, kTimestamp}) {
      if (field->type()->Equals(type_of_kind(kind))) known = kind;
    }
  }
  if (!options.keep || !options.joins_earlier_rows()) return kinds;
  for (const ColumnRequest& request : options.requests) {
    for (const std::string& name : named_text_columns(request))
      kinds.try_emplace(fold_name(name), kText);
  }
  return kinds;
}

class SheetReader final : public ExtentReader {
 public:
  SheetReader(const TableFile& file, std::shared_ptr<const Sheet> sheet,
              std::shared_ptr<arrow::Schema> schema, Extent extent, Selection selection)
      : file_(file.file()),
        sheet_(std::move(sheet)),
        schema_(std::move(schema)),
        selection_(std::move(selection)),
        row_(extent.begin),
        end_(std::min(extent.end, sheet_->rows)) {
    for (const int field : selection_.fields) cells_.push_back(sheet_->columns.at(field).cells);
  }

  int64_t skip(int64_t rows) override {
    const int64_t count = std::min(rows, end_ - row_);
    row_ += count;
    return count;
  }

  std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) override {
    if (row_ >= end_) return std::nullopt;
    FileRows rows;
    rows.count = rows_that_fit(cells_, row_, std::min(max_rows, end_ - row_), max_bytes);
    for (size_t index = 0; index < cells_.size(); ++index) {
      rows.columns.push_back(cast_exactly(cells_[index]->Slice(row_, rows.count),
                                          schema_->field(selection_.fields[index])->type(),
                                          file_.path));
    }

    for (const Selection::Request& request : selection_.requests) {
      std::map<int64_t, std::string> faults;
      for (const Selection::Input& input : request.inputs) {
        const auto& all = sheet_->columns[input.field].faults;
        faults.insert(all.lower_bound(row_), all.lower_bound(row_ + rows.count));
      }
      std::vector<RowError>& errors = rows.request_errors.emplace_back();
      for (const auto& [row, fault] : faults) {
        errors.push_back({row - row_, printable(file_.relative_path + " " + fault)});
      }
    }
    row_ += rows.count;
    return rows;
  }

  int64_t stored_offset() const override {
    return sheet_->rows == 0 ? file_.size : file_.size * row_ / sheet_->rows;
  }

 private:
  const InputFile& file_;
  std::shared_ptr<const Sheet> sheet_;
  std::shared_ptr<arrow::Schema> schema_;
  Selection selection_;
  arrow::ArrayVector cells_;  ///< As `Selection::fields`.
  int64_t row_;
  int64_t end_;
};

class WorkbookFile final : public TableFile {
 public:
  /// Reads the sheet, and adds its columns to `kinds`. Unless `keeps_sheet`, it is read again for
  /// its rows, so that memory does not grow with the number of workbooks.
  WorkbookFile(const ReadContext& context, const InputFile& file, const TableHooks& hooks,
               std::shared_ptr<const ColumnKinds> known, const std::shared_ptr<ColumnKinds>& kinds,
               bool keeps_sheet)
      : TableFile(context, file),
        list_workbook_(hooks.list_workbook),
        known_(std::move(known)),
        kinds_(kinds) {
    std::shared_ptr<const Sheet> sheet = read_sheet();
    for (const SheetColumn& column : sheet->columns) {
      names_.push_back(column.name);
      std::optional<CellKind>& kind = (*kinds)[fold_name(column.name)];
      if (column.kind) kind = common_kind(kind, *column.kind);
    }
    if (keeps_sheet) sheet_ = std::move(sheet);
  }

  std::shared_ptr<arrow::Schema> read_schema() const override {
    arrow::FieldVector fields;
    for (const std::string& name : names_) {
      const std::string folded = fold_name(name);
      const auto type = type_of_kind(kinds_->at(folded));
      const auto known = known_->find(folded);
      const bool widens =
          known != known_->end() && known->second && !type->Equals(type_of_kind(known->second));
      fields.push_back(arrow::field(
          name, type,
          widens ? arrow::key_value_metadata({std::string(kWidensKnown)}, {""}) : nullptr));
    }
    return fields.empty() ? nullptr : arrow::schema(std::move(fields));
  }

  std::vector<Cut> find_cuts(const std::vector<int64_t>& offsets, int64_t) const override {
    std::vector<Cut> cuts;
    if (!sheet_ || sheet_->rows == 0) return cuts;
    for (const int64_t offset : offsets) {
      const int64_t row = offset * sheet_->rows / file().size;
      cuts.push_back({row, file().size * row / sheet_->rows});
    }
    return cuts;
  }

  std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const override {
    std::shared_ptr<const Sheet> sheet = sheet_ ? sheet_ : read_sheet();
    if (!std::ranges::equal(sheet->columns, names_, {}, &SheetColumn::name)) {
      throw InputError("{} changed while it was being read", file().path);
    }
    return std::make_unique<SheetReader>(*this, std::move(sheet), read_schema(), extent, selection);
  }

 private:
  std::string read_bytes() const {
    constexpr size_t kBlockBytes = size_t{1} << 20;
    const std::unique_ptr<ByteSource> source = open_bytes(*this);
    std::string bytes;
    for (size_t got = kBlockBytes; got == kBlockBytes;) {
      const size_t filled = bytes.size();
      bytes.resize(filled + kBlockBytes);
      got = read_fully(*source, std::span(bytes).subspan(filled), context());
      bytes.resize(filled + got);
    }
    return bytes;
  }

  WorkbookListing list_cells() const {
    const std::string bytes = read_bytes();
    refuse_git_pointer(file().path, bytes);
    const BlockingScope blocking;
    return list_workbook_(file().path, bytes, context().options.sheet);
  }

  std::shared_ptr<const Sheet> read_sheet() const {
    const ReadOptions& options = context().options;
    const WorkbookListing listing = list_cells();
    if (listing.cells) {
      return std::make_shared<Sheet>(make_sheet(*listing.cells, options, file().path));
    }
    const std::string sheets = fmt::format("\"{}\"", fmt::join(listing.sheets, "\", \""));
    if (options.sheet) {
      throw UsageError("--sheet: {} has no sheet \"{}\", only {}", file().path, *options.sheet,
                       sheets);
    }
    if (listing.sheets.empty()) return std::make_shared<Sheet>();
    throw UsageError("several sheets of {} hold data; choose one of {} with --sheet", file().path,
                     sheets);
  }

  decltype(TableHooks::list_workbook) list_workbook_;
  std::shared_ptr<const ColumnKinds> known_;
  std::shared_ptr<const ColumnKinds> kinds_;
  std::vector<std::string> names_;
  std::shared_ptr<const Sheet> sheet_;
};

}  // namespace

TableFiles make_workbook_files(const ReadContext& context,
                               const std::vector<const InputFile*>& files,
                               const TableHooks& hooks) {
  const auto known = std::make_shared<const ColumnKinds>(known_kinds(context.options));
  const auto kinds = std::make_shared<ColumnKinds>(*known);
  TableFiles workbooks;
  for (const InputFile* file : files) {
    if (!hooks.list_workbook) {
      throw InputError(
          "{} is a workbook, which this program cannot read without Python; use the `stoker` "
          "command of the Python package, or save the sheet as CSV",
          file->path);
    }
    workbooks.push_back(
        std::make_unique<WorkbookFile>(context, *file, hooks, known, kinds, files.size() == 1));
  }
  return workbooks;
}

}  // namespace stoker
