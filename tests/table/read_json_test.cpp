#include <arrow/type.h>
#include <gmock/gmock.h>

#include "stoker/table/limits.h"
#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::vector<std::string> json_rows(std::string bytes) {
  MemoryInput input("a.json", std::move(bytes));
  input.request().column = "text";
  return input.rows();
}

/// The rows of `late`, which follow a whole sample of the row `usual`.
std::vector<std::string> rows_after_sample(const std::string& usual, const std::string& late,
                                           MemoryInput& input) {
  constexpr int kRowsInSample = 10'000;
  std::string bytes;
  for (int row = 0; row < kRowsInSample; ++row) bytes += usual + "\n";
  input.add("a.jsonl", bytes + late);
  input.options.partitions = 1;
  const std::unique_ptr<InputTable> table = input.open();
  std::vector<std::string> lines;
  describe_rows(*table->read(0, kRowsInSample)->next(100, 1 << 20), lines);
  return lines;
}

TEST(ReadJson, TypesValuesByTheirKindAndNeverByTheirLooks) {
  MemoryInput input("a.jsonl", R"({"id":9007199254740993,"big":18446744073709551615,"x":1,)"
                               R"("text":"2024-01-02","ok":true,"none":null,"l":[],"o":{},)"
                               R"("u":{"tags":["a"]}})"
                               "\n{\"x\":0.5}\n");
  input.request().column = "text";
  EXPECT_EQ(
      input.open()->carried_schema()->ToString(),
      "id: int64\nbig: uint64\nx: double\ntext: string\nok: bool\nnone: string\n"
      "l: list<item: string>\no: string\nu: struct<tags: list<item: string>>\n_extra: string");
  EXPECT_THAT(input.rows()[0],
              AllOf(StartsWith("9007199254740993|18446744073709551615|1|2024-01-02|true|null|"),
                    testing::EndsWith("|null")));
}

TEST(ReadJson, GivesTheSameRowsForEachLayout) {
  for (const char* bytes : {
           "{\"n\":1,\"text\":\"a]\"}\n{\"n\":2,\"text\":\"\\\"\"}\n",
           "\xef\xbb\xbf{\"n\":1,\"text\":\"a]\"}\r\n\r\n {\"text\":\"\\\"\", \"n\":2}",
           "[{\"n\":1,\"text\":\"a]\"},{\"n\":2,\"text\":\"\\\"\"}]",
           "\n[\r\n {\"n\": 1,\n  \"text\": \"a]\"},\n {\"n\":2,\"text\":\"\\\"\"}\n]\n",
           "{\n  \"n\": 1,\n  \"text\": \"a]\"\n}\n{\n  \"n\": 2,\n  \"text\": \"\\\"\"\n}\n",
       }) {
    EXPECT_THAT(json_rows(bytes), ElementsAre("1|a]|null", "2|\"|null")) << bytes;
  }
}

TEST(ReadJson, MakesErrorRowsOfBadLinesAndKeepsThem) {
  const std::string deep = std::string(kMaxNesting, '[') + "1" + std::string(kMaxNesting, ']');
  EXPECT_THAT(json_rows("[INFO] begin\n{\"text\":\"cut\n{\"text\":\"\\ud83d\"}\n\n"
                        "{\"text\":\"\xff\"}\n7\n{\"text\":\"a\"}\n{\"text\":" +
                        deep + "}"),
              ElementsAre(StartsWith("null|[INFO] begin ! a.json line 1: not valid JSON"),
                          StartsWith("null|{\"text\":\"cut ! a.json line 2: not valid JSON"),
                          AllOf(HasSubstr("\\ud83d\"} ! a.json line 3"), HasSubstr("surrogate")),
                          HasSubstr("\\xFF\"} ! a.json line 5: not valid UTF-8"),
                          "null|7 ! a.json line 6: not a JSON object", "a|null",
                          HasSubstr("line 8: nested deeper than the limit of 32")));
}

TEST(ReadJson, ReadsARowNestedAsDeepAsTheLimit) {
  const std::string deep =
      std::string(kMaxNesting - 1, '[') + "1" + std::string(kMaxNesting - 1, ']');
  EXPECT_THAT(json_rows("{\"text\":\"a\",\"deep\":" + deep + "}"),
              ElementsAre(AllOf(StartsWith("a|list"), testing::EndsWith("|null"))));
}

TEST(ReadJson, KeepsVerbatimWhatTheSchemaHasNoPlaceFor) {
  MemoryInput input;
  EXPECT_THAT(
      rows_after_sample(R"({"id":1,"x":0.5,"text":"a"})",
                        R"({"id":"A7", "text":"b", "late": [1.50, {"}":2}]}
{"id":123456789012345678901234567890,"x":9007199254740993,"text":"c"}
{"id":2,"id":3,"x":NaN,"text":NaN}
{"id":4,"x":-Infinity,"text":42}
{"id":5,"text":"d","_extra":"from an earlier run"})",
                        input),
      ElementsAre(R"(null|null|b|{"id":"A7","late": [1.50, {"}":2}]})",
                  R"(null|null|c|{"id":123456789012345678901234567890,"x":9007199254740993})",
                  R"(3|null|null|{"id":2})",
                  R"(4|null|null|{"x":-Infinity,"text":42} ! a.jsonl line 10004: )"
                  R"(the value of "text" is not a string)",
                  "5|null|d|from an earlier run"));
}

TEST(ReadJson, KeepsAValueOfAnyKindInAKeptColumn) {
  MemoryInput input;
  input.options.keep = {{"id", "name", "n"}};
  input.request().column = "text";
  EXPECT_THAT(rows_after_sample(R"({"id":1,"name":"x","n":1,"other":1,"text":"a"})",
                                R"({"id":"A7","name":[1.50, true],"text":"b"}
{"id":123456789012345678901234567890,"name":NaN,"n":2,"other":"x","late":1,"text":"c"}
{"id":2,"name":-Infinity,"text":"d"})",
                                input),
              ElementsAre("A7|[1.50, true]|null", "123456789012345678901234567890|null|2",
                          "2|-Infinity|null"));
  EXPECT_EQ(input.open()->carried_schema()->ToString(), "id: string\nname: string\nn: int64");
  EXPECT_THAT(input.open()->changed_rules(), ElementsAre(HasSubstr("of another kind")));
}

TEST(ReadJson, CarriesExtraForAKeptStructWhoseValuesDoNotFit) {
  MemoryInput input("a.jsonl", R"({"user":{"n":1},"text":"a","secret":1}
{"user":{"n":2},"text":"b","secret":"x"}
{"user":"gone","text":"c","secret":2})");
  input.options.keep = {{"user"}};
  input.request().column = "text";
  EXPECT_THAT(input.rows(),
              ElementsAre("{n:int64 = 1}|null", "{n:int64 = 2}|null", R"(null|{"user":"gone"})"));
}

TEST(ReadJson, KeepsTheTextAndReportsAKeptValueThatCameTooLateForAPlace) {
  const std::string row = R"({"id":1,"text":")" + std::string(1 << 20, 'a') + "\"}\n";
  std::string bytes;
  for (int copy = 0; copy < 17; ++copy) bytes += row;
  MemoryInput input("a.jsonl", bytes + R"({"id":"A7","text":"b"})");
  input.options.keep = {{"id"}};
  input.options.partitions = 1;
  const std::unique_ptr<InputTable> table = input.open();
  const InputRows rows = *table->read(0, 17)->next(10, 1000);
  EXPECT_EQ(rows.inputs[0].columns[0]->ToString(), "[\n  \"b\"\n]");
  ASSERT_EQ(rows.errors.size(), 1);
  EXPECT_THAT(rows.errors[0].reason, AllOf(HasSubstr(R"("id":"A7")"), HasSubstr("add _extra")));
}

TEST(ReadJson, MatchesKeysAsCsvMatchesHeaders) {
  MemoryInput input("1.jsonl", R"({"id":1,"text":"a","user":{"name":"x"}})");
  input.add("2.jsonl", R"({"ID":2,"Text ":"b","User":{"NAME":"y"}})");
  input.request().column = "text";
  EXPECT_THAT(input.rows(),
              ElementsAre("1|a|{name:string = x}|null", "2|b|{name:string = y}|null"));
  EXPECT_THAT(input.open()->changed_rules(), ElementsAre(HasSubstr("letter case")));

  MemoryInput late;
  EXPECT_THAT(rows_after_sample(R"({"text":"a"})", R"({"TEXT":"b"}
{"text":"c","Text":"d"}
{"Text":"e","text":"f"})",
                                late),
              ElementsAre("b|null", R"(c|{"Text":"d"})", R"(f|{"Text":"e"})"));
  EXPECT_THAT(late.open()->changed_rules(), testing::IsEmpty());
  late.add("b.jsonl", R"({"Text":"g"})");
  EXPECT_EQ(late.rows().back(), "g|null");
  EXPECT_THAT(late.open()->changed_rules(), ElementsAre(HasSubstr("letter case")));
}

TEST(ReadJson, KeepsApartTwoSpellingsThatOneRowHas) {
  EXPECT_THAT(json_rows(R"({"text":"a","e":"trade"}
{"Text":"b","E":1}
{"text":"c","e":"bid","Text":"d","E":2})"),
              ElementsAre("a|trade|null|null|null", "b|null|b|1|null", "c|bid|d|2|null"));
}

TEST(ReadJson, MakesErrorRowsOfAFileThatLacksTheText) {
  MemoryInput input("b.jsonl", "{\"id\":2,\"body\":\"b\"}\n");
  input.add("c.jsonl", "{\"id\":3}\n{\"id\":4,\"text\":null}\n");
  input.request().column = "text";
  input.options.keep = {{"id"}};
  rows_after_sample(R"({"id":1,"text":"a"})", "{}", input);
  const std::vector<std::string> rows = input.rows();
  EXPECT_THAT(std::vector(rows.end() - 3, rows.end()),
              ElementsAre("2 ! b.jsonl line 1: the file has no key \"text\"", "3", "4"));
  EXPECT_THAT(input.open()->changed_rules(), ElementsAre(HasSubstr("lacks the model's column")));
}

TEST(ReadJson, MakesAnErrorRowOfATextUnderAnotherKey) {
  EXPECT_THAT(json_rows("{\"text\":\"a\"}\n{\"full_text\":\"b\"}\n{}"),
              ElementsAre("a|null|null", HasSubstr("line 2: the row has no key \"text\", but has"),
                          "null|null|null"));
  EXPECT_THAT(json_rows("{\"text\":\"a\",\"body\":\"x\"}\n{\"body\":\"y\"}"),
              ElementsAre("a|x|null", "null|y|null"));
}

TEST(ReadJson, GuessesTheSameTextWhenAKeptColumnBecomesStrings) {
  MemoryInput input("a.jsonl", R"({"n":1,"text":"a"}
{"n":2,"text":"b"}
{"n":"x","text":"c"})");
  input.options.keep = {{"n"}};
  EXPECT_THAT(input.open()->columns(0), ElementsAre("text"));
  EXPECT_THAT(input.rows(), ElementsAre("1", "2", "x"));
}

TEST(ReadJson, TakesAFolderKeyAsASecondText) {
  MemoryInput input("query=ferry/a.jsonl", R"({"text":"a"})");
  input.request().pair_column = "query";
  EXPECT_THAT(input.open()->columns(0), ElementsAre("text", "query"));
  EXPECT_THAT(input.rows(), ElementsAre("a|null|ferry"));
}

TEST(ReadJson, FindsANamedColumnAfterTheSample) {
  MemoryInput input;
  input.request().column = "text";
  EXPECT_THAT(
      rows_after_sample(R"({"id":1})", "{\"id\":2,\"n\":1}\n{\"id\":3,\"text\":\"a\"}", input),
      ElementsAre(R"(2|null|{"n":1})", "3|a|null"));
}

TEST(ReadJson, JoinsATextInPiecesAndKeepsThePieces) {
  const std::string pieces = R"("text":["see ",{"type":"link","text":"a.org"},"!"])";
  EXPECT_THAT(json_rows("{" + pieces + "}\n{" + pieces + "}\n" + R"({"text":"a"}
{"text":["b","c"]}
{"text":1e999})"),
              ElementsAre("see a.org!|{" + pieces + "}", "see a.org!|{" + pieces + "}", "a|null",
                          HasSubstr("line 4: the value of \"text\" is not a string"),
                          HasSubstr("line 5: the value of \"text\" is not a string")));
}

TEST(ReadJson, TakesANestedFieldAsTheText) {
  MemoryInput input("a.jsonl", R"({"tweet":{"text":"a","lang":"en"}}
{"tweet":null}
{"tweet":"b"}
{"tweet":{"text":"c","lang":"en"}})");
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>(R"("tweet.text", "tweet.lang")"));
  input.request().column = "tweet.text";
  const std::unique_ptr<InputTable> table = input.open();
  const InputRows rows = *table->read(0, 0)->next(10, 1000);
  EXPECT_EQ(rows.inputs[0].columns[0]->ToString(), "[\n  \"a\",\n  null,\n  null,\n  \"c\"\n]");
  ASSERT_EQ(rows.inputs[0].errors.size(), 1);
  EXPECT_EQ(rows.inputs[0].errors[0].reason,
            "a.jsonl line 3: the value of \"tweet\" is not an object");
}

TEST(ReadJson, NamesADamagedArrayAndAnotherFormat) {
  EXPECT_THAT([] { json_rows("[{\"text\":\"a\"},\n"); }, throws<InputError>("a.json", "cut off"));
  EXPECT_THAT([] { json_rows("[{\"text\":\"a\"},\n{\"text\":\"b"); },
              throws<InputError>("a.json line 2", "cut off"));
  EXPECT_THAT([] { json_rows("id,text\n1,a\n"); }, throws<InputError>("a.json", "--input-format"));
}

}  // namespace
}  // namespace stoker::test
