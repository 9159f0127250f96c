#include "stoker/job/status/failure_tally.h"

#include <utility>

#include <gmock/gmock.h>

namespace stoker::test {
namespace {

TEST(CauseOfFailure, LeavesOutThePlaceAndTheValues) {
  const std::vector<std::string> names = {"mood", "topic"};
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a b/c.jsonl line 17: not valid JSON: a string is not closed", "not valid JSON"},
      {"the news; 2.csv line 5: 3 fields where the header has 2: 3,c.txt: d",
       "N fields where the header has N"},
      {"b.xlsx cell B3: it holds #DIV/0!", "it holds #DIV/0!"},
      {"b.parquet: the value of \"h1\" is not valid UTF-8",
       "the value of \"h1\" is not valid UTF-8"},
      {"shot 10: 30.png: the PNG is cut off", "the PNG is cut off"},
      {"img17: No such file or directory", "No such file or directory"},
      {"https://h/a.jpg:large: URLs in a column are not fetched; give local paths, or the bytes",
       "URLs in a column are not fetched"},
      {"the JPEG cannot be decoded: Not a JPEG file: starts with 0x12",
       "the JPEG cannot be decoded"},
      {"a.png: the file has 1,200 MiB, more than 512 MiB", "the file has N MiB, more than N MiB"},
      {"mood: a.jpg: the JPEG is cut off; topic: a.jpg: the JPEG is cut off",
       "mood: the JPEG is cut off"},
      {"topic: ValueError: can't use \"a b\" of /x/y, row 12: why",
       "topic: ValueError: can't use \"...\" of ..., row N"},
      {"KeyError: 'green tea'", "KeyError: '...'"},
      {"ValueError", "ValueError"},
      {"mood", "mood"},
      {": ", ""},
      {"", ""}};
  for (const auto& [error, cause] : cases) EXPECT_EQ(cause_of_failure(error, names), cause);
}

TEST(FailureTally, KeepsTheCommonCausesAmongAnyNumberOfRareOnes) {
  FailureTally later;
  for (int row = 0; row < 10'000; ++row) {
    std::string word = std::to_string(row);
    for (char& digit : word) digit += 'a' - '0';
    later.add(word, {}, 1);
    if (row >= 5000 && row % 10 == 0) later.add("b.csv line 2: wrong", {}, 1);
  }
  FailureTally earlier;
  earlier.add("a.csv line 9: wrong", {}, 0);
  later.merge(earlier);

  EXPECT_EQ(later.rows(), 10'501);
  const std::vector<FailureCount> counts = later.commonest(10'000);
  EXPECT_LE(counts.size(), 4096);
  EXPECT_EQ(counts.at(0).rows, 501);
  EXPECT_EQ(counts.at(0).example, "a.csv line 9: wrong");
}

}  // namespace
}  // namespace stoker::test
