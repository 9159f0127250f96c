#include <map>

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

std::vector<std::string> csv_rows(std::string bytes, const std::string& name = "a.csv") {
  MemoryInput input(name, std::move(bytes));
  input.request().column = "text";
  return input.rows();
}

TEST(ReadCsv, KeepsFieldsAsWritten) {
  EXPECT_THAT(csv_rows("id,text\n007, a \n1e3,NaN\n,\"\"\n9007199254740993,\"a,\"\"b\"\"\nc\""),
              ElementsAre("007| a ", "1e3|NaN", "null|", "9007199254740993|a,\"b\"\nc"));
}

TEST(ReadCsv, GivesTheSameRowsForEachWayOfSaving) {
  for (const char* bytes : {
           "id,text\n1,a b\n2,c\n",
           "\xef\xbb\xbf\"id\",text\r\n1,a b\r\n2,c\r\n",
           "id,text\r1,a b\r2,c\r",
           "id,text\r\r\n1,a b\r\r\n2,\"c\"\r\r\n",
           "id;text\n1;a b\n2;c",
           "id\ttext\n1\ta b\n2\tc\n",
           "id|text\n1|a b\n2|c\n",
           "sep=;\r\nid;text\r\n1;a b\r\n2;c\r\n",
           "\n\nid,text\n\n1,a b\n,\n  \n2,c\n\n",
           " ID , Text \n1,a b\n2,c\n",
           "id,text,,\n1,a b,,\n2,c,,\n",
           "\"id\",\"text\"\n\"1\",\"a b\" \n\"2\",\"c\"\n",
       }) {
    EXPECT_THAT(csv_rows(bytes), ElementsAre("1|a b", "2|c")) << bytes;
  }
}

TEST(ReadCsv, AllowsSpacesBeforeAQuoteIfTheHeaderHasThem) {
  EXPECT_THAT(csv_rows("\"id\", \"text\"\n1, \"a, b\"\n2, c\n"), ElementsAre("1|a, b", "2| c"));
  EXPECT_THAT(csv_rows("id,text\n1, \"a\"\n"), ElementsAre("1| \"a\""));
}

TEST(ReadCsv, TellsTheDelimiterFromACommaInAName) {
  EXPECT_THAT(csv_rows("price, net;text\n1;a\n2;b\n"), ElementsAre("1|a", "2|b"));
  EXPECT_THAT([] { csv_rows("a;text|b\n1;2|3\n"); }, throws<InputError>("a.csv", "--delimiter"));
}

TEST(ReadCsv, KeepsAQuotedCrLfAtEveryBlockEdge) {
  const std::string row = "9,\"top\r\nbottom\"\r\n";
  for (size_t padding = 1; padding <= row.size(); ++padding) {
    std::string bytes = "id,text\r\n0," + std::string(padding, 'x') + "\r\n";
    for (int index = 0; index < 4000; ++index) bytes += row;
    const std::vector<std::string> rows = csv_rows(bytes);
    EXPECT_EQ(rows.size(), 4001);
    EXPECT_EQ(std::ranges::count(rows, "9|top\r\nbottom"), 4000);
  }
}

TEST(ReadCsv, NamesTheLinesToSkipAboveTheHeader) {
  for (const char* title : {"Posts of May\n\n", "Posts;;\n;;\n", "Posts\nSaved on Monday\n"}) {
    MemoryInput input("a.csv", std::string(title) + "id;n;text\n1;2;a\n3;4;b\n");
    input.request().column = "text";
    EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv", "line 1", "--skip-rows 2"));
    input.options.skip_rows = 2;
    EXPECT_THAT(input.rows(), ElementsAre("1|2|a", "3|4|b"));
  }
}

TEST(ReadCsv, DoesNotAdviseSkippingTheHeader) {
  EXPECT_THAT([] { csv_rows("Posts\nid,text,note\n1,a,\n2,b,\n3,c,\n"); },
              throws<InputError>("--skip-rows 1"));

  MemoryInput input("a.csv", "text\nyes, you\nno, me\n");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("single column", "--delimiter tab"));
  input.options.delimiter = '\t';
  EXPECT_THAT(input.rows(), ElementsAre("yes, you", "no, me"));
}

TEST(ReadCsv, DoesNotScoreTheHeadersOfJoinedFiles) {
  EXPECT_THAT(csv_rows("id,text\r\n1,a\r\nid,text\n2,b\n\xef\xbb\xbfid,text\n"),
              ElementsAre("1|a", StartsWith("id|text ! a.csv line 3: the header again"), "2|b",
                          HasSubstr("line 5: the header again")));
  EXPECT_THAT(csv_rows("text\ntext\n"), ElementsAre("text"));
}

TEST(ReadCsv, RefusesJoinedFilesWhoseColumnsAreInAnotherOrder) {
  EXPECT_THAT(csv_rows("id,text\n1,a\n\"id\",\"text\"\n"),
              ElementsAre("1|a", HasSubstr("line 3: the header again")));
  EXPECT_THAT([] { csv_rows("id,text\n1,a\ntext,id\nb,2\n"); },
              throws<InputError>("a.csv", "another order"));
}

TEST(ReadCsv, HasOneLineEnd) {
  EXPECT_THAT(csv_rows("id,text\n1,a\rb\r\rc\rd\n2,e\n"), ElementsAre("1|a\rb\r\rc\rd", "2|e"));
  EXPECT_THAT(csv_rows("text\r\na\rb\r\nc\r\n"), ElementsAre("a\rb", "c"));
  EXPECT_THAT(csv_rows("id,text\r1,\"a\nb\nc\nd\ne\"\r2,f\r"),
              ElementsAre("1|a\nb\nc\nd\ne", "2|f"));
}

TEST(ReadCsv, KeepsThePlaceOfANullInOneColumn) {
  MemoryInput input("a.csv", "\ntext\n\na\n\r\n\n\"\"\nb\n\n\n");
  for (const int partitions : {1, 20}) {
    input.options.partitions = partitions;
    EXPECT_THAT(input.rows(), ElementsAre("null", "a", "null", "null", "", "b"));
  }
}

TEST(ReadCsv, MakesErrorRowsOfMalformedLines) {
  EXPECT_THAT(csv_rows("id,text\n1,\"a\nb\"\n2\n3,c,d\n4,caf\xe9\n5,e\n"),
              ElementsAre("1|a\nb", "2|null ! a.csv line 4: 1 field where the header has 2: 2",
                          "3|c ! a.csv line 5: 3 fields where the header has 2: 3,c,d",
                          AllOf(StartsWith("4|caf\\xE9 ! a.csv line 6: not valid UTF-8"),
                                HasSubstr("--encoding")),
                          "5|e"));
}

TEST(ReadCsv, LosesNoRowToAStrayQuote) {
  const auto stray = AllOf(StartsWith("1|\"a ! a.csv line 2"), HasSubstr("quote"));
  EXPECT_THAT(csv_rows("id,text\n1,\"a\n2,b\n3,c\n"), ElementsAre(stray, "2|b", "3|c"));
  EXPECT_THAT(csv_rows("id,text\n1,\"a\n2,b\n3,\"c\"\n"), ElementsAre(stray, "2|b", "3|c"));
  EXPECT_THAT(csv_rows("id,text\n1,5\" nail\n2,b\n"), ElementsAre("1|5\" nail", "2|b"));
}

TEST(ReadCsv, KeepsARowOfNullsInOurOwnOutput) {
  EXPECT_THAT(csv_rows("text,inference_error\n,\na,\n"), ElementsAre("null|null", "a|null"));
}

TEST(ReadCsv, DecodesOnlyWhenTold) {
  MemoryInput input("a.csv", std::string("\xff\xfet\0\n\0\xe9\0\n\0", 10));
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv", "--encoding utf-16"));
  input.options.encoding = "utf-16";
  EXPECT_THAT(input.rows(), ElementsAre("é"));
  input.options.encoding = "ascii";
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv", "not valid ascii at byte 0"));
  input.options.encoding = "runes";
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("--encoding runes"));
}

TEST(ReadCsv, DoesNotGarbleUtf8AsAnotherEncoding) {
  MemoryInput input("a.csv", "\xef\xbb\xbftext\né\n");
  input.options.encoding = "windows-1252";
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv", "leave out --encoding"));
  input.options.encoding = "utf-8-sig";
  EXPECT_THAT(input.rows(), ElementsAre("é"));
}

TEST(ReadCsv, RefusesWhatIsPastALimit) {
  std::string header = "text";
  for (size_t column = 0; column < kMaxColumns; ++column) header += ",c" + std::to_string(column);
  EXPECT_THAT([&] { csv_rows(header); }, throws<InputError>("a.csv", "10000 columns"));
  EXPECT_THAT([] { csv_rows("text\na\n\"" + std::string(kMaxRowBytes, 'x')); },
              throws<InputError>("a.csv", "byte 7", "64 MiB"));
}

TEST(ReadLines, RefusesATableUnlessTold) {
  for (const auto& [bytes, format] : std::map<std::string, std::string>{
           {"id\ttext\r\n1\ta", "tsv"},
           {"id\ttext\r1\ta\r", "tsv"},
           {"\ttext\n0\ta\n1\tb\n", "tsv"},
           {"Posts of May\nid\ttext\n1\t\"a\nb\nc\nd\"\n2\te\n", "tsv"},
           {"id,text\n1,\"a, b\"\n", "csv"},
           {"{\"a\":1}\n{\"a\":2}\n", "jsonl"},
       }) {
    MemoryInput input("a.txt", "plain\n");
    input.add("b.txt", bytes);
    EXPECT_THAT([&] { input.open(); }, throws<InputError>("b.txt", "--input-format " + format));
    input.options.input_format = InputFormat::kText;
    EXPECT_GT(input.rows().size(), 2);
  }
  for (const char* prose : {"\tOnce upon\n\ta time\n", "Well, no\nYes, text\n", "a\tb\nc\n"}) {
    EXPECT_EQ(csv_rows(prose, "a.txt").size(), 2);
  }

  MemoryInput input("a.txt", "id;text\n1;a\n");
  input.options.delimiter = ';';
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("--input-format csv"));
}

TEST(ReadLines, KeepsEveryLineAsItIs) {
  EXPECT_THAT(csv_rows("\xef\xbb\xbf\"a\", b\r\n\r\n \xff\nc", "a.txt"),
              ElementsAre("\"a\", b", "", StartsWith(" \\xFF ! a.txt line 3"), "c"));
  EXPECT_THAT(csv_rows("a\rb\r", "a.txt"), ElementsAre("a", "b"));
}

}  // namespace
}  // namespace stoker::test
