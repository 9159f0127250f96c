#include <chrono>
#include <thread>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "stoker/base/error.h"
#include "stoker/base/model_json.h"
#include "stoker/base/stable_file.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker::test {
namespace {

std::string three_blocks(char first) {
  return std::string(4096, first) + std::string(4096, 'b') + "end";
}

TEST(StableFile, GivesAnyPieceLoadedOrCopied) {
  const TemporaryFolder folder;
  const StableFile file(folder.write("weights", three_blocks('a')));
  EXPECT_EQ(file.load(file.bytes().substr(4097, 1)), "b");
  std::string copy(4, '?');
  file.read(file.bytes().substr(8191), copy.data());
  EXPECT_EQ(copy, "bend");
  EXPECT_EQ(file.load(file.bytes()), three_blocks('a'));
  EXPECT_EQ(StableFile(folder.write("empty", "")).load({}), "");
}

TEST(StableFile, KeepsWhatItLoadedAndRefusesTheRestOfAnOverwrittenFile) {
  for (const std::string& next : {three_blocks('z'), std::string()}) {
    const TemporaryFolder folder;
    const std::filesystem::path path = folder.write("weights", three_blocks('a'));
    std::filesystem::last_write_time(path, {});
    const StableFile file(path);
    const std::string_view first = file.load(file.bytes().substr(0, 2));
    folder.write("weights", next);
    EXPECT_EQ(file.load(first), "aa");
    EXPECT_THAT([&] { file.load(file.bytes()); }, throws<ModelError>("weights has changed"));
  }
}

TEST(StableFile, KeepsItsVersionOfAFileThatIsReplacedOrGivenOtherRights) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("weights", three_blocks('a'));
  const StableFile file(path);
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  EXPECT_EQ(file.load(file.bytes().substr(8192)), "end");
  std::filesystem::rename(folder.write("next", three_blocks('z')), path);
  EXPECT_EQ(file.load(file.bytes()), three_blocks('a'));
}

TEST(StableFile, KeepsItsVersionOfAFileThatIsMovedAside) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("weights", three_blocks('a'));
  const StableFile file(path);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // For another ctime.
  std::filesystem::rename(path, folder.path() / "old");
  folder.write("weights", three_blocks('z'));
  EXPECT_EQ(file.load(file.bytes()), three_blocks('a'));
}

TEST(StableFile, NamesAMissingFile) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { StableFile(folder.path() / "absent"); },
              throws<ModelError>("absent", "No such file"));
}

TEST(ModelJson, NamesADamagedFile) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { read_model_json(folder.write("config.json", R"({"a": )")); },
              throws<ModelError>("config.json", "damaged"));
}

}  // namespace
}  // namespace stoker::test
