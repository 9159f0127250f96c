// JSON files that are read a day at a time, each with the columns of the days before.

#include <random>
#include <regex>

#include <arrow/type.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct DailyJson : MemoryInput {
  DailyJson() { request().column = "text"; }

  /// Makes `lines` the only file, and what was read before it known.
  std::unique_ptr<InputTable> open_day(const std::string& lines,
                                       const std::string& name = "a.jsonl") {
    if (schema) options.known_columns = schema->fields();
    storage->files = {{"/in/" + name, lines}};
    std::unique_ptr<InputTable> table = open();
    schema = table->carried_schema();
    return table;
  }

  std::vector<std::string> day(const std::string& lines, const std::string& name = "a.jsonl") {
    open_day(lines, name);
    return rows();
  }

  std::shared_ptr<arrow::Schema> schema;
};

TEST(KnownJson, KeepsItsTypesAndPutsTheRestInExtra) {
  DailyJson input;
  input.day(R"({"text":"a","n":1,"s":"x","tags":[1],"user":{"id":1,"name":"u"},"bag":{}})");
  const auto first = input.schema;
  input.day(R"({"text":null,"n":null,"tags":[],"user":{}})");
  EXPECT_TRUE(input.schema->Equals(first));
  EXPECT_THAT(input.day(R"({"bag":{"k":1},"TEXT":"b","n":"two","s":3,"user":{"new":0,"ID":2}})"),
              ElementsAre(R"(b|null|null|null|{id:int64 = 2, name:string = null}|{"k":1}|)"
                          R"({"n":"two","s":3,"user":{"new":0,"ID":2}})"));
  EXPECT_TRUE(input.schema->Equals(first));
}

TEST(KnownJson, WidensIntegersAndAddsKeysAfterExtra) {
  DailyJson input;
  input.day(R"({"text":"a","n":1,"o":{"l":[1]}})");
  input.day(R"({"new":true,"text":"b","n":1.5,"o":{"l":[2.5]}})");
  const std::string widened =
      "text: string\nn: double\no: struct<l: list<item: double>>\n_extra: string\nnew: bool";
  EXPECT_EQ(input.schema->ToString(), widened);
  EXPECT_THAT(input.day(R"({"text":"c","n":2})"), ElementsAre("c|2|null|null|null"));
  EXPECT_EQ(input.schema->ToString(), widened);
}

TEST(KnownJson, CarriesExtraOnceAKeptValueNeedsIt) {
  DailyJson input;
  input.options.keep = {"n", "s"};
  input.day(R"({"text":"a","n":1,"s":"x"})");
  EXPECT_THAT(input.day(R"({"text":"a","s":[2]})"), ElementsAre("null|[2]"));
  EXPECT_THAT(input.day(R"({"text":"a","n":"two","other":1})"),
              ElementsAre(R"(null|null|{"n":"two"})"));
  EXPECT_THAT(input.day(R"({"text":"a","n":3})"), ElementsAre("3|null|null"));
}

TEST(KnownJson, GivesErrorRowsOnADayWithNoUsableText) {
  for (const bool keeps_text : {true, false}) {
    DailyJson input;
    input.request().column = "post.text";
    if (!keeps_text) input.options.keep = {"id"};
    input.day(R"({"id":1,"post":{"text":"a"}})");
    for (const auto& [line, reason] : {std::pair{R"({"id":2})", "has no key \"post.text\""},
                                       {"{}", "has no key"},
                                       {R"({"post":{"text":5}})", "is not a string"},
                                       {R"({"post":{"text":{"a":1}}})", "is not a string"},
                                       {R"({"post":5})", " ! "},
                                       {R"({"id":2,"po)", " ! "}}) {
      EXPECT_THAT(input.day(line), ElementsAre(HasSubstr(reason))) << line;
    }
  }
}

TEST(KnownJson, FollowsEarlierRowsThatCarryNoColumn) {
  DailyJson input;
  input.options.keep.emplace();
  input.options.has_earlier_rows = true;
  EXPECT_THAT(input.day(R"({"id":1})"), ElementsAre(HasSubstr("has no key \"text\"")));
  EXPECT_EQ(input.schema->num_fields(), 0);
}

TEST(KnownJson, LeavesAFoldersKeyToTheFolder) {
  DailyJson input;
  input.day(R"({"text":"a"})", "day=1/a.jsonl");
  EXPECT_THAT(input.day(R"({"text":"b"})", "day=2/a.jsonl"), ElementsAre("b|null|2"));
}

TEST(KnownJson, DoesNotTakeOneRowForAWrapper) {
  const std::string row = R"({"text":"a","replies":[{"text":"r"}]})";
  DailyJson input;
  input.request().column.reset();
  EXPECT_THAT([&] { input.day(row); }, throws<InputError>("cannot tell what the rows"));
  input.day(row + "\n" + R"({"text":"b c"})");
  EXPECT_EQ(input.day(row).size(), 1);
}

TEST(KnownJson, ReportsADayWithoutTheArrayOfRows) {
  DailyJson input;
  input.options.rows_at = "data";
  input.day(R"({"data":[{"text":"a"}]})");
  EXPECT_THAT(input.day(R"({"count":0})"), ElementsAre());
  EXPECT_THAT(input.notices, testing::Contains(HasSubstr("no --rows-at")));
}

/// Its keys are in order, and no member is null.
std::string random_json_value(std::mt19937& random, int depth) {
  std::vector<std::string> parts;
  switch (random() % (depth > 0 ? 7 : 4)) {
    case 0:
      return std::to_string(random() % 100);
    case 1:
      return fmt::format("{}.5", random() % 100);
    case 2:
      return fmt::format("\"s{}\"", random() % 100);
    case 3:
      return random() % 2 == 0 ? "true" : "false";
    case 4:
      parts.resize(random() % 3);
      for (std::string& part : parts) part = random_json_value(random, depth - 1);
      return fmt::format("[{}]", fmt::join(parts, ","));
    default:
      for (const char key : {'x', 'y'}) {
        if (random() % 2 == 0) continue;
        parts.push_back(fmt::format("\"{}\":{}", key, random_json_value(random, depth - 1)));
      }
      return fmt::format("{{{}}}", fmt::join(parts, ","));
  }
}

/// In the form of `random_json_value`, whose strings all begin with s. Any other is JSON.
std::string json_of_cell(const arrow::Scalar& cell) {
  std::vector<std::string> parts;
  if (const auto* object = dynamic_cast<const arrow::StructScalar*>(&cell);
      object && cell.is_valid) {
    for (const char* key : {"x", "y"}) {
      const auto member = object->field(key);
      if (!member.ok() || !(*member)->is_valid) continue;
      parts.push_back(fmt::format("\"{}\":{}", key, json_of_cell(**member)));
    }
    return fmt::format("{{{}}}", fmt::join(parts, ","));
  }
  if (const auto* list = dynamic_cast<const arrow::ListScalar*>(&cell); list && cell.is_valid) {
    parts.resize(list->value->length());
    for (int at = 0; at < std::ssize(parts); ++at)
      parts[at] = json_of_cell(**list->value->GetScalar(at));
    return fmt::format("[{}]", fmt::join(parts, ","));
  }
  const std::string text = cell.ToString();
  return text.starts_with('s') ? '"' + text + '"' : text;
}

TEST(KnownJson, RandomDaysLoseNoValueAndChangeNoTypeButIntegers) {
  std::mt19937 random(11);
  for (int trial = 0; trial < 60; ++trial) {
    DailyJson input;
    if (trial % 2 == 1) input.options.keep = {"a", "b", "c"};
    for (int day = 0; day < 6; ++day) {
      std::vector<std::map<std::string, std::string>> rows(1 + random() % 3);
      std::string lines;
      for (auto& row : rows) {
        lines += R"({"text":"t")";
        for (const char* key : {"c", "a", "b"}) {
          if (random() % 3 > 0) {
            lines += fmt::format(",\"{}\":{}", key, row[key] = random_json_value(random, 2));
          } else if (day == 0 && input.options.keep) {
            lines += fmt::format(",\"{}\":null", key);
          }
        }
        lines += "}\n";
      }
      SCOPED_TRACE(lines);
      const auto table = input.open_day(lines);
      for (int index = 0; const auto& known : input.options.known_columns) {
        const std::string before =
            std::regex_replace(known->ToString(), std::regex("int64"), "(int64|double)");
        EXPECT_THAT(input.schema->field(index++)->ToString(), testing::MatchesRegex(before));
      }

      const InputRows read = table->read(0, 0)->next(100, 1 << 20).value();
      ASSERT_EQ(read.carried->num_rows(), std::ssize(rows));
      EXPECT_TRUE(read.errors.empty() && read.inputs[0].errors.empty());
      const auto extra = read.carried->GetColumnByName("_extra");
      for (int row = 0; row < std::ssize(rows); ++row) {
        for (const auto& [key, value] : rows[row]) {
          if (json_of_cell(**read.carried->GetColumnByName(key)->GetScalar(row)) == value) continue;
          ASSERT_TRUE(extra) << key;
          EXPECT_THAT((*extra->GetScalar(row))->ToString(),
                      HasSubstr(fmt::format("\"{}\":{}", key, value)));
        }
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
