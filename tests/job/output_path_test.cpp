#include "stoker/job/output/output_path.h"

#include <gmock/gmock.h>

#include "job/counting_job.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

TEST(OutputPath, TheExtensionChoosesTheFormat) {
  EXPECT_EQ(single_file_format("a.b/c.PARQUET"), OutputFormat::kParquet);
  EXPECT_EQ(single_file_format("s3://bucket/c.arrow"), OutputFormat::kArrow);
  EXPECT_EQ(single_file_format("c.v2.csv"), OutputFormat::kCsv);
  EXPECT_EQ(single_file_format("-"), OutputFormat::kJsonLines);
  for (const char* folder :
       {"out", "a.b/out", "out.v2/", "out.parquet/", ".", "..", "s3://my.bucket"}) {
    EXPECT_EQ(single_file_format(folder), std::nullopt) << folder;
  }
  for (const char* other : {"out.json", "out.csv.gz", "out.v2"}) {
    EXPECT_THAT([&] { single_file_format(other); }, throws<UsageError>(other, ".jsonl", "slash"));
  }
}

TEST(OutputPath, FlagsThatDoNotFitItAreRefused) {
  JobOptions options;
  options.output = "out.parquet";
  options.spreadsheet_safe = true;
  EXPECT_THAT([&] { check_output_options(options); }, throws<UsageError>("--spreadsheet-safe"));
  options.output = "out.csv";
  options.shard = Shard{0, 2};
  EXPECT_THAT([&] { check_output_options(options); }, throws<UsageError>("--shard", "folder"));
}

TEST(OutputPath, MustNotOverlapTheInput) {
  const TemporaryFolder folder;
  folder.write("data/a.csv", "");
  std::filesystem::create_directory_symlink("data", folder.path() / "link");
  const auto check = [&](const char* input, const char* output) {
    return [=, &folder] { refuse_overlap(folder.path() / input, folder.path() / output); };
  };
  for (const auto& [input, output] : {std::pair{"data/a.csv", "data/./a.csv"},
                                      {"data/a.csv", "link/a.csv"},
                                      {"data/a.csv", "data/"},
                                      {"data", "link/"},
                                      {"data/", "data/out/"},
                                      {"data", "data/new.parquet"},
                                      {"data/*.csv", "data/b.csv"},
                                      {"data/*", "data/out"},
                                      {"data/**/*.parquet", "data/x/out"},
                                      {"data/**/*.csv", "data/b.csv"}}) {
    EXPECT_THAT(check(input, output), throws<UsageError>("overlaps")) << input << " " << output;
  }
  for (const auto& [input, output] : {std::pair{"data", "data2"},
                                      {"data/a.csv", "data/b.csv"},
                                      {"data/a.csv", "data/out"},
                                      {"data/*.csv", "data/b.parquet"},
                                      {"data/*.parquet", "data/out"}}) {
    EXPECT_NO_THROW(check(input, output)()) << input << " " << output;
  }
  EXPECT_THROW(refuse_overlap("s3://bucket/in", "s3://bucket/in/out/"), UsageError);
  EXPECT_NO_THROW(refuse_overlap("s3://bucket/in", "s3://bucket/input/"));
}

TEST(OutputPath, AnInputFileLinkedIntoTheOutputOverlapsIt) {
  const TemporaryFolder folder;
  CountingJob job(folder, {5});
  job.options.output = folder.write("real.csv", "rows");
  job.options.overwrite = true;
  job.input.input_files[0].path = folder.path() / "in/link.csv";
  std::filesystem::create_symlink(job.options.output, job.input.input_files[0].path);
  EXPECT_THAT([&] { job.run(); }, throws<UsageError>("overlaps", "link.csv"));
}

TEST(Overwrite, RemovesOnlyWhatStokerWrote) {
  const TemporaryFolder folder;
  CountingJob(folder, {45}).run();
  const std::vector<std::string> others{".notes.0123456789abcdef.stoker-tmp", "logs", "notes.txt"};
  for (const char* name : {others[0].c_str(), "logs/0.txt", "notes.txt"}) {
    folder.write(std::string("out/") + name, "mine");
  }
  CountingJob job(folder, {5});
  job.options.overwrite = true;
  EXPECT_TRUE(job.run());
  EXPECT_EQ(job.stored(), ids_below(5));
  EXPECT_THAT(job.names(), testing::IsSupersetOf(others));
}

TEST(Overwrite, DoesNotMixResultsWithAnotherTable) {
  for (const char* name : {"part-0.parquet", "day=1/a.parquet", "_delta_log/0.json"}) {
    const TemporaryFolder folder;
    CountingJob job(folder, {5});
    job.options.overwrite = true;
    folder.write(std::string("out/") + name, "theirs");
    folder.write("out/_SUCCESS", "");
    EXPECT_THAT([&] { job.run(); }, throws<OutputError>("not a part that stoker wrote"));
    EXPECT_EQ(job.names().size(), 2);
  }
}

TEST(Overwrite, NeverTurnsAFileIntoAFolderOrBack) {
  const TemporaryFolder folder;
  CountingJob job(folder, {5});
  job.options.overwrite = true;
  folder.write("out", "mine");
  EXPECT_THAT([&] { job.run(); }, throws<OutputError>("is a file"));
  job.options.output += '/';
  EXPECT_THAT([&] { job.run(); }, throws<OutputError>("cannot make the folder"));
  job.options.output = folder.write("table.parquet/a", "mine").parent_path();
  EXPECT_THAT([&] { job.run(); }, throws<OutputError>("is a folder"));
}

TEST(SingleFile, RemovesWhatKilledRunsLeftOfIt) {
  const TemporaryFolder folder;
  CountingJob job(folder, {5});
  job.options.output = folder.path() / "rows.csv";
  const auto own = folder.write(".rows.csv.0123456789abcdef.stoker-tmp", "id");
  const auto other = folder.write(".more.csv.0123456789abcdef.stoker-tmp", "id");
  job.run();
  EXPECT_FALSE(std::filesystem::exists(own));
  EXPECT_TRUE(std::filesystem::exists(other));
}

}  // namespace
}  // namespace stoker::test
