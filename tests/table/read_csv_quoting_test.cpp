#include <random>

#include <gmock/gmock.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"

namespace stoker::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> rows_quoted(std::string bytes, Quoting quoting = Quoting::kAuto) {
  MemoryInput input("a.csv", std::move(bytes));
  input.request().column = "text";
  input.options.quoting = quoting;
  return input.rows();
}

TEST(CsvQuoting, FindsTabSeparatedTextUnquoted) {
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"so it begins\n2\tplain\n3\tand ends\"\n"),
              ElementsAre("1|\"so it begins", "2|plain", "3|and ends\""));
  EXPECT_THAT(rows_quoted("text\tuser\n\"so\tana\nit ends\"\tbo lee\n"),
              ElementsAre("\"so|ana", "it ends\"|bo lee"));
  EXPECT_THAT(rows_quoted("id\tn\ttext\n1\t\"Hi\ta\n2\tb\tc\n3\td\t6 feet 2\"\n"),
              ElementsAre("1|\"Hi|a", "2|b|c", "3|d|6 feet 2\""));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"Hello\"\n2\t\"No\" she said\n"),
              ElementsAre("1|\"Hello\"", "2|\"No\" she said"));
  EXPECT_THAT(rows_quoted("id\ttext\n1\ta 5\" nail\n2\t\"Hello\"\n"),
              ElementsAre("1|a 5\" nail", "2|\"Hello\""));
}

TEST(CsvQuoting, FindsTabSeparatedTextQuoted) {
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"a\nb\"\n2\t5\" nail\n"),
              ElementsAre("1|a\nb", "2|5\" nail"));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"a\nb\tc\"\n"), ElementsAre("1|a\nb\tc"));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"a\n7\tb\"\n2\tc\n"), ElementsAre("1|a\n7\tb", "2|c"));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"a, b\"\n2\t\"\"\n"), ElementsAre("1|a, b", "2|"));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"say \\\"a\\\"\"\n"), ElementsAre("1|say \"a\""));
}

TEST(CsvQuoting, ReadsEveryRowWithOneEscape) {
  EXPECT_THAT(rows_quoted("id,text\n1,\"a, \\\\b\"\n2,\"5\\\"\"\n3,c\\d\n"),
              ElementsAre("1|a, \\b", "2|5\"", "3|c\\d"));
  EXPECT_THAT(rows_quoted("id,text\n1,\"a, \\\\b\"\n2,\"C:\\\"\n3,\"\"\"\"\n"),
              ElementsAre("1|a, \\\\b", "2|C:\\", "3|\""));
}

TEST(CsvQuoting, GoesBySparksFileNameOnlyWhereTheTextDoesNotTell) {
  const auto rows = [](const char* name, const char* bytes) {
    return MemoryInput(name, bytes).rows();
  };
  EXPECT_THAT(rows("a.csv", "text\n\"a,\\\\b\"\n"), ElementsAre("a,\\\\b"));
  EXPECT_THAT(rows("part-00000-9f-c000.csv", "text\n\"a,\\\\b\"\n"), ElementsAre("a,\\b"));
  EXPECT_THAT(rows("part-00000-9f-c000.csv", "text\n\"a,\\\\b\"\"\"\n"), ElementsAre("a,\\\\b\""));
}

TEST(CsvQuoting, MakesAnErrorRowOfARecordInAnotherDialect) {
  const auto error = AllOf(HasSubstr("a.csv line 3"), HasSubstr("--quoting"));
  EXPECT_THAT(rows_quoted("id,text\n1,\"a \\\"b\\\"\"\n2,\"c \"\"d\"\"\"\n"),
              ElementsAre("1|a \"b\"", error));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"No\" she said\n2\t\"a\tb\"\n"),
              ElementsAre("1|\"No\" she said", error));
  EXPECT_THAT(rows_quoted("id\ttext\n1\t\"No\" I said\n2\t\"a\nb\"\n3\t\"Yes\" I said\n"),
              ElementsAre(testing::_, error, HasSubstr("line 4"), "3|\"Yes\" I said"));
}

TEST(CsvQuoting, RefusesRowsBetweenStrayQuotes) {
  for (const char* bytes : {
           "id,text\n1,\"a, b\"\n2,\"c\n3,d\n4,6 feet 2\"\n5,e\n",
           "id,text\n1,\"a \"\"b\"\"\"\n2,\"c, d\n3,e\"",
           "id,text\n1,a\n2,\"b\n3,\"\"\n4,c\"\n",
           "label,text\npos,a\npos,\"so it begins\nneg,plain\nneg,and ends\"\n",
           "text;n\na;1\n\"so it begins;7\nand ends\";0\n",
           "id\ttext\n1\t\"a\"\"\"\n2\t\"so it begins\n3\tand ends\"\n4\t\"b\"\"\"\n",
       }) {
    EXPECT_THAT([&] { rows_quoted(bytes); }, throws<InputError>("a.csv line 3", "--quoting"))
        << bytes;
  }
  const char* bytes = "id,text\n1,\"a\n2,b\"\n";
  EXPECT_THAT(rows_quoted(bytes, Quoting::kRfc4180), ElementsAre("1|a\n2,b"));
  EXPECT_THAT(rows_quoted(bytes, Quoting::kNone), ElementsAre("1|\"a", "2|b\""));

  EXPECT_THAT(rows_quoted("id,n,text\n1,\"Hi,a\n2,b,c\n3,d,6 feet 2\"\n"),
              ElementsAre(HasSubstr("later row"), "2|b|c", "3|d|6 feet 2\""));
}

TEST(CsvQuoting, TakesLinesOfProseForOneValue) {
  for (const char* text : {"Hi\nWell, no", "Count:\n1,000 came", "Hi\nwell,no", "a\n\nb"}) {
    for (const char* key : {"7", "ana"}) {
      EXPECT_THAT(rows_quoted(fmt::format("key,text\n{},\"{}\"\n", key, text)),
                  ElementsAre(fmt::format("{}|{}", key, text)));
    }
  }
}

TEST(CsvQuoting, IsAsGiven) {
  const char* bytes = "text\n\"a\\\\b\"\n";
  EXPECT_THAT(rows_quoted(bytes, Quoting::kRfc4180), ElementsAre("a\\\\b"));
  EXPECT_THAT(rows_quoted(bytes, Quoting::kBackslash), ElementsAre("a\\b"));
  EXPECT_THAT(rows_quoted(bytes, Quoting::kNone), ElementsAre("\"a\\\\b\""));

  MemoryInput input("a.txt", "a\n");
  input.options.quoting = Quoting::kNone;
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("--quoting", "CSV"));
}

/// The first row depends on the dialect, and only the last, megabytes later, tells it.
TEST(CsvQuoting, IsTheSameInEachShardWhenTheEvidenceIsFarIn) {
  struct Case {
    std::string header, first, last, first_read, last_read;
  };
  for (const Case& file : {
           Case{"id\ttext\n", "1\t\"a\"\n", "3\t\"b\n", "1|\"a\"", "3|\"b"},
           Case{"id\ttext\n", "1\t\"a\"\n", "3\t\"b\nc\"\n", "1|a", "3|b\nc"},
           Case{"id,text\n", "1,\"\\\\\"\n", "3,\"\\\"b\"\n", "1|\\", "3|\"b"},
       }) {
    std::string filler;
    while (filler.size() < 600'000)
      filler += "2" + file.header.substr(2, 1) + std::string(999, 'x') + "\n";
    MemoryInput input(
        "a.csv", fmt::format("{0}{1}{2}{1}{2}{3}", file.header, filler, file.first, file.last));
    input.request().column = "text";
    input.options.partitions = 4;
    input.options.limit = 1'000'000;  // So that opening the input scans nothing.
    std::vector<std::string> rows;
    for (size_t shard = 0; shard < 4; ++shard) {
      const std::unique_ptr<InputTable> table = input.open();
      const std::unique_ptr<RowSource> source = table->read(shard, 0);
      while (const auto batch = source->next(1000, 1 << 20)) describe_rows(*batch, rows);
    }
    std::erase_if(rows, [](const std::string& row) { return row.starts_with("2|x"); });
    EXPECT_THAT(rows, ElementsAre(file.first_read, file.first_read, file.last_read));
  }
}

TEST(CsvQuoting, AnyTextGivesTheSameRowsHoweverItIsDivided) {
  constexpr std::array kPieces = {"\"", "\"", "\\", ",", "\t", "\n", "\n", "\r", "1", "a", " "};
  for (int seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    std::string bytes = std::array{"id,text\n", "id\ttext\n", "text\n", "text\r"}[seed % 4];
    for (int left = 40; left > 0; --left) bytes += kPieces[random() % kPieces.size()];
    MemoryInput input("a.csv", bytes);
    input.options.no_header = seed % 3 == 0;
    input.request().columns.emplace();
    std::vector<std::string> whole;
    try {
      whole = input.rows();
    } catch (const InputError&) {
      continue;
    }
    input.options.partitions = 7;
    ASSERT_EQ(input.rows(), whole) << "seed " << seed;
  }
}

TEST(CsvQuoting, NamesARuleOnlyWhereTheFirstReleaseReadOtherRows) {
  const auto rules = [](const char* bytes) {
    return MemoryInput("a.csv", bytes).open()->changed_rules();
  };
  for (const char* bytes :
       {"id,text\r\n1,\"a\r\"\"b\"\"\\\\\"\r\n\r\n2,\"c\n", "id,text\n1,\"a \\\"b\\\" c\"\n",
        "id\ttext\n1\t\"No\" she said\n", "text\na\n\n"}) {
    EXPECT_THAT(rules(bytes), IsEmpty()) << bytes;
  }
  for (const char* bytes : {"id\ttext\n1\t\"a\n2\tb\"\n", "id,text\n1,\"\\\\\"\n2,\"\\\"a\"\n"}) {
    EXPECT_THAT(rules(bytes), ElementsAre("a CSV file has one quoting")) << bytes;
  }
  EXPECT_THAT(rules("id,text\n1,a\rb\n"), ElementsAre("a CSV file has one line end"));
  EXPECT_THAT(rules("text\n\na\n"),
              ElementsAre("a blank line in a CSV file of one column is a row"));
}

}  // namespace
}  // namespace stoker::test
