#include "stoker/cli/arguments.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "stoker/cli/help.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"

namespace stoker::cli {
namespace {

using testing::ElementsAre;

JobOptions run_options(std::vector<std::string> flags) {
  flags.insert(flags.begin(), "run");
  return parse_arguments(flags).options;
}

JobOptions configured(std::string_view toml, std::vector<std::string> flags = {}) {
  const test::TemporaryFolder folder;
  flags.insert(flags.end(), {"--config", folder.write("job.toml", toml)});
  return run_options(flags);
}

TEST(Arguments, ListsGrowAndOtherFlagsTakeOneValue) {
  const JobOptions options = run_options({"--input", "a,1.csv", "b.csv", "--keep", "x,y", "--input",
                                          "-", "--keep=z", "--lanes", "2", "--lanes=3", "--reuse",
                                          "--no-reuse", "--no-header", "--header"});
  EXPECT_THAT(options.input, ElementsAre("a,1.csv", "b.csv", "-"));
  EXPECT_THAT(*options.keep, ElementsAre("x", "y", "z"));
  EXPECT_EQ(options.lanes, 3);
  EXPECT_EQ(options.reuse, false);
  EXPECT_FALSE(options.no_header);
  for (const char* flag : {"--model", "--column", "--output", "--prompt", "--config"}) {
    EXPECT_THAT([&] { run_options({flag, "a", flag, "b"}); },
                test::throws<UsageError>(flag, "both 'a' and 'b'"));
  }
}

TEST(Arguments, ValuesArriveAsTyped) {
  for (const char* text : {"", " query: ", "[a,b]", "-1", "\"quoted\"", "a=b", "{}", "run", "++"}) {
    EXPECT_EQ(run_options({"--prompt", text, "--trivial"}).prompt, text);
  }
  for (const char* glob : {"[ab]*.[ct]s[v]", "run", "a b.csv"}) {
    EXPECT_THAT(run_options({"--input", glob}).input, ElementsAre(glob));
    EXPECT_THAT(run_options({"--input", "x", glob}).input, ElementsAre("x", glob));
  }
  EXPECT_EQ(run_options({"--keep", ""}).keep, std::vector<std::string>());
}

TEST(Arguments, AFlagIsNotTakenForAMissingValue) {
  EXPECT_THAT([] { run_options({"--output", "--overwrite"}); },
              test::throws<UsageError>("--output"));
  EXPECT_TRUE(run_options({"--prefix=", "--trivial"}).trivial);
  EXPECT_THAT([] { run_options({"--input", "--trivial"}); }, test::throws<UsageError>("--input"));
}

TEST(Config, IsReadAsEditorsSaveIt) {
  const JobOptions options = configured(
      "\xEF\xBB\xBFprompt = \"it's a query, too: \"  # why\r\n"
      "\r\n"
      "input = [\r\n  \"a b.csv\" , # the first\r\n  'c,d.csv',\r\n]\r\n"
      "keep = []\r\n"
      "delimiter = \",\"\r\n"
      "device = \"cuda:0,1\"\r\n"
      "prefix = \"\"\r\n"
      "part_rows = 10_000\r\n"
      "overwrite = true");
  EXPECT_EQ(options.prompt, "it's a query, too: ");
  EXPECT_THAT(options.input, ElementsAre("a b.csv", "c,d.csv"));
  EXPECT_EQ(options.keep, std::vector<std::string>());
  EXPECT_EQ(options.delimiter, ',');
  EXPECT_THAT(options.device.ordinals, ElementsAre(0, 1));
  EXPECT_EQ(options.part_rows, 10'000);
  EXPECT_TRUE(options.overwrite);
}

TEST(Config, IsOverriddenByFlags) {
  const JobOptions options = configured("input = 'a'\nlanes = 3\nthreads = 4\ntrivial = true\n",
                                        {"--input", "b", "--lanes", "1", "--trivial=false"});
  EXPECT_THAT(options.input, ElementsAre("b"));
  EXPECT_EQ(options.lanes, 1);
  EXPECT_EQ(options.threads, 4);
  EXPECT_FALSE(options.trivial);
}

TEST(Config, HoldsAnyText) {
  EXPECT_EQ(configured(R"(prompt = "Topic #1\nQuery: \u00e9")").prompt, "Topic #1\nQuery: é");
  EXPECT_EQ(configured(R"(prompt = '"a\tb"')").prompt, R"("a\tb")");
  EXPECT_EQ(configured("prompt = \"\"\"\r\na\r\nb\"\"\"\r\n").prompt, "a\nb");
  EXPECT_EQ(configured(R"(delimiter = "\t")").delimiter, '\t');
  EXPECT_EQ(configured("keep = ''").keep, std::vector<std::string>());
  EXPECT_EQ(configured("gpu_memory_fraction = 0.25").gpu_memory_fraction, 0.25);
}

TEST(Config, IsRefusedRatherThanMisread) {
  for (const auto& [toml, reason] : std::vector<std::pair<std::string, std::string>>{
           {"lanes = 1\ndevice = cpu", "line 2 is not TOML"},
           {R"(input = "C:\data")", "line 1"},
           {"prompt = \"open", "line 1"},
           {"prompt", "line 1"},
           {"prefix =", "line 1"},
           {"input = ['a', 'b'", "line 1"},
           {"lanes = [1, 2]", "one value"},
           {"lanes = 1\nthreads = 1\nlanes = 2", "line 3"},
           {"[run]\nlanes = 1", "[run]"},
           {"\nlane = 1", "line 2: there is no setting 'lane'; did you mean 'lanes'"},
           {"lanes = 0", "--lanes takes"},
           {std::string(40'000, '\n'), "larger than 32"},
           {"version = 1.10", "quotes"},
           {"version = 2031-05-04", "quotes"},
           {std::string("\xFF\xFEl\0", 4), "not UTF-8"}}) {
    EXPECT_THAT([&text = toml] { configured(text); }, test::throws<UsageError>("job.toml", reason));
  }
}

TEST(FlagReference, IsCurrent) {
  const std::string path = STOKER_DOCS "/flags.md";
  if (std::getenv("STOKER_UPDATE_DOCS")) std::ofstream(path) << flag_reference();
  std::ostringstream page;
  page << std::ifstream(path).rdbuf();
  EXPECT_EQ(page.str(), flag_reference()) << "run this test with STOKER_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace stoker::cli
