#include "stoker/table/storage/storage.h"

#include <array>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "stoker/base/cancellation.h"
#include "stoker/base/descriptor.h"
#include "stoker/table/storage/descriptor_stream.h"
#include "stoker/table/storage/local_pending_file.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

std::string stored_content(const std::string& path) {
  return (*make_storage()->open(path)->Read(1 << 24))->ToString();
}

class LocalFiles : public testing::TestWithParam<Staging> {
 protected:
  std::unique_ptr<PendingFile> begin(std::string_view bytes) const {
    auto file = create_local_file(path, GetParam());
    EXPECT_TRUE(file->stream()->Write(bytes).ok());
    EXPECT_TRUE(file->stream()->Flush().ok());
    return file;
  }
  std::vector<FileEntry> entries() const { return make_storage()->list(folder.path()); }

  TemporaryFolder folder;
  std::string path = folder.path() / "rows.csv";
};

TEST_P(LocalFiles, AppearOnlyWhenPublished) {
  const auto file = begin("new");
  for (const FileEntry& entry : entries()) {
    EXPECT_EQ(intended_name_of(file_name_of(entry.path)), "rows.csv");
  }
  file->publish();
  EXPECT_EQ(stored_content(path), "new");
  EXPECT_EQ(entries().size(), 1);
}

TEST_P(LocalFiles, ReplaceAFileOrLeaveItAsItWas) {
  folder.write("rows.csv", "old");
  begin("dropped");
  EXPECT_EQ(stored_content(path), "old");
  begin("new")->publish();
  EXPECT_EQ(stored_content(path), "new");
  EXPECT_EQ(entries().size(), 1);
}

TEST_P(LocalFiles, KeepThePermissionsOfTheFileThatTheyReplace) {
  using std::filesystem::perms;
  std::filesystem::permissions(folder.write("rows.csv", "old"), perms::owner_all);
  begin("new")->publish();
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_all);
}

TEST_P(LocalFiles, KeepSmallAndLargeWritesInOrder) {
  const auto file = begin("");
  std::string expected;
  for (const size_t size : {1, 300'000, 200'000, 5, 200'000, 1'100'000, 0, 7}) {
    const std::string piece(size, static_cast<char>('a' + expected.size() % 26));
    ASSERT_TRUE(file->stream()->Write(piece).ok());
    expected += piece;
    ASSERT_EQ(*file->stream()->Tell(), expected.size());
  }
  file->publish();
  EXPECT_TRUE(stored_content(path) == expected);
}

TEST_P(LocalFiles, AreWrittenThroughALinkButNotOverAPipe) {
  const std::string target = folder.write("elsewhere/real.csv", "old");
  std::filesystem::create_symlink(target, path);
  begin("new")->publish();
  EXPECT_EQ(stored_content(target), "new");

  path = folder.path() / "pipe.csv";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT([&] { begin(""); }, throws<OutputError>(path, "pipe"));
  EXPECT_THAT([&] { make_storage()->open(path); }, throws<InputError>(path, "not a regular file"));
}

TEST_P(LocalFiles, MayHaveTheLongestName) {
  path = folder.write(std::string(255, 'n'), "old");
  begin("new")->publish();
  EXPECT_EQ(stored_content(path), "new");
}

INSTANTIATE_TEST_SUITE_P(Storage, LocalFiles,
                         testing::Values(Staging::kNameless, Staging::kHiddenName));

TEST(Storage, ListsInByteOrderWithHiddenEntriesAndBrokenLinks) {
  const TemporaryFolder folder;
  for (const char* name : {"b", "B/inner", ".a"}) folder.write(name, "12");
  std::filesystem::create_symlink("nowhere", folder.path() / "c");
  std::vector<std::string> seen;
  for (const FileEntry& entry : make_storage()->list(folder.path().string() + "/")) {
    seen.push_back(fmt::format("{} {} {}", file_name_of(entry.path), entry.size, entry.is_folder));
  }
  EXPECT_THAT(seen, testing::ElementsAre(".a 2 false", "B 0 true", "b 2 false", "c 0 false"));
}

TEST(Storage, FailuresNameThePath) {
  const TemporaryFolder folder;
  const auto storage = make_storage();
  const std::string missing = folder.path() / "no/such";
  EXPECT_FALSE(storage->find(missing));
  EXPECT_NO_THROW(storage->remove(missing));
  EXPECT_THAT([&] { storage->open(missing); }, throws<InputError>(missing));
  EXPECT_THAT([&] { storage->list(missing); }, throws<InputError>(missing));
  EXPECT_THAT([&] { storage->create(missing); }, throws<OutputError>(missing));
  EXPECT_THAT([&] { storage->find("hdfs://node/a"); }, throws<UsageError>("hdfs://", "s3://"));
  EXPECT_THAT([&] { storage->create("s3:/bucket/a"); }, throws<UsageError>("s3:/ is not"));
  storage->make_folder(missing + "/folder/");
  EXPECT_TRUE(storage->find(missing + "/folder")->is_folder);
}

TEST(Storage, ReadsStopAtTheEndAndNoticeAFileThatShrinks) {
  const TemporaryFolder folder;
  const std::string path = folder.write("a", "0123456789");
  const auto file = make_storage()->open(path);
  EXPECT_EQ((*file->ReadAt(7, 100))->ToString(), "789");
  EXPECT_EQ((*file->ReadAt(50, 100))->size(), 0);
  EXPECT_FALSE(file->ReadAt(7, 100, false).ok());
  std::filesystem::resize_file(path, 4);
  EXPECT_THAT(file->Read(10).status().message(), testing::HasSubstr("changed while"));
}

TEST(DescriptorStream, StaysFailedAfterAFullDisk) {
  const Descriptor full(open("/dev/full", O_WRONLY));
  ASSERT_TRUE(full);
  const auto stream = make_descriptor_stream(full.number());
  EXPECT_TRUE(stream->Write("rows").ok());
  EXPECT_THAT(stream->Flush().message(), testing::HasSubstr("No space left"));
  EXPECT_FALSE(stream->Close().ok());
}

TEST(DescriptorStream, StopsWaitingForAFullPipeWhenCancelled) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  Cancellation cancellation;
  cancellation.request();
  thread_cancellation = &cancellation;
  EXPECT_THROW(
      std::ignore = make_descriptor_stream(writing.number())->Write(std::string(4 << 20, 'a')),
      Cancelled);
  thread_cancellation = nullptr;
}

}  // namespace
}  // namespace stoker::test
