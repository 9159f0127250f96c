// One read for several requests.

#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/io/memory.h>
#include <arrow/scalar.h>
#include <arrow/util/decimal.h>
#include <gmock/gmock.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/memory_columns.h"
#include "stoker/table/columns/template_inputs.h"
#include "stoker/table/table_writer.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;
using Lines = std::vector<std::string>;
using Batch = std::shared_ptr<arrow::RecordBatch>;

ColumnRequest text_of(std::optional<std::string> column, std::optional<std::string> pair = {}) {
  ColumnRequest request;
  request.column = std::move(column);
  request.pair_column = std::move(pair);
  return request;
}

ColumnRequest values_of(std::vector<std::string> columns) {
  ColumnRequest request;
  request.columns = std::move(columns);
  return request;
}

ColumnRequest template_of(std::string pattern, std::optional<std::string> column = {}) {
  ModelOptions model;
  model.prompt_template = std::move(pattern);
  model.column = std::move(column);
  ColumnRequest request;
  request.template_inputs = template_inputs(model);
  return request;
}

ColumnRequest any_images() {
  ColumnRequest request;
  request.takes_images = [] { return true; };
  return request;
}

std::shared_ptr<arrow::Array> strings(const std::vector<const char*>& values) {
  arrow::StringBuilder builder;
  for (const char* value : values) check(value ? builder.Append(value) : builder.AppendNull(), "");
  return *builder.Finish();
}

Batch batch_of(const std::vector<std::string>& names, const arrow::ArrayVector& columns) {
  return *arrow::RecordBatch::FromStructArray(*arrow::StructArray::Make(columns, names));
}

/// `rows` as a job would write them to a file of that extension.
std::string written_as(const std::string& extension, const Batch& rows) {
  const auto stream = *arrow::io::BufferOutputStream::Create();
  const TableTarget target{.stream = stream, .name = "out", .schema = rows->schema()};
  const std::unique_ptr<TableWriter> writer = extension == "parquet" ? make_parquet_writer(target)
                                              : extension == "arrow" ? make_arrow_writer(target)
                                              : extension == "csv" ? make_csv_writer(target, {})
                                                                   : make_json_lines_writer(target);
  writer->write(rows);
  writer->finish();
  return (*stream->Finish())->ToString();
}

/// Appends a line for each row: a request's values between bars, and then " ! " and any error.
void describe_request(const InputRows& rows, size_t request, Lines& lines) {
  const RequestedColumns& requested = rows.inputs.at(request);
  std::vector<std::string> reasons(rows.carried->num_rows());
  for (const auto& [row, reason, may_pass] : rows.errors) reasons[row] = " ! " + reason;
  for (const auto& [row, reason, may_pass] : requested.errors) reasons[row] = " ! " + reason;
  for (int64_t row = 0; row < rows.carried->num_rows(); ++row) {
    std::string line;
    for (const auto& column : requested.columns) {
      line += (line.empty() ? "" : "|") + (*column->GetScalar(row))->ToString();
    }
    lines.push_back(line + reasons[row]);
  }
}

/// By request, its rows.
std::vector<Lines> read_requests(MemoryInput& input, const TableHooks& hooks) {
  const std::unique_ptr<InputTable> table = input.open(hooks);
  std::vector<Lines> lines(input.options.requests.size());
  for (size_t partition = 0; partition < table->partition_bytes().size(); ++partition) {
    const std::unique_ptr<RowSource> source = table->read(partition, 0);
    while (const auto rows = source->next(1000, 1 << 20)) {
      for (size_t index = 0; index < lines.size(); ++index) {
        describe_request(*rows, index, lines[index]);
      }
    }
  }
  return lines;
}

/// Reads `requests` together, and expects each to get what it gets alone.
std::vector<Lines> read_together(MemoryInput& input, const std::vector<ColumnRequest>& requests,
                                 const TableHooks& hooks = {}) {
  std::vector<Lines> alone;
  std::vector<std::vector<std::string>> names;
  for (const ColumnRequest& request : requests) {
    input.options.requests = {request};
    alone.push_back(read_requests(input, hooks).front());
    names.push_back(input.open(hooks)->columns(0));
  }
  input.options.requests = requests;
  const std::vector<Lines> together = read_requests(input, hooks);
  EXPECT_EQ(together, alone);
  const std::unique_ptr<InputTable> table = input.open(hooks);
  for (size_t index = 0; index < requests.size(); ++index) {
    EXPECT_EQ(table->columns(index), names[index]);
  }
  return together;
}

InputRows first_rows(MemoryInput& input, const TableHooks& hooks = {}) {
  return *input.open(hooks)->read(0, 0)->next(1000, 1 << 20);
}

Batch posts() {
  return batch_of({"text", "title", "path"},
                  {strings({"a", nullptr}), strings({"A", "B"}), strings({"1.png", "2.png"})});
}

Batch nested_posts() {
  const arrow::ArrayVector fields = {strings({"a", "b"}), strings({"en", nullptr})};
  return batch_of({"tweet"}, {*arrow::StructArray::Make(fields, Lines{"text", "lang"})});
}

/// A row with that value, and a null.
template <class Value>
std::shared_ptr<arrow::Array> one_and_null(std::shared_ptr<arrow::DataType> type, Value value) {
  const auto builder = *arrow::MakeBuilder(type);
  check(builder->AppendScalar(**arrow::MakeScalar(type, value)), "");
  check(builder->AppendNull(), "");
  return *builder->Finish();
}

Batch orders() {
  return batch_of({"count", "price", "paid", "day", "at", "id"},
                  {one_and_null(arrow::int64(), int64_t{9'007'199'254'740'993}),
                   one_and_null(arrow::float32(), 0.1F), one_and_null(arrow::boolean(), true),
                   one_and_null(arrow::date32(), 365),
                   one_and_null(arrow::timestamp(arrow::TimeUnit::MICRO), int64_t{61'250'001}),
                   strings({"a", "b"})});
}

class Requests : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Formats, Requests, testing::Values("parquet", "arrow", "csv", "jsonl"));

TEST_P(Requests, GetTheirOwnColumnsAndShareArrays) {
  MemoryInput input("a." + GetParam(), written_as(GetParam(), posts()));
  input.options.keep = {"title"};
  EXPECT_THAT(
      read_together(input,
                    {text_of("text"), text_of("title", "TEXT"), values_of({"path", "text"})}),
      ElementsAre(Lines{"a", "null"}, Lines{"A|a", "B|null"}, Lines{"1.png|a", "2.png|null"}));
  const InputRows rows = first_rows(input);
  EXPECT_EQ(rows.inputs[0].columns[0], rows.inputs[1].columns[1]);
  EXPECT_EQ(rows.inputs[0].columns[0], rows.inputs[2].columns[1]);
  EXPECT_EQ(rows.inputs[1].columns[0]->data(), rows.carried->column_data(0));
}

TEST_P(Requests, OfATemplateGetScalarsAsText) {
  MemoryInput input("a." + GetParam(), written_as(GetParam(), orders()));
  const ColumnRequest request =
      template_of("{day} {} {{x}} {text} {Price} {day} {at} {paid}", "count");
  const Lines expected = {"1971-01-01|9007199254740993|0.1|1970-01-01T00:01:01.250001|true",
                          "null|null|null|null|null"};
  EXPECT_EQ(read_together(input, {request, values_of({"count"})}).front(), expected);
  EXPECT_THAT(input.open()->columns(0), ElementsAre("day", "count", "price", "at", "paid"));
  const InputRows rows = first_rows(input);
  for (const auto& column : rows.inputs[0].columns) EXPECT_TRUE(is_string_type(*column->type()));
  EXPECT_EQ(rows.carried->column(0)->type_id(),
            GetParam() == "csv" ? arrow::Type::STRING : arrow::Type::INT64);
  EXPECT_TRUE(rows.inputs[1].columns[0]->Equals(rows.carried->column(0)));

  const InputRows in_memory = MemoryColumns(orders()->schema(), input.options).select(*orders());
  Lines lines;
  describe_request(in_memory, 0, lines);
  EXPECT_EQ(lines, expected);
  EXPECT_TRUE(in_memory.carried->Equals(*orders()));
  EXPECT_TRUE(in_memory.inputs[1].columns[0]->Equals(orders()->column(0)));
}

TEST_P(Requests, OfATemplateNameTheMissingColumn) {
  MemoryInput input("a." + GetParam(), written_as(GetParam(), posts()));
  input.options.requests = {template_of("{title}: {body}")};
  EXPECT_THAT([&] { input.open(); },
              ThrowsMessage<UsageError>(
                  StartsWith(R"(--template: the column "body" is not in the input, whose columns )"
                             R"(are "text", "title", "path")")));
}

TEST(Requests, OfATemplateTakeFieldsAndFolderKeysButNoStruct) {
  for (const std::string format : {"parquet", "jsonl"}) {
    MemoryInput input("year=2031/a." + format, written_as(format, nested_posts()));
    EXPECT_THAT(read_together(input, {template_of("{year} {tweet.lang} {tweet.text}")}),
                ElementsAre(Lines{"2031|en|a", "2031|null|b"}));
    input.options.requests = {template_of("{tweet}")};
    EXPECT_THAT(
        [&] { input.open(); },
        ThrowsMessage<UsageError>(StartsWith(R"(--template: the column "tweet" holds struct)")));
  }
}

TEST(Requests, OfATemplateSpellANumberAlikeInAColumnOfFloats) {
  MemoryInput input("a.jsonl", "{\"n\":30}\n{\"n\":2.5}\n{\"n\":\"many\"}\n");
  EXPECT_THAT(read_together(input, {template_of("{n}")}).front(),
              ElementsAre("30", "2.5", HasSubstr("does not have the type of the first rows")));
}

TEST(ScalarsAsText, DependsOnTheValueAndNotOnTheLayout) {
  using arrow::TimeUnit;
  const auto text = [](const std::shared_ptr<arrow::Array>& values) {
    return (*scalars_as_text(values)->GetScalar(0))->ToString();
  };
  EXPECT_EQ(text(one_and_null(arrow::timestamp(TimeUnit::MILLI), int64_t{10'000})),
            "1970-01-01T00:00:10");
  EXPECT_EQ(text(one_and_null(arrow::timestamp(TimeUnit::MICRO, "UTC"), int64_t{250'000})),
            "1970-01-01T00:00:00.25Z");
  EXPECT_EQ(text(one_and_null(arrow::float64(), 1.5e300)), "1.5e+300");
  EXPECT_EQ(scalars_as_text(one_and_null(arrow::float64(), std::nan("")))->null_count(), 2);
  EXPECT_EQ(scalars_as_text(one_and_null(arrow::float32(), -std::nanf("")))->null_count(), 2);
  EXPECT_EQ(text(one_and_null(arrow::decimal128(4, 2), arrow::Decimal128(1990))), "19.90");
  EXPECT_EQ(text(*arrow::DictionaryArray::FromArrays(one_and_null(arrow::int8(), int8_t{0}),
                                                     one_and_null(arrow::float64(), 100.0))),
            "100");
}

TEST_P(Requests, GuessApart) {
  const Batch rows = batch_of({"file", "caption"}, {strings({"1.png"}), strings({"a cat"})});
  MemoryInput input("a." + GetParam(), written_as(GetParam(), rows));
  EXPECT_THAT(read_together(input, {any_images(), text_of({}, "file")}),
              ElementsAre(Lines{"1.png"}, Lines{"a cat|1.png"}));
}

TEST_P(Requests, AreNamedInMessages) {
  MemoryInput input("a." + GetParam(), written_as(GetParam(), posts()));
  input.options.requests = {text_of("text"), text_of("body")};
  input.options.requests[1].name = "mood";
  EXPECT_THAT([&] { input.open(); },
              ThrowsMessage<UsageError>(StartsWith("model mood: --column \"body\" is not in")));
}

TEST_P(Requests, NeverGuessAnEarlierErrorColumn) {
  for (const std::string name : {"inference_error", "topic_inference_error"}) {
    for (const char* reason : {static_cast<const char*>(nullptr), "too long"}) {
      const Batch rows =
          batch_of({"post", name}, {strings({"a b", nullptr}), strings({nullptr, reason})});
      MemoryInput input("a." + GetParam(), written_as(GetParam(), rows));
      EXPECT_THAT(input.open()->columns(0), ElementsAre("post"));
      EXPECT_TRUE(first_rows(input).carried->GetColumnByName(name)->Equals(rows->column(1)));
    }
  }
}

TEST(Requests, ShareAFieldOfAStruct) {
  for (const std::string format : {"parquet", "arrow", "jsonl"}) {
    MemoryInput input("a." + format, written_as(format, nested_posts()));
    EXPECT_THAT(
        read_together(input, {text_of("tweet.text"), text_of("tweet.lang"), text_of("tweet.Text")}),
        ElementsAre(Lines{"a", "b"}, Lines{"en", "null"}, Lines{"a", "b"}));
    const InputRows rows = first_rows(input);
    EXPECT_EQ(rows.inputs[0].columns[0], rows.inputs[2].columns[0]);
  }
}

TEST(Requests, FailAloneInAFileThatLacksTheirColumn) {
  for (const std::string format : {"parquet", "arrow", "jsonl"}) {
    MemoryInput input("a." + format, written_as(format, batch_of({"text"}, {strings({"z"})})));
    input.add("b." + format, written_as(format, posts()));
    EXPECT_THAT(
        read_together(input, {text_of("title"), text_of("text"), values_of({"text", "path"})}),
        ElementsAre(ElementsAre(StartsWith("null ! a."), "A", "B"), Lines{"z", "a", "null"},
                    ElementsAre(StartsWith("null|null ! a."), "a|1.png", "null|2.png")));
    EXPECT_TRUE(first_rows(input).errors.empty());
  }
}

TEST(Requests, ShareTheErrorOfAnUnreadableRow) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"a.txt", "a\n\xff\n"},
      {"a.csv", "text,n\na,1\nb,2,3\n"},
      {"a.jsonl", "{\"text\":\"a\"}\n{\"text\n"},
      {"a.arrow", written_as("arrow", batch_of({"text"}, {strings({"a", "\xff"})}))}};
  for (const auto& [name, bytes] : files) {
    MemoryInput input(name, bytes);
    EXPECT_THAT(read_together(input, {text_of("text"), text_of("text"), values_of({"text"})}),
                testing::Each(ElementsAre("a", StartsWith("null ! " + name))));
    const InputRows rows = first_rows(input);
    EXPECT_EQ(rows.errors.size(), 1) << name;
    EXPECT_TRUE(rows.inputs[0].errors.empty());
    EXPECT_EQ(rows.inputs[0].columns[0], rows.inputs[1].columns[0]);
  }
}

TEST(Requests, FailAloneOnAJsonValueOfAnotherKind) {
  using Keep = std::optional<std::vector<std::string>>;
  for (const Keep& keep : {Keep(), Keep(Lines()), Keep(Lines{"text", "title", "n"})}) {
    MemoryInput input("a.jsonl", R"({"text":"a","title":"A","n":1}
{"text":5,"title":"B","n":2}
{"text":"c","title":[],"n":3}
{"body":"d","title":"D","n":"four"}
)");
    input.options.keep = keep;
    EXPECT_THAT(
        read_together(input, {text_of("text"), text_of("title"), values_of({"n"})}),
        ElementsAre(ElementsAre("a", HasSubstr("not a string"), "c", HasSubstr("has \"body\"")),
                    ElementsAre("A", "B", HasSubstr("not a string"), "D"),
                    ElementsAre("1", "2", "3", HasSubstr("type of the first rows"))));
  }
}

TEST(Requests, IgnoreTheLateJsonRowsThatAreSampledForAnother) {
  std::string bytes;
  for (int row = 0; row < 10'001; ++row) bytes += "{\"text\":\"a\",\"n\":1}\n";
  MemoryInput input("a.jsonl", bytes + R"({"text":"b","n":1.5,"late":{"title":"B"},"note":"c"})");
  const auto rows = read_together(input, {text_of({}), text_of("late.title"), values_of({})});
  EXPECT_EQ(rows[0].back(), "b");
  EXPECT_EQ(rows[1].back(), "B");
  EXPECT_THAT(rows[2].back(), HasSubstr("\"n\" does not have the type"));
}

TEST(Requests, FailAloneOnAWorkbookCellThatHoldsAnError) {
  const std::vector<const char*> texts = {"text", "title", "a", "#N/A", "b", "B"};
  arrow::Int32Builder rows;
  arrow::Int32Builder columns;
  arrow::UInt8Builder kinds;
  for (int cell = 0; cell < std::ssize(texts); ++cell) {
    check(rows.Append(cell / 2), "");
    check(columns.Append(cell % 2), "");
    check(kinds.Append(static_cast<uint8_t>(cell == 3 ? CellKind::kError : CellKind::kText)), "");
  }
  const Batch cells =
      batch_of({"row", "column", "kind", "text"},
               {*rows.Finish(), *columns.Finish(), *kinds.Finish(), strings(texts)});
  const TableHooks hooks{.list_workbook = [&](const auto&, auto, const auto&) {
    return WorkbookListing{{"posts"}, arrow::RecordBatchVector{cells}};
  }};
  MemoryInput input("a.xlsx", "a workbook");
  EXPECT_THAT(
      read_together(input, {text_of("text"), text_of("title"), text_of("text", "title")}, hooks),
      ElementsAre(Lines{"a", "b"}, Lines{"null ! a.xlsx cell B2: it holds #N/A", "B"},
                  Lines{"null|null ! a.xlsx cell B2: it holds #N/A", "b|B"}));
}

TEST(Requests, ReadADeltaTableAndItsPartitionColumn) {
  const std::string bytes = written_as("parquet", posts());
  MemoryInput input("a.parquet", bytes);
  input.add("_delta_log/00000000000000000000.json", "{}");
  const TableHooks hooks{.list_delta_table = [&](const auto&) {
    const auto size = *arrow::MakeArrayFromScalar(arrow::Int64Scalar(std::ssize(bytes)), 1);
    return TableListing{
        *posts()->schema()->AddField(3, arrow::field("lang", arrow::utf8())),
        batch_of({"path", "size", "lang"}, {strings({"a.parquet"}), size, strings({"en"})})};
  }};
  EXPECT_THAT(read_together(input, {text_of("title"), text_of("lang"), any_images()}, hooks),
              ElementsAre(Lines{"A", "B"}, Lines{"en", "en"}, Lines{"1.png", "2.png"}));
}

TEST(Requests, ReadAFolderAsImagesOnlyIfAllTakeThem) {
  MemoryInput input("1.png", "an image");
  input.add("posts.csv", written_as("csv", posts()));
  EXPECT_THAT(read_together(input, {any_images(), any_images()}),
              testing::Each(Lines{"/in/1.png"}));
  const InputRows rows = first_rows(input);
  EXPECT_EQ(rows.inputs[0].columns[0], rows.inputs[1].columns[0]);

  input.options.requests = {any_images(), text_of("title")};
  EXPECT_THAT(read_requests(input, {}), ElementsAre(Lines{"1.png", "2.png"}, Lines{"A", "B"}));
}

TEST(Requests, FindTheirColumnsInAnEmptyInput) {
  MemoryInput input("a.csv", "");
  EXPECT_THAT(read_together(input, {text_of("title"), text_of({}), values_of({"x", "y"})}),
              testing::Each(Lines()));
}

TEST(Requests, ChooseFromBatchesInMemory) {
  Batch batch = *nested_posts()->AddColumn(1, "path", strings({"1.png", "2.png"}));
  ReadOptions options;
  options.requests = {text_of("tweet.text"), any_images(), text_of("tweet.lang", "tweet.text")};
  const MemoryColumns columns(batch->schema(), options);
  EXPECT_THAT(columns.input_names(1), ElementsAre("path"));
  const InputRows rows = columns.select(*batch);
  Lines lines;
  for (size_t request = 0; request < 3; ++request) describe_request(rows, request, lines);
  EXPECT_THAT(lines, ElementsAre("a", "b", "1.png", "2.png", "en|a", "null|b"));
  EXPECT_EQ(rows.inputs[0].columns[0], rows.inputs[2].columns[1]);

  const auto no_errors = std::make_shared<arrow::NullArray>(1);
  batch = batch_of({"post", "inference_error"}, {no_errors, no_errors});
  EXPECT_THAT(MemoryColumns(batch->schema(), {}).input_names(0), ElementsAre("post"));
}

}  // namespace
}  // namespace stoker::test
