#include <string>

#include <gmock/gmock.h>

#include "stoker/text/bad_text.h"
#include "stoker/text/pattern.h"
#include "support/error_matchers.h"
#include "text/small_tokenizers.h"

namespace stoker::test {
namespace {

TEST(RegexPattern, RefusesWhatPcre2WouldReadDifferently) {
  for (const std::string item : {R"(\p{Han})", R"(\h)", R"(\1)", R"(\xE9)", "{1,3}+", "{3}?", "(?m",
                                 "(?i:ss)", "(?i:é)", "[a&&", "[[:", "[a[^", "(*F"}) {
    EXPECT_THAT([&] { text::regex_pattern("a" + item + "b"); },
                throws<ModelError>("'" + item + "' is not supported"));
  }
}

TEST(RegexPattern, RefusesWhatIsMalformedOrMayBeEmpty) {
  for (const char* expression : {"", "a|", "(?=a)", "(a", "[a", "a\\", "a{", "\\u30", "[b-a]"}) {
    EXPECT_THAT([&] { text::regex_pattern(expression); }, throws<ModelError>("regular expression"))
        << expression;
  }
}

TEST(RegexPattern, BacktracksDeeperThanCompiledCodeCan) {
  const std::string text = std::string(30'000, 'a') + "!";
  EXPECT_EQ(text::regex_pattern("(?:a|bc)+!").find(text, 0, false).end, text.size());
}

TEST(RegexPattern, ATextThatTakesTooManyStepsDoesNotSpoilTheNext) {
  auto file = word_piece_json();
  file["normalizer"] =
      parse(R"({"type": "Replace", "pattern": {"Regex": "(?:a|aa)+$|,"}, "content": " "})");
  const auto tokenizer = load(file);
  const auto encoder = tokenizer->make_encoder();
  std::vector<int32_t> ids;
  EXPECT_THAT([&] { encoder->encode("time," + std::string(60, 'a') + "!", 99, ids, nullptr); },
              throws<BadText>("match limit"));
  encoder->encode("tea,time", 99, ids, nullptr);
  EXPECT_THAT(ids, testing::ElementsAre(1, 4, 5, 2));
}

}  // namespace
}  // namespace stoker::test
