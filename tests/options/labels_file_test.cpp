#include "stoker/options/labels_file.h"

#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker {
namespace {

std::vector<std::string> labels_in(const std::string& content) {
  const test::TemporaryFolder folder;
  folder.write("labels.txt", content);
  JobOptions options;
  options.labels_file = folder.path() / "labels.txt";
  read_labels_file(options);
  EXPECT_FALSE(options.labels_file);
  return *options.labels;
}

TEST(LabelsFile, IsTheSameHoweverItWasSaved) {
  for (const char* content :
       {"rain, or snow\ncafé\n", "rain, or snow\rcafé", "\uFEFFrain, or snow\r\n\uFEFFcafé\r\n",
        "\n  rain, or snow\t\n \ncafé\n\n"}) {
    EXPECT_THAT(labels_in(content), testing::ElementsAre("rain, or snow", "café"));
  }
}

TEST(LabelsFile, IsRefusedByNameWithTheCause) {
  const auto reading = [](const std::string& content) { return [=] { labels_in(content); }; };
  EXPECT_THAT(reading("caf\xe9\n"), test::throws<UsageError>("labels.txt", "UTF-8"));
  EXPECT_THAT(reading({"a\0\n\0", 4}), test::throws<UsageError>("labels.txt", "UTF-16"));
  EXPECT_THAT(reading("\n \n"), test::throws<UsageError>("labels.txt", "no label"));
  EXPECT_THAT(reading(std::string((1 << 20) + 1, 'a')),
              test::throws<UsageError>("labels.txt", "1MiB"));

  const test::TemporaryFolder folder;
  JobOptions options;
  const auto read = [&] { read_labels_file(options); };
  options.labels_file = folder.path() / "missing.txt";
  EXPECT_THAT(read, test::throws<UsageError>("missing.txt", "No such file"));
  options.labels_file = folder.path();
  EXPECT_THAT(read, test::throws<UsageError>("directory"));
  options.labels_file = "labels.txt";
  options.labels = {"rain"};
  EXPECT_THAT(read, test::throws<UsageError>("not both"));
}

}  // namespace
}  // namespace stoker
