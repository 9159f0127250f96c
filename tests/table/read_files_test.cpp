#include <filesystem>
#include <span>

#include <arrow/type.h>
#include <gmock/gmock.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(FindFiles, WalksFoldersInOrderAndPassesOverHiddenFiles) {
  MemoryInput input;
  for (const char* name :
       {"b.txt", "a/2.TXT", "a/1.txt", "_SUCCESS", ".b.txt.crc", "_temporary/0.txt", "README.md"}) {
    input.add(name, name);
  }
  EXPECT_THAT(input.rows(), ElementsAre("a/1.txt", "a/2.TXT", "b.txt"));
  EXPECT_THAT(input.notices, ElementsAre(HasSubstr("README.md")));
  EXPECT_EQ(input.open()->files()[1].relative_path, "a/2.TXT");
}

TEST(FindFiles, MatchesPatternsAndKeepsTheOrderGiven) {
  MemoryInput input;
  for (const char* name : {"1.txt", ".2.txt", "a/3.txt", "a/b/4.txt", "c/5.txt", "[6].txt"}) {
    input.add(name, name);
  }
  const auto rows = [&](std::vector<std::string> inputs) {
    input.options.input = std::move(inputs);
    return input.rows();
  };
  EXPECT_THAT(rows({"/in/*.txt"}), ElementsAre("1.txt", "[6].txt"));
  EXPECT_THAT(rows({"/in/[6].txt"}), ElementsAre("[6].txt"));
  EXPECT_THAT(rows({"/in/?/"}), ElementsAre("a/3.txt", "a/b/4.txt", "c/5.txt"));
  EXPECT_THAT(rows({"/in/**/[1-4].txt"}), ElementsAre("1.txt", "a/3.txt", "a/b/4.txt"));
  EXPECT_THAT(rows({"/in/c", "/in/a/3.txt", "/in/a"}),
              ElementsAre("c/5.txt", "a/3.txt", "a/b/4.txt"));
  EXPECT_EQ(input.open()->files()[0].relative_path, "c/5.txt");
  EXPECT_THAT([&] { rows({"/in/*.csv"}); }, throws<InputError>("no file matches /in/*.csv"));
  EXPECT_THAT([&] { rows({"/in/7.txt"}); }, throws<InputError>("/in/7.txt does not exist"));
}

TEST(FindFiles, AsksWhichFormatIsMeant) {
  MemoryInput input("a.csv", "text\na\n");
  input.add("notes.txt", "b");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv", "notes.txt", "--input-format"));
  input.options.input_format = InputFormat::kCsv;
  EXPECT_THAT(input.rows(), ElementsAre("a"));

  MemoryInput unnamed("000000_0", "text\na\n");
  EXPECT_THAT([&] { unnamed.open(); }, throws<UsageError>("000000_0", "--input-format"));
  unnamed.options.input_format = InputFormat::kCsv;
  EXPECT_THAT(unnamed.rows(), ElementsAre("a"));
}

TEST(FindFiles, NeitherLosesNorSilentlyDoublesAPackedFile) {
  MemoryInput input("a.csv", "text\na\n");
  input.add("a.csv.gz", "text\na\n");
  EXPECT_THAT(input.rows(), ElementsAre("a"));
  EXPECT_THAT(input.notices, ElementsAre(HasSubstr("/in/a.csv.gz")));
  input.add("b.csv.BZ2", "BZh9");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("b.csv.BZ2", "unpack"));
  input.add("a.csv.xz", "7zXZ");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("a.csv.xz", "copy of /in/a.csv"));
}

TEST(FindFiles, MakesColumnsOfKeyFolders) {
  MemoryInput input("day=01/to=a%2Fb+c/0.txt", "x");
  input.add("day=02/to=__HIVE_DEFAULT_PARTITION__/0.txt", "y");
  EXPECT_THAT(input.rows(), ElementsAre("x|01|a/b+c", "y|02|null"));
  input.options.input = {"/in/day=01"};
  EXPECT_THAT(input.rows(), ElementsAre("x|a/b+c"));
}

TEST(FindFiles, RefusesLinksThatLoopOrLeadNowhere) {
  const TemporaryFolder folder;
  folder.write("a.txt", "a");
  ReadOptions options;
  options.input = {folder.path()};
  const Cancellation cancellation;
  const auto open = [&] { open_input_table(options, make_storage(), [](auto) {}, cancellation); };

  std::filesystem::create_symlink("gone", folder.path() / "b.txt");
  EXPECT_THAT(open, throws<InputError>("b.txt", "leads nowhere"));
  std::filesystem::create_symlink(".", folder.path() / "loop");
  EXPECT_THAT(open, throws<InputError>("link lead back"));
}

TEST(FindFiles, NeverReadsADeltaTableAsLooseFiles) {
  MemoryInput input("t/_delta_log/0.json", "{}");
  input.add("t/k=1/a.parquet", "PAR1");
  for (const char* path : {"/in", "/in/t/k=1", "/in/t/*/*.parquet", "/in/t/k=1/a.parquet"}) {
    input.options.input = {path};
    EXPECT_THAT([&] { input.open(); },
                throws<InputError>("/in/t is a Delta table", "only --input"));
  }
  input.options.input = {"/in/t"};
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("Delta table", "deltalake"));
}

TEST(FindFiles, ReadsAHundredThousandFiles) {
  MemoryInput input;
  std::vector<std::string> expected;
  for (int index = 100'000; index < 200'000; ++index) {
    input.add(expected.emplace_back(std::to_string(index)) + ".txt", std::to_string(index));
  }
  input.options.max_partition_bytes = 60'000;
  const std::unique_ptr<InputTable> table = input.open();
  EXPECT_THAT(table->partition_bytes(), testing::ContainerEq(std::vector<int64_t>(10, 60'000)));
  std::vector<std::string> last;
  const std::unique_ptr<RowSource> source = table->read(9, 0);
  while (const auto rows = source->next(100, 1000)) describe_rows(*rows, last);
  EXPECT_TRUE(std::ranges::equal(last, std::span(expected).last(10'000)));
}

TEST(ChooseColumns, TakesTheOnlyTextAndSaysSo) {
  MemoryInput input("a.csv", ",post_id,Body\n0,1,a\n");
  EXPECT_THAT(input.open()->columns(0), ElementsAre("Body"));
  EXPECT_THAT(input.notices, ElementsAre(HasSubstr("\"Body\"")));

  input.add("a.csv", "id,title,text\n1,a,b\n");
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("--column", R"("title", "text")"));
  input.request().column = "body";
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("\"body\"", R"("id", "title", "text")"));
}

TEST(ChooseColumns, CarriesWhatIsKeptInTheOrderGiven) {
  MemoryInput input("a.csv", "id,n,n,k,text\n1,2,3,4,a\n");
  input.request().column = "text";
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("two columns named \"n\"", "--keep"));
  input.options.keep = {{"k", "id"}};
  EXPECT_THAT(input.rows(), ElementsAre("4|1"));
  input.options.keep = std::vector<std::string>();
  EXPECT_THAT(input.rows(), ElementsAre(""));
  input.options.keep = {{"date"}};
  EXPECT_THAT([&] { input.open(); }, throws<UsageError>("--keep", "\"date\"", "\"id\""));
}

TEST(ChooseColumns, MatchesTheHeadersOfSeveralFilesByName) {
  MemoryInput input("1.csv", "id,text\n1,a\n");
  input.add("2.csv", "");
  input.add("3.csv", "Text;lang;ID\nb;en;2\n");
  input.request().column = "text";
  EXPECT_THAT(input.rows(), ElementsAre("1|a|null", "2|b|en"));
  input.add("4.csv", "3,c\n");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("4.csv has no column \"text\""));
}

TEST(ChooseColumns, GivesAnEmptyInputOnePartitionOfNoRows) {
  for (const char* name : {"a.csv", "a.jsonl", "a.txt", "a.parquet"}) {
    MemoryInput input(name, "");
    EXPECT_THAT(input.open()->partition_bytes(), ElementsAre(0));
    EXPECT_THAT(input.rows(), testing::IsEmpty());
  }
}

TEST(ReadFiles, SaysWhatAFileIsIfItIsNotWhatItsNameSays) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 9\n";
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::string>>{
           {"PK\x03\x04\x14", "workbook"},
           {"PAR1\x15\x04", "--input-format parquet"},
           {"BZh91AY&SY\x01", "bzip2"},
           {std::string("\xff\xfe\0\0", 4), "--encoding utf-32"},
           {"posts/all.csv" + std::string(244, '\0') + "ustar", "tar archive"},
           {pointer, "git lfs pull"}}) {
    for (const char* name : {"a.csv", "a.jsonl", "a.txt"}) {
      MemoryInput input(name, bytes);
      EXPECT_THAT([&] { input.open(); }, throws<InputError>(name, words));
    }
  }
  EXPECT_THAT([&] { MemoryInput("a.parquet", pointer).open(); }, throws<InputError>("git lfs"));
}

TEST(ReadFiles, NamesAFileThatChangesUnderIt) {
  MemoryInput input("a.txt", "a\nb\n");
  const std::unique_ptr<InputTable> table = input.open();
  input.add("a.txt", "a\n");
  EXPECT_THAT([&] { table->read(0, 0)->next(1, 1); }, throws<InputError>("a.txt", "changed"));
}

}  // namespace
}  // namespace stoker::test
