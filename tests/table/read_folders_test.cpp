#include <filesystem>

#include <arrow/type.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/error_matchers.h"
#include "support/memory_input.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Each file holds its own name, so the rows show which were read.
struct NamedFiles : MemoryInput {
  NamedFiles(std::initializer_list<const char*> names) {
    for (const char* name : names) add(name, std::string(file_name_of(name)));
  }

  std::vector<std::string> rows_of(std::vector<std::string> inputs) {
    options.input = std::move(inputs);
    return rows();
  }

  int64_t passed_over() {
    int64_t count = 0;
    for (const PassedOver& reason : open()->passed_over()) count += reason.files;
    return count;
  }
};

std::string sink_entry(std::string_view path, std::string_view action = "add") {
  return fmt::format("\n{{\"path\":\"{}\",\"size\":1,\"action\":\"{}\"}}", path, action);
}

TEST(StreamingLog, CountsFromTheLastCompactedBatch) {
  NamedFiles input{"s/a.txt", "s/b.txt", "s/c.txt", "s/d.txt", "s/e.txt", "z.txt"};
  input.add("s/_spark_metadata/8", "v1" + sink_entry("file:///old/e.txt"));
  input.add("s/_spark_metadata/9.compact",
            "v1" + sink_entry("file:///old/a.txt") + sink_entry("file:///old/b.txt"));
  input.add("s/_spark_metadata/10",
            "v1" + sink_entry("file:///old/b.txt", "delete") + sink_entry("s3a://new/s/c.txt"));
  input.add("s/_spark_metadata/.11.tmp", "v1" + sink_entry("file:///old/d.txt"));
  EXPECT_THAT(input.rows(), ElementsAre("a.txt", "c.txt", "z.txt"));
  EXPECT_EQ(input.passed_over(), 4);
  EXPECT_THAT(input.open()->changed_rules(), ElementsAre(HasSubstr("log or manifest")));
  EXPECT_THAT(input.rows_of({"/in/s/[ab].txt"}), ElementsAre("a.txt"));
  EXPECT_THAT(input.rows_of({"/in/s/_spark_metadata", "/in/s/a.txt", "/in/s/b.txt"}),
              ElementsAre("a.txt"));
  EXPECT_THAT(input.rows_of({"/in/s/b.txt"}), ElementsAre("b.txt"));
  EXPECT_THAT([&] { input.rows_of({"/in/s/d*"}); }, throws<InputError>("streaming log", "d.txt"));

  input.add("s/_spark_metadata/12", "v1");
  EXPECT_THAT([&] { input.rows_of({"/in"}); }, throws<InputError>("lacks batch 11"));
  input.add("s/_spark_metadata/11", "v1\n{\"path\":");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("_spark_metadata/11", "Spark"));
}

TEST(StreamingLog, FindsThePartitionsOfAMovedSinkAndMissesNoFile) {
  NamedFiles input{"k=a b/1.txt", "k=c%2F/1.txt", "k=d/1.txt"};
  const std::string log =
      "v1" + sink_entry("file:/run=1/k=a%20b/1.txt") + sink_entry("file:/run=1/k=c%252F/1.txt");
  input.add("_spark_metadata/0", log);
  EXPECT_THAT(input.rows(), ElementsAre("1.txt|a b", "1.txt|c/"));

  input.add("_spark_metadata/1", "v1" + sink_entry("file:/run=1/k=e/2.txt"));
  for (const char* path : {"/in", "/in/**/*.txt", "/in/k=*"}) {
    EXPECT_THAT([&] { input.rows_of({path}); }, throws<InputError>("/in/k=e/2.txt is missing"));
  }
  EXPECT_THAT(input.rows_of({"/in/k=a b"}), ElementsAre("1.txt"));
  EXPECT_THAT(input.rows_of({"/in/k=[a-d]*"}), ElementsAre("1.txt|a b", "1.txt|c/"));
  EXPECT_THAT(input.rows_of({"/in/k=a b/*"}), ElementsAre("1.txt|a b"));
}

TEST(CommitMarkers, KeepWhatWasCommittedAndNotRemoved) {
  NamedFiles input{"p-tid-1-old.txt",    "p-tid-11-a.txt", "p-tid-11-retry.txt", "p-tid-22-a.txt",
                   "p-tid-5-vacuum.txt", "_started_11",    "_started_22"};
  input.add("_committed_1", R"({"added":["p-tid-1-old.txt","p-tid-1-gone.txt"],"removed":[]})");
  input.add("_committed_11",
            R"({"added":["p-tid-11-a.txt"],"removed":["p-tid-1-old.txt","p-tid-1-gone.txt"]})");
  input.add("_committed_vacuum7", R"({"added":[],"removed":["_committed_5"]})");
  EXPECT_THAT(input.rows(), ElementsAre("p-tid-11-a.txt", "p-tid-5-vacuum.txt"));
  EXPECT_EQ(input.passed_over(), 8);

  input.storage->files.erase("/in/p-tid-11-a.txt");
  EXPECT_THAT([&] { input.open(); }, throws<InputError>("p-tid-11-a.txt is missing"));
  input.add("renamed.txt", "renamed");
  EXPECT_THAT(input.rows(), ElementsAre("p-tid-5-vacuum.txt", "renamed"));
  for (const char* damaged : {"", "{\"added\":["}) {
    input.add("_committed_22", damaged);
    EXPECT_THAT([&] { input.open(); }, throws<InputError>("_committed_22", "Databricks"));
  }
}

TEST(RedshiftManifest, LeavesOutTheFilesOfAnEarlierUnload) {
  NamedFiles input{"a_0.txt", "a_1.txt", "b_0.txt"};
  input.add("a_manifest", R"({"entries":[{"url":"s3://bucket/unload/a_0.txt"}]})");
  EXPECT_THAT(input.rows(), ElementsAre("a_0.txt", "b_0.txt"));
  input.add("a_manifest", "some other list");
  EXPECT_THAT(input.rows(), ElementsAre("a_0.txt", "a_1.txt", "b_0.txt"));
}

TEST(TableFormats, AreRefusedByNameFromAboveAndWithin) {
  for (const auto& [sign, file, kind] : std::vector<std::array<std::string, 3>>{
           {".hoodie/hoodie.properties", "2024/01/02/a.parquet", "Hudi"},
           {"metadata/v2.metadata.json", "data/k=1/a.parquet", "Iceberg"},
           {"snapshot/snapshot-1", "k=1/bucket-0/a.parquet", "Paimon"},
           {"_versions/1.manifest", "data/a.lance", "Lance"},
           {"_delta_log/0.json", "Xy/a.parquet", "Delta"}}) {
    MemoryInput input("t/" + sign, "{}");
    input.add("t/" + file, "PAR1");
    input.add("notes/a.txt", "a");
    const std::string folder = folder_of("/in/t/" + file);
    for (const std::string& path : {std::string("/in"), folder, folder + "/*"}) {
      input.options.input = {path};
      EXPECT_THAT([&] { input.open(); }, throws<InputError>("/in/t is a", kind));
    }
    input.options.input = {"/in/**/*.txt"};
    EXPECT_THAT(input.rows(), ElementsAre("a"));
  }
  MemoryInput hive("delta_0000002_0000002_0000/000000_0", "a");
  EXPECT_THAT([&] { hive.open(); }, throws<InputError>("/in is a transactional Hive table"));
}

TEST(Markers, AreOnlyTheKnownNames) {
  NamedFiles input{"_2024/a.txt",  "_b.txt",    "c.txt",     "._c.txt",
                   ".git/d.txt",   "~$c.txt",   "_FAILED",   "__MACOSX/c.txt",
                   "_params.json", "_$folder$", "Thumbs.db", "_temporary/0/e.txt"};
  EXPECT_THAT(input.rows(), ElementsAre("a.txt", "_b.txt", "c.txt"));
  EXPECT_EQ(input.passed_over(), 9);
  EXPECT_THAT(input.open()->changed_rules(), ElementsAre(HasSubstr("begins with _")));
  EXPECT_THAT(input.rows_of({"/in/**/[c-e].txt"}), ElementsAre("c.txt"));
  EXPECT_EQ(input.passed_over(), 3);
  EXPECT_THAT(input.open()->changed_rules(), IsEmpty());
  EXPECT_THAT(input.rows_of({"/in/_temporary/*/*"}), ElementsAre("e.txt"));
}

TEST(KeyFolders, GiveTheSameColumnsHoweverAPatternIsSpelled) {
  NamedFiles input{"day=01/raw/to=a/0.txt"};
  for (const char* path : {"/in", "/in/*/*/*/*", "/in/day=0[1]/raw", "/in/day=01/raw/*/*.txt",
                           "/in/day=01/raw/to=a/*"}) {
    EXPECT_THAT(input.rows_of({path}), ElementsAre("0.txt|01|a")) << path;
    EXPECT_EQ(input.open()->files()[0].relative_path, "day=01/raw/to=a/0.txt");
  }
  EXPECT_THAT(input.open()->changed_rules(), ElementsAre(HasSubstr("key=value")));
  input.options.keep = {{"text"}};
  EXPECT_THAT(input.open()->changed_rules(), IsEmpty());
  EXPECT_EQ(input.open()->files()[0].relative_path, "0.txt");
}

TEST(KeyFolders, DoNotCountAboveOnePlainPath) {
  NamedFiles input{"day=01/raw/to=a/0.txt", "day=02/raw/to=a/1.txt"};
  EXPECT_THAT(input.rows_of({"/in/day=01"}), ElementsAre("0.txt|a"));
  EXPECT_THAT(input.rows_of({"/in/day=01/raw/to=a/0.txt"}), ElementsAre("0.txt"));
  EXPECT_THAT(input.open()->changed_rules(), IsEmpty());
  EXPECT_THAT(input.rows_of({"/in/day=01", "/in/day=02"}), ElementsAre("0.txt|01|a", "1.txt|02|a"));
}

TEST(Links, DoNotDoubleAFile) {
  const TemporaryFolder folder;
  const std::filesystem::path in = folder.path() / "in";
  std::filesystem::create_directories(in / "day=2");
  folder.write("in/day=2/a.txt", "a");
  folder.write("blob", "b");
  std::filesystem::create_directory_symlink("day=2", in / "current");
  std::filesystem::create_symlink("day=2/a.txt", in / "a.txt");
  std::filesystem::create_symlink("../blob", in / "x.txt");
  std::filesystem::create_symlink("../blob", in / "y.txt");
  ReadOptions options;
  options.input = {in};
  const Cancellation cancellation;
  const auto table = open_input_table(options, make_storage(), [](auto) {}, cancellation);
  std::vector<std::string> paths;
  for (const InputFile& file : table->files()) paths.push_back(file.relative_path);
  EXPECT_THAT(paths, ElementsAre("day=2/a.txt", "x.txt", "y.txt"));
  EXPECT_EQ(table->passed_over().at(0).files, 2);
}

TEST(InputFlags, AreRefusedForAFormatThatWouldNotHeedThem) {
  const auto expect_refusal = [](const char* flag, const auto& set) {
    MemoryInput input("a.txt", "a");
    set(input.options);
    EXPECT_THAT([&] { input.open(); }, throws<UsageError>(flag, "--input-format"));
  };
  expect_refusal("--quoting", [](ReadOptions& options) { options.quoting = Quoting::kNone; });
  expect_refusal("--no-header", [](ReadOptions& options) { options.no_header = true; });
  expect_refusal("--rows-at", [](ReadOptions& options) { options.rows_at = "data"; });
  expect_refusal("--sheet", [](ReadOptions& options) { options.sheet = "May"; });
  EXPECT_THAT([] { MemoryInput("a.xlsx", "PK").open(); }, throws<InputError>("without Python"));
}

}  // namespace
}  // namespace stoker::test
