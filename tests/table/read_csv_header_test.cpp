#include <gmock/gmock.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(CsvHeader, IsNotMadeOfARow) {
  for (const char* bytes : {
           "The ferry was late again this morning.\nSo was the bus.\n",
           "The ferry was late again this morning.\n",
           "\"Late, again.\"\nSo was the bus\n",
           "Late, again.\nWell, so was the bus.\nNo, it was not.\n",
           "the ferry was late\nyes, it was\nno, it was not\n",
           "Great!\nBad\n",
           "hello world\ngood morning\n",
           "first sentence\nsecond sentence\n",
           "今天早上渡轮又晚点了\n公交车也是\n",
           "https://example.org/a\nhttps://example.org/b\n",
           "cat.jpg\ndog.png\n",
           "17\n18\n",
           "1,late\n2,early\n",
           "2024-05-01;late\n2024-05-02;early\n",
           "ana\tThe ferry was late.\nbo\tSo was the bus.\n",
           ",The ferry was late.\n2,So was the bus.\n",
           "0.5,1.5\n2.5,3.5\n",
           "Posts of May\ntext\nThe ferry was late again on this fine morning in May.\n",
       }) {
    EXPECT_THAT([&] { MemoryInput("a.csv", bytes).open(); },
                throws<InputError>("a.csv", "--no-header", "--column"))
        << bytes;
  }
}

TEST(CsvHeader, NeedsNoFlagIfItLooksLikeOne) {
  for (const char* bytes : {
           "text\nThe ferry was late.\n",
           "Review Text\nfine\n",
           "Avis client\nLe ferry était encore en retard ce matin.\n",
           "tweet.text\nThe ferry was late.\n",
           "评论\n今天早上渡轮又晚点了\n",
           "0\nThe ferry was late.\n",
           ",0\n5,The ferry was late.\n",
           ",How was your trip?\n0,Fine.\n",
           "post_id,How was your trip?\na1,Fine.\n",
           "country,2019,2020\nFrance,1.5,2.5\n",
           "2024-05-01,2024-05-02\n7,8\n",
           "age,How was your trip?\n31,Fine.\n",
           "0,1\n1,0\n",
       }) {
    MemoryInput input("a.csv", bytes);
    input.request().columns.emplace();
    EXPECT_THAT(input.rows(), ElementsAre(testing::Not(HasSubstr(" ! ")))) << bytes;
  }
}

TEST(CsvHeader, IsOneIfAFlagNamesAColumnOfIt) {
  MemoryInput input("a.csv", "\"How was the \"\"ferry\"\", in all?\"\nFine.\n");
  input.request().column = "How was the \"ferry\", in all?";
  EXPECT_THAT(input.rows(), ElementsAre("Fine."));
  input.add("a.csv", "How was your trip?\nFine.\n");
  input.request().column = "how was your trip?";
  EXPECT_THAT(input.rows(), ElementsAre("Fine."));
}

std::vector<std::string> headerless_rows(std::string bytes, const char* column = "_c0") {
  MemoryInput input("a.csv", std::move(bytes));
  input.options.no_header = true;
  input.request().column = column;
  return input.rows();
}

TEST(NoHeader, FindsTheDelimiterInTheRows) {
  for (const char* bytes : {"1,\"a, b\"\n2,c\n", "\ufeff1;a, b\r\n2;c", "1\ta, b\r2\tc\r",
                            "1|a, b\n\n2|c\n", "sep=;\n1;a, b\n2;c\n", "1, \"a, b\"\n2, \"c\"\n"}) {
    EXPECT_THAT(headerless_rows(bytes, "_c1"), ElementsAre("1|a, b", "2|c")) << bytes;
  }
  EXPECT_THAT(headerless_rows("1,a,\n2,b,c\n1,a,\n3\n", "_c2"),
              ElementsAre("1|a|null", "2|b|c", "1|a|null", HasSubstr("the first rows have 3")));
  EXPECT_THAT([] { headerless_rows("1;2,5\n3;4,5\n"); }, throws<InputError>("--delimiter"));
  EXPECT_THAT(headerless_rows(""), testing::IsEmpty());
}

TEST(NoHeader, FindsTabSeparatedTextUnquoted) {
  EXPECT_THAT(headerless_rows("1\t\"so it begins\n2\tplain\n3\tand ends\"\n", "_c1"),
              ElementsAre("1|\"so it begins", "2|plain", "3|and ends\""));
}

TEST(NoHeader, KeepsSentencesWhole) {
  EXPECT_THAT(headerless_rows("Late, again.\nWell, no; yes.\n"),
              ElementsAre("Late, again.", "Well, no; yes."));
  EXPECT_THAT(headerless_rows("Over 1,000 came\n"), ElementsAre("Over 1,000 came"));
  EXPECT_THAT(headerless_rows("\"a,b\"\n\"c\nd\"\n"), ElementsAre("a,b", "c\nd"));
  EXPECT_THAT(headerless_rows("\"No,\" she said\n\"Yes\"\n"),
              ElementsAre("\"No,\" she said", "\"Yes\""));
}

TEST(NoHeader, CountsTheColumnsOfLongRows) {
  const std::string text = std::string(40'000, 'x') + "\n" + std::string(40'000, 'y');
  EXPECT_THAT(headerless_rows("1,\"" + text + "\",a\n2,b,c\n", "_c2"),
              ElementsAre("1|" + text + "|a", "2|b|c"));
}

TEST(NoHeader, IsOnlyForTablesThatHaveHeaders) {
  MemoryInput input("a.jsonl", "{\"text\":\"a\"}\n");
  input.options.no_header = true;
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("--no-header", "CSV"));
}

}  // namespace
}  // namespace stoker::test
