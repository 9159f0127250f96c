#include <gmock/gmock.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> texts_at(const std::string& path, std::string bytes) {
  MemoryInput input("a.json", std::move(bytes));
  input.options.rows_at = path;
  input.request().column = "text";
  input.options.keep = {{"text"}};
  return input.rows();
}

TEST(ReadWrappedJson, GivesTheSameRowsForEachWrapper) {
  for (const auto& [path, bytes] : std::vector<std::pair<std::string, std::string>>{
           {"data", R"({"query":"ferry","data":[{"text":"a]"},{"text":"b"}],"next":null})"},
           {"data",
            "\xef\xbb\xbf{\r\n \"data\": [\r\n  {\r\n   \"text\": \"a]\"\r\n  },\r\n"
            "  {\"text\": \"b\"}\r\n ]\r\n}\r\n"},
           {"data", R"({"x":{"data":[{"text":"no"}]},"s":"\"data\":[","data":["a]","b"]})"},
           {"result.items", R"({"items":[1],"result":{"items":[{"text":"a]"},{"text":"b"}]}})"},
           {"a.b", R"({"a.b":[{"text":"a]"},{"text":"b"}]})"},
           {"données", R"({"donn\u00e9es":[{"text":"a]"},{"text":"b"}]})"},
           {"data", R"([{"data":[{"text":"a]"}]},{"data":[{"text":"b"}]}])"},
           {"chats.all", R"({"chats":[{"all":[{"text":"a]"}]},{},{"all":[{"text":"b"}]}]})"},
           {"hits._source", R"({"hits":[{"_source":{"text":"a]"}},{"_source":{"text":"b"}}]})"},
           {"tweet", R"(window.x = [{"tweet":{"text":"a]"}},{"tweet":{"text":"b"}}];)"},
           {"data", R"({"data":[]}
{"data":[{"text":"a]"}],"includes":{"tweets":[{"text":"quoted"}]}}
{"errors":[{"text":"slow down"}]}

{"data":null}
{"data":[{"text":"b"}]}
{"meta":{"result_count":0}})"}}) {
    EXPECT_THAT(texts_at(path, bytes), ElementsAre("a]", "b")) << bytes;
  }
  EXPECT_THAT(texts_at("data", R"({"query":"ferry","data":[]})"), IsEmpty());
}

TEST(ReadWrappedJson, NamesTheLineOfABadRow) {
  EXPECT_THAT(texts_at("data", "{\"data\":[\n{\"text\":\"a\"},\n\"b\"]}"),
              ElementsAre("a", "null ! a.json line 3: not a JSON object"));
}

TEST(ReadWrappedJson, ReadsAFolderOfPagesWhoseLastHasNoRows) {
  MemoryInput input("1.json", R"({"data":[{"text":"a"}]})");
  input.add("2.json", R"({"data":[{"Text":"b"}]})");
  input.add("3.json", R"({"meta":{"result_count":0}})");
  input.options.rows_at = "data";
  EXPECT_THAT(input.rows(), ElementsAre("a|null", "b|null"));
  EXPECT_THAT(input.notices, ElementsAre(HasSubstr("3.json")));

  input.add("4.json", R"({"results":[{"body":"c"}]})");
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("4.json", "\"results\""));
}

TEST(ReadWrappedJson, RefusesAPathThatWouldLoseRows) {
  const std::string page = R"({"n":1,"result":{"items":[{"text":"a"}]},"tags":["x"]})";
  EXPECT_THAT([&] { texts_at("data", page); },
              throws<UsageError>("--rows-at \"data\"", R"("result.items", "tags")"));
  EXPECT_THAT([&] { texts_at("data", R"({"tags":["x"]})"); }, throws<UsageError>("\"tags\""));
  for (const char* path : {"n", "result"}) {
    EXPECT_THAT([&] { texts_at(path, page); }, throws<InputError>("not an array", "result.items"));
  }
  for (const char* other : {R"({"items":[{"text":"b"}]})", R"({"text":"b"})"}) {
    EXPECT_THAT([&] { texts_at("result.items", page + "\n" + other); },
                throws<InputError>("a.json line 2", "has a text at"));
  }
  for (size_t length = 1; length < page.size(); ++length) {
    EXPECT_THROW(texts_at("result.items", page + "\n" + page.substr(0, length)), InputError);
    EXPECT_THROW(texts_at("result.items", page.substr(0, length) + "\n" + page), Error);
  }
}

TEST(ReadWrappedJson, RefusesAWrapperAndNamesItsArray) {
  for (const auto& [path, bytes] : std::vector<std::pair<std::string, std::string>>{
           {"data", R"({"query":"ferry","data":[{"text":"a"},{"text":"b"}]})"},
           {"data", R"({"text":"ferry","data":[{"text":"a"}]})"},
           {"data", R"({"query":"ferry","data":[]})"},
           {"data", R"({"data":[{"text":"a"}]})"},
           {"data", "{\"data\": [\n{\"text\":\"a\"},\n{\"text\":\"b\"}\n]}"},
           {"texts", R"({"query":"ferry","texts":["a","b"]})"},
           {"lines", R"({"query":"ferry","lines":["a","b"]})"},
           {"found", R"({"query":"ferry","found":["it was late","it sank"]})"},
           {"found", R"({"query":"the ferry","found":[{"line":"a"}]})"},
           {"result.items", R"({"message":"ok","result":{"items":[{"text":"a"}]}})"},
           {"log", R"({"a":"x","b":"y","users":[{"name":"z"}],"log":[{"text":"a"}]})"},
           {"found", "{\"next\":\"p2\",\"found\":[{\"line\":\"a\"}]}\n{\"next\":\"p3\"}"},
           {"found", "{\"q\":\"a b\",\"found\":[{\"text\":\"a\"}]}\n{\"q\":\"c d\",\"found\":[]}"},
           {"data", R"({"schema":{"fields":[{"name":"text"}],"pandas_version":"1.4.0"},)"
                    R"("data":[{"index":0,"line":"a"}]})"}}) {
    MemoryInput input("a.json", bytes);
    EXPECT_THAT([&] { input.open(); }, throws<Error>("--rows-at " + path)) << bytes;
  }

  MemoryInput named("a.json", R"({"query":"ferry","found":[{"line":"a"}]})");
  for (const char* column : {"line", "found.line", "found"}) {
    named.request().column = column;
    EXPECT_THAT([&] { named.open(); }, throws<UsageError>("--rows-at found"));
  }
  named.request().column = "query";
  EXPECT_EQ(named.rows().size(), 1);
}

TEST(ReadWrappedJson, SaysWhatOtherTablesAre) {
  std::string by_column = R"({"text":{"0":"a")";
  for (int row = 1; row < 300; ++row) by_column += ",\"" + std::to_string(row) + R"(":"a")";
  for (const std::string& bytes : std::vector<std::string>{
           by_column + "}}", R"({"id":{"0":1,"1":2},"text":{"0":"a","1":"b"}})",
           R"({"0":{"text":"a"},"1":{"text":"b"}})", R"({"id":[1,2],"text":["a","b"]})",
           R"({"columns":["id","text"],"index":[0,1],"data":[[1,"a"],[2,"b"]]})",
           R"([[1,"a"],[2,"b"]])", R"({"query":"ferry","found":[[1,"it was late"]]})",
           R"(["a","b"])", "[\n  \"a\",\n  \"b\"\n]"}) {
    MemoryInput input("a.json", bytes);
    EXPECT_THAT([&] { input.open(); }, throws<Error>("orient=\"records\"")) << bytes;
    input.request().column = "text";
    EXPECT_THAT([&] { input.open(); }, throws<Error>("orient=\"records\"")) << bytes;
  }
}

TEST(ReadWrappedJson, ReadsRowsThatMerelyHoldAList) {
  for (const auto& [column, bytes] : std::vector<std::pair<std::string, std::string>>{
           {"text", R"({"text":"a","media":[{"url":"u"},{"url":"v"}]})"},
           {"text", R"([{"text":"a","replies":[{"text":"b"}]},{"text":"c"}])"},
           {"title", R"({"title":"a","tags":["x","y"],"data":[1,2],"boxes":[{"x":1}]})"},
           {"headline",
            "{\"headline\":\"Ferry late\",\"by\":[{\"name\":\"Ana Ruiz\"}]}\n"
            "{\"headline\":\"Ferry early\",\"by\":[]}"},
           {"text", "{\"text\":\"\xff\",\"media\":[{\"url\":\"u\"}]}\n{\"text\":\"a\"}"},
           {"text", "{\"media\":[{\"url\":\"u\"},\n{\"text\":\"a\"}\n{\"text\":\"b\"}"}}) {
    EXPECT_THAT(MemoryInput("a.json", bytes).open()->columns(0), ElementsAre(column)) << bytes;
  }
}

TEST(ReadWrappedJson, ReadsAnArrayThatJavaScriptAssigns) {
  for (const char* bytes :
       {"window.YTD.tweets.part0 = [\n  {\n    \"text\" : \"a\"\n  },\n  {\"text\":\"b\"}\n]",
        "var posts=[{\"text\":\"a\"},{\"text\":\"b\"}];\n",
        "Grailbird.data.t_1 = \n [{\"text\":\"a\"}]Grailbird.data.t_2 = [{\"text\":\"b\"}]"}) {
    EXPECT_THAT(MemoryInput("a.json", bytes).rows(), ElementsAre("a|null", "b|null")) << bytes;
  }
  EXPECT_THAT(MemoryInput("a.json", "config = {\"text\":\"x\"}\n{\"text\":\"a\"}").rows(),
              ElementsAre(HasSubstr("line 1: not valid JSON"), "a|null"));
}

}  // namespace
}  // namespace stoker::test
