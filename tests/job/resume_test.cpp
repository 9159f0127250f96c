#include <fstream>
#include <random>

#include <gmock/gmock.h>

#include "job/counting_job.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::StartsWith;

TEST(Parts, AreRangesOfOnePartitionNamedInRowOrder) {
  const TemporaryFolder folder;
  CountingJob job(folder, {21, 0, 10});
  EXPECT_TRUE(job.run());
  EXPECT_THAT(
      job.names(),
      ElementsAre("_SUCCESS", MatchesRegex("part-00000-000000000000-[0-9a-f]{16}.parquet"),
                  StartsWith("part-00000-000000000010-"), StartsWith("part-00000-000000000020-"),
                  StartsWith("part-00001-000000000000-"), StartsWith("part-00002-000000000000-")));
  EXPECT_EQ(job.stored(), ids_below(31));
  EXPECT_EQ(std::filesystem::file_size(job.path_of("_SUCCESS")), 0);
}

TEST(Resume, AFinishedJobChangesNothing) {
  const TemporaryFolder folder;
  CountingJob job(folder, {20, 0, 5});
  job.run();
  job.storage->watch = [](std::string_view operation, const std::string&) {
    return operation == "find" || operation == "list" || operation == "open" || operation == "read";
  };
  const auto destination = job.open();
  EXPECT_EQ(destination->count(), 0);
  EXPECT_EQ(destination->resumed_rows(), 25);
  EXPECT_EQ(destination->pending_bytes(), 0);
  EXPECT_TRUE(destination->complete());
}

TEST(Resume, RowsScoredButNotWrittenAreDoneAgainAndNoOthers) {
  const TemporaryFolder folder;
  CountingJob job(folder, std::vector<int64_t>(10, 100));
  job.options.part_rows = 50;
  job.storage->watch = [](std::string_view operation, const std::string& path) {
    return operation != "publish" || path.find("part-00004-000000000050") == std::string::npos;
  };
  EXPECT_THROW(job.run(), OutputError);
  EXPECT_EQ(job.computed.size(), 500);
  EXPECT_EQ(job.stored(), ids_below(450));

  job.storage = std::make_shared<WatchedStorage>();
  const auto destination = job.open();
  EXPECT_EQ(destination->resumed_rows(), 450);
  EXPECT_EQ(destination->pending_bytes(), 550 * CountingInput::kRowBytes);
  EXPECT_TRUE(job.finish(*destination));
  EXPECT_EQ(job.computed.size(), 550);
  EXPECT_EQ(job.stored(), ids_below(1000));
}

/// Runs the job with its storage operation number `failing` failed, and all later ones too if
/// `for_good`. Returns whether the run got that far.
bool run_with_failure(CountingJob& job, int failing, bool for_good) {
  int operations = 0;
  job.storage->watch = [&](std::string_view name, const std::string&) {
    // Nobody else can see a write, so the moments between writes are all alike to a run that dies.
    if (for_good && name == "write") return operations <= failing;
    const int operation = operations++;
    return for_good ? operation < failing : operation != failing;
  };
  try {
    EXPECT_TRUE(job.run());
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), HasSubstr(WatchedStorage::kReason));
  }
  job.storage = std::make_shared<WatchedStorage>();
  return operations > failing;
}

enum class FolderHolds { kNothing, kHalfTheJob, kAnotherJob };

class EveryFailure : public testing::TestWithParam<std::tuple<FolderHolds, bool>> {};

TEST_P(EveryFailure, LeavesAFolderThatTheSameCommandCompletes) {
  const auto [holds, for_good] = GetParam();
  int failing = 0;
  for (bool failed = true; failed; ++failing) {
    SCOPED_TRACE(failing);
    const TemporaryFolder folder;
    CountingJob job(folder, {13, 0});
    if (holds == FolderHolds::kHalfTheJob) {
      job.copy(*job.open(), 0);
      folder.write("out/." + job.names()[0] + ".0123456789abcdef.stoker-tmp", "PAR1");
    } else if (holds == FolderHolds::kAnotherJob) {
      CountingJob(folder, {13}).run();
      job.options.overwrite = true;
    }

    failed = run_with_failure(job, failing, for_good);
    const Ids kept = job.stored();
    if (job.marked_complete()) {
      ASSERT_EQ(kept, ids_below(13));
    }

    ASSERT_TRUE(job.run());
    ASSERT_EQ(job.stored(), ids_below(13));
    ASSERT_EQ(job.names().size(), 4);
    if (!job.options.overwrite) {
      ASSERT_EQ(kept.size() + job.computed.size(), 13);
    }
  }
  EXPECT_GT(failing, 15);
}

INSTANTIATE_TEST_SUITE_P(Resume, EveryFailure,
                         testing::Combine(testing::Values(FolderHolds::kNothing,
                                                          FolderHolds::kHalfTheJob,
                                                          FolderHolds::kAnotherJob),
                                          testing::Bool()));

TEST(SingleFile, EveryFailureLeavesTheOldFileOrTheWholeNewOne) {
  const auto content_of = [](const std::string& path) {
    return (std::stringstream() << std::ifstream(path).rdbuf()).str();
  };
  for (const std::string name : {"rows.parquet", "rows.arrow", "rows.csv", "rows.jsonl"}) {
    const TemporaryFolder folder;
    CountingJob job(folder, {3, 0, 2});
    job.options.output = folder.path() / "out" / name;
    job.options.overwrite = true;
    job.run();
    const std::string whole = content_of(job.options.output);
    int failing = 0;
    for (bool failed = true; failed; ++failing) {
      folder.write("out/" + name, "old");
      failed = run_with_failure(job, failing, /*for_good=*/false);
      ASSERT_THAT(content_of(job.options.output), testing::AnyOf("old", whole)) << name << failing;
      ASSERT_EQ(job.storage->list(folder.path() / "out").size(), 1);
    }
    EXPECT_EQ(content_of(job.options.output), whole);
    EXPECT_GT(failing, 10);
  }
}

TEST(Resume, WritesExactlyThePartsThatAreMissing) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    std::vector<int64_t> partitions(1 + random() % 3);
    for (int64_t& rows : partitions) rows = random() % 2 == 0 ? random() % 40 : random() % 4 * 10;
    const Ids all = ids_below(std::reduce(partitions.begin(), partitions.end()));
    const TemporaryFolder folder;
    CountingJob job(folder, partitions);
    job.batch_rows = 1 + random() % 25;
    job.run();
    const std::vector<std::string> names = job.names();
    for (const std::string& name : names) {
      if (random() % 2 == 0) std::filesystem::remove(job.path_of(name));
    }
    Ids lost;
    std::ranges::set_difference(all, job.stored(), std::back_inserter(lost));

    job.batch_rows = 1 + random() % 25;
    ASSERT_TRUE(job.run());
    ASSERT_EQ(job.computed, lost);
    ASSERT_EQ(job.stored(), all);
    ASSERT_EQ(job.names(), names);
    ASSERT_THAT(job.messages, IsEmpty());
  }
}

TEST(Resume, WritesADamagedPartAgainAndSaysSo) {
  const TemporaryFolder folder;
  CountingJob job(folder, {40});
  job.run();
  const std::vector<std::string> names = job.names();
  std::filesystem::resize_file(job.path_of(names[1]), 100);
  std::filesystem::copy_file(job.path_of(names[2]), job.path_of(names[4]),
                             std::filesystem::copy_options::overwrite_existing);

  const auto destination = job.open();
  EXPECT_FALSE(job.marked_complete());
  EXPECT_TRUE(job.finish(*destination));
  EXPECT_THAT(job.messages, ElementsAre(HasSubstr(names[1]), HasSubstr(names[4])));
  EXPECT_EQ(job.computed.size(), 20);
  EXPECT_EQ(job.stored(), ids_below(40));
}

TEST(Resume, LeavesThePartsOfALaterReleaseAlone) {
  const TemporaryFolder folder;
  CountingJob job(folder, {15});
  job.run();
  std::fstream part(job.path_of(job.names()[1]));
  const std::string bytes(std::istreambuf_iterator<char>(part), {});
  constexpr std::string_view kKey = "\"version\":";
  part.seekp(static_cast<std::streamoff>(bytes.rfind(kKey) + kKey.size())).put('3').flush();

  EXPECT_THAT([&] { job.run(); }, throws<OutputError>("version 3", "later release"));
  EXPECT_TRUE(job.marked_complete());
  job.options.overwrite = true;
  EXPECT_TRUE(job.run());
}

TEST(Resume, AJobThatReadsAnUnfinishedOneIsRefused) {
  const TemporaryFolder earlier;
  const TemporaryFolder later;
  CountingJob first(earlier, {5});
  first.run();
  CountingJob second(later, {5});
  second.input.input_files[0].path = first.path_of(first.names()[1]);
  second.open();
  EXPECT_THAT(second.messages, testing::IsEmpty());
  std::filesystem::remove(first.path_of("_SUCCESS"));
  EXPECT_THAT([&] { second.open(); }, throws<InputError>("unfinished", "_SUCCESS"));
  second.options.input = {second.input.input_files[0].path};
  second.open();
}

TEST(Resume, APartRemovedDuringTheRunIsAnError) {
  const TemporaryFolder folder;
  CountingJob job(folder, {20, 5});
  const auto destination = job.open();
  job.copy(*destination, 0);
  std::filesystem::remove(job.path_of(job.names()[1]));
  EXPECT_THAT([&] { job.finish(*destination, 1); }, throws<OutputError>("were removed"));
  EXPECT_FALSE(job.marked_complete());
}

TEST(Resume, StandardInputCannotBeResumedOrSharded) {
  const TemporaryFolder folder;
  CountingJob job(folder, {15});
  job.input.input_files.clear();
  EXPECT_TRUE(job.run());
  EXPECT_THAT([&] { job.run(); },
              throws<OutputError>("standard input cannot be resumed", "--overwrite"));
  job.options.overwrite = true;
  EXPECT_TRUE(job.run());
  EXPECT_EQ(job.stored(), ids_below(15));
  job.options.shard = Shard{0, 2};
  EXPECT_THAT([&] { job.run(); }, throws<UsageError>("standard input cannot be sharded"));
}

}  // namespace
}  // namespace stoker::test
