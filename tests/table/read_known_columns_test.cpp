// Files whose rows join a table that earlier files made.

#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/json/from_string.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <gmock/gmock.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/table_columns.h"
#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using arrow::field;
using arrow::utf8;
using testing::ElementsAre;

/// A file of Arrow's, whose rows are given as a JSON array of objects.
std::string arrow_file_of(const arrow::FieldVector& fields, const std::string& rows) {
  const auto values = unwrap(arrow::json::ArrayFromJSONString(arrow::struct_(fields), rows), rows);
  const auto batch = unwrap(arrow::RecordBatch::FromStructArray(values), rows);
  const auto stream = unwrap(arrow::io::BufferOutputStream::Create(), "stream");
  const auto writer = unwrap(arrow::ipc::MakeStreamWriter(stream, batch->schema()), "writer");
  check(writer->WriteRecordBatch(*batch), "write");
  check(writer->Close(), "close");
  return unwrap(stream->Finish(), "finish")->ToString();
}

void join_to(MemoryInput& input, arrow::FieldVector known) {
  input.options.known_columns = std::move(known);
  input.request().column = "text";
}

TEST(KnownColumns, ComeFirstInTheirOrderAndSpelling) {
  MemoryInput input("day=2/a.csv", "new,TEXT,id\nn,t,1\n");
  join_to(input, {field("id", utf8()), field("gone", arrow::int32()), field("Text", utf8()),
                  field("Day", utf8())});
  EXPECT_THAT(input.open()->carried_schema()->field_names(),
              ElementsAre("id", "gone", "Text", "Day", "new"));
  EXPECT_THAT(input.rows(), ElementsAre("1|null|t|2|n"));

  input.options.known_columns.resize(2);
  input.options.keep = {"id", "gone"};
  EXPECT_THAT(input.rows(), ElementsAre("1|null"));
}

TEST(KnownColumns, FromFoldersAreNotGuessedAndCanBeRead) {
  MemoryInput input("day=2/a.csv", "text\nt\n");
  input.options.known_columns = {field("text", utf8()), field("day", utf8())};
  EXPECT_THAT(input.open()->columns(0), ElementsAre("text"));
  input.request().column = "day";
  EXPECT_THAT(input.rows(), ElementsAre("t|2"));
}

TEST(KnownColumns, WidenOnlyWhenTheyMust) {
  using arrow::binary, arrow::binary_view, arrow::boolean, arrow::DataType, arrow::dictionary,
      arrow::fixed_size_list, arrow::float32, arrow::float64, arrow::int32, arrow::int64,
      arrow::int8, arrow::large_list, arrow::large_utf8, arrow::list, arrow::map, arrow::null,
      arrow::struct_, arrow::timestamp, arrow::TimeUnit, arrow::utf8_view;
  struct Case {
    std::shared_ptr<DataType> known, stored, expected;
    std::string value;
  };
  const auto pair = [](auto a, auto b) { return struct_({field("a", a), field("b", b)}); };
  const std::vector<Case> cases = {
      {int64(), int32(), nullptr, "7"},
      {int32(), int64(), int64(), "7"},
      {float64(), int64(), nullptr, "7"},
      {null(), boolean(), boolean(), "true"},
      {int8(), null(), nullptr, "null"},
      {utf8(), large_utf8(), nullptr, R"("x")"},
      {utf8(), utf8_view(), nullptr, R"("x")"},
      {utf8_view(), utf8(), nullptr, R"("x")"},
      {utf8(), dictionary(int8(), large_utf8()), nullptr, R"("x")"},
      {binary(), large_utf8(), nullptr, R"("x")"},
      {binary(), binary_view(), nullptr, R"("x")"},
      {timestamp(TimeUnit::MICRO), timestamp(TimeUnit::MILLI), nullptr, R"("2020-01-01")"},
      {list(field("element", utf8())), list(utf8()), nullptr, R"(["x"])"},
      {list(field("element", utf8())), large_list(utf8_view()), nullptr, R"(["x"])"},
      {list(int32()), large_list(int64()), list(int64()), "[7]"},
      {list(float32()), fixed_size_list(float32(), 2), nullptr, "[1, 2]"},
      {fixed_size_list(float32(), 2), list(float32()), list(float32()), "[1]"},
      {map(utf8(), utf8()), map(large_utf8(), large_utf8()), nullptr, R"([["k", "v"]])"},
      {pair(int64(), utf8()), struct_({field("b", large_utf8())}), nullptr, R"({"b": "x"})"},
      {pair(int64(), utf8()), struct_({field("b", utf8()), field("a", int8())}), nullptr,
       R"({"a": 1, "b": "x"})"},
      {struct_({field("a", utf8())}), pair(large_utf8(), int8()), pair(utf8(), int8()),
       R"({"a": "x", "b": 1})"},
  };
  for (const auto& [known, stored, widened, value] : cases) {
    SCOPED_TRACE(known->ToString() + " and " + stored->ToString());
    MemoryInput input("a.arrow", arrow_file_of({field("text", utf8()), field("v", stored)},
                                               R"([{"text": "t", "v": )" + value + "}]"));
    join_to(input, {field("v", known)});
    const auto table = input.open();
    const auto expected = widened ? widened : known;
    EXPECT_EQ(table->carried_schema()->field(0)->type()->ToString(), expected->ToString());
    EXPECT_TRUE(table->read(0, 0)->next(9, 999)->carried->column(0)->Equals(
        unwrap(arrow::json::ArrayFromJSONString(expected, "[" + value + "]"), value)));
  }
}

TEST(KnownColumns, RefuseAnotherTypeOrMeaning) {
  MemoryInput input("a.arrow", arrow_file_of({field("text", utf8()), field("v", arrow::binary())},
                                             R"([{"text": "t", "v": "x"}])"));
  join_to(input, {field("v", arrow::int64())});
  EXPECT_THAT([&] { input.open(); },
              throws<InputError>("\"v\" is int64 in the output's earlier rows", "/in/a.arrow"));

  auto shape = field("v", arrow::binary());
  annotate(shape, annotation::kParquetType, "GEOMETRY");
  join_to(input, {shape});
  EXPECT_THAT([&] { input.open(); },
              throws<InputError>("GEOMETRY in the output's earlier rows", "/in/a.arrow"));

  join_to(input, {shape->WithName("absent")});
  EXPECT_TRUE(input.open()->carried_schema()->field(0)->Equals(shape->WithName("absent"), true));
}

TEST(KnownColumns, StandInForTheModelsColumn) {
  for (const bool is_kept : {true, false}) {
    MemoryInput input("a.arrow", arrow_file_of({field("id", utf8())}, R"([{"id": "1"}])"));
    join_to(input, {field("id", utf8())});
    if (is_kept) {
      EXPECT_THAT([&] { input.open(); }, throws<UsageError>("\"text\" is not in the input"));
      input.options.known_columns.push_back(field("text", utf8()));
    } else {
      input.options.keep = {"id"};
    }
    EXPECT_THAT(input.rows(), ElementsAre(std::string(is_kept ? "1|null" : "1") +
                                          " ! a.arrow: the file has no column \"text\""));

    input.storage->files = {{"/in/a.csv", "id\n1\n"}};
    EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv has no column \"text\""));
  }
}

TEST(KnownColumns, DoNotReorderWhatAModelOfAllColumnsGets) {
  MemoryInput input("a.csv", "id,name,text\n1,n,t\n");
  input.request().columns.emplace();
  input.options.keep = {"text", "name"};
  input.options.known_columns = {field("text", utf8()), field("name", utf8())};
  EXPECT_THAT(input.open()->columns(0), ElementsAre("id", "name", "text"));
}

TEST(KnownColumns, KeepOneColumnWithoutAHeaderFromBeingCut) {
  MemoryInput input("a.csv", "red,green\nup,down\n");
  input.options.no_header = true;
  input.options.known_columns = {field("_c0", utf8())};
  input.request().column = "_c0";
  input.options.known_delimiter = '\n';
  EXPECT_THAT(input.rows(), ElementsAre("red,green", "up,down"));
  input.options.known_delimiter = ';';
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv", "';'", "earlier files"));
}

TEST(KnownColumns, GiveAWorkbooksCellsTheirTypes) {
  // The cells are of the kinds text (0), integer (1), number (2) and timestamp (5).
  const auto type = arrow::struct_({field("row", arrow::int32()), field("column", arrow::int32()),
                                    field("kind", arrow::uint8()), field("text", utf8())});
  const auto cells =
      *arrow::RecordBatch::FromStructArray(*arrow::json::ArrayFromJSONString(type, R"([
      [0,0,0,"text"], [0,1,0,"zip"], [0,2,0,"blank"], [0,3,0,"price"], [0,4,0,"age"], [0,5,0,"at"],
      [1,0,1,"42"], [1,1,1,"10115"], [1,3,2,"1.5"], [1,4,0,"n/a"], [1,5,5,"2020-01-02 03:04:05"]])"));
  const TableHooks hooks{.list_workbook = [&](const auto&, auto, const auto&) {
    return WorkbookListing{{"posts"}, arrow::RecordBatchVector{cells}};
  }};
  MemoryInput input("a.xlsx", "a workbook");
  join_to(input,
          {field("zip", utf8()), field("blank", arrow::boolean()), field("price", arrow::int64()),
           field("age", arrow::int64()), field("at", arrow::date32())});
  input.options.keep = {"zip", "blank", "price", "age", "at"};
  EXPECT_EQ(input.open(hooks)->carried_schema()->ToString(/*show_metadata=*/true),
            "zip: string\nblank: bool\nprice: double\nage: string\nat: timestamp[us]");
  EXPECT_THAT(input.rows(hooks), ElementsAre("10115|null|1.5|n/a|2020-01-02 03:04:05.000000"));
}

TEST(KnownColumns, AreAllThatAnInputWithNoFilesHas) {
  ReadOptions options;
  options.known_columns = {field("id", arrow::int64()), field("body", utf8()),
                           field("photo", arrow::binary()), field("inference_error", utf8())};
  options.requests.resize(3);
  options.requests[1].column = "other";
  options.requests[2].takes_images = [] { return true; };
  const FoundInput input;
  const TableColumns columns(input, {}, options, [](std::string_view) {});
  EXPECT_TRUE(columns.carried_schema()->Equals(arrow::Schema(options.known_columns)));
  EXPECT_THAT(names_of(columns.inputs(0)), ElementsAre("body"));
  EXPECT_THAT(names_of(columns.inputs(1)), ElementsAre("other"));
  EXPECT_THAT(names_of(columns.inputs(2)), ElementsAre("photo"));
}

TEST(KnownColumns, IncludeTheFoldersOfImages) {
  MemoryInput input("new=n/DAY=2/a.png", "\x89PNG\r\n\x1a\n");
  input.options.known_columns = {field("path", utf8()), field("gone", utf8()),
                                 field("day", utf8())};
  EXPECT_THAT(input.rows(), ElementsAre("/in/new=n/DAY=2/a.png|null|2|n"));
  input.options.known_columns = {field("gone", utf8())};
  input.options.keep = {"gone"};
  EXPECT_THAT(input.rows(), ElementsAre("null"));
}

}  // namespace
}  // namespace stoker::test
