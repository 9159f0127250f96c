#include <algorithm>

#include <arrow/array/builder_binary.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/csv/csv_layout.h"
#include "stoker/table/formats.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

class LineBuilder final : public RowBuilder {
 public:
  std::string append(const Record& record) override {
    if (is_utf8(record.content)) {
      check(lines_.Append(record.content), "reading a line");
      return {};
    }
    check(lines_.Append(escape_invalid_utf8(record.content)), "reading a line");
    return std::string(kNotUtf8);
  }

  arrow::ArrayVector finish() override { return {unwrap(lines_.Finish(), "reading lines")}; }
  int64_t row_overhead() const override { return sizeof(int32_t); }

 private:
  arrow::StringBuilder lines_;
};

/// The format that the lines of `start` would have, if they are a table's, or else "". Spreadsheets
/// give their tab-separated files the extension .txt.
std::string_view table_format_of(std::string_view start, bool is_all) {
  std::vector<std::string> lines = split(start, '\n');
  std::erase_if(lines, [](const std::string& line) { return line.empty() || line == "\r"; });
  if (!is_all && lines.size() > 1) lines.pop_back();
  const auto is_object = [](const std::string& line) { return line.starts_with("{\""); };
  if (!lines.empty() && std::ranges::all_of(lines, is_object)) return "jsonl";
  const std::optional<char> delimiter = find_table_in_lines(start, is_all);
  return !delimiter ? "" : delimiter == '\t' ? "tsv" : "csv";
}

class LinesFile final : public TextFile {
 public:
  using TextFile::TextFile;

  std::shared_ptr<arrow::Schema> read_schema() const override {
    RecordCursor cursor = open_cursor();
    if (context().options.input_format == InputFormat::kAuto) {
      const std::string_view start = cursor.peek(kStartBytes);
      const std::string_view format = table_format_of(start, start.size() < kStartBytes);
      if (!format.empty()) {
        throw InputError(
            "{} looks like a table; add --input-format {} or, if each line is one text, "
            "--input-format txt",
            file().path, format);
      }
    }
    return arrow::schema({arrow::field("text", arrow::utf8())});
  }

  std::unique_ptr<RecordScanner> begin(RecordCursor& cursor) const override {
    return std::make_unique<LineScanner>(cursor.peek(kStartBytes), /*blank_lines_are_rows=*/true);
  }

 private:
  std::unique_ptr<RowBuilder> make_builder(const RecordScanner&, const Selection&) const override {
    return std::make_unique<LineBuilder>();
  }
};

}  // namespace

std::unique_ptr<TableFile> make_lines_file(const ReadContext& context, const InputFile& file) {
  return std::make_unique<LinesFile>(context, file);
}

}  // namespace stoker
