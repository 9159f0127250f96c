#include "stoker/text/text_scanner.h"

#include <array>
#include <random>
#include <tuple>

#include <gmock/gmock.h>

#include "stoker/text/character_map.h"
#include "stoker/text/tokenizer_folder.h"
#include "text/small_tokenizers.h"

namespace stoker::test {
namespace {

text::TokenizerSpec spec_with_added_tokens(nlohmann::json file, std::string_view normalizer) {
  file["normalizer"] = parse(normalizer);
  for (const auto& token : parse(R"([
         {"id": 20, "content": "zorp", "single_word": true},
         {"id": 21, "content": "<r>", "rstrip": true, "normalized": false},
         {"id": 22, "content": "tea tea"}])")) {
    file["added_tokens"].push_back(token);
  }
  const TemporaryFolder folder;
  folder.write("tokenizer.json", file.dump());
  std::vector<std::filesystem::path> files;
  return text::read_tokenizer_folder(folder.path(), files);
}

std::vector<std::tuple<int, int, int>> scan(text::TextScanner& scanner, std::string_view text,
                                            bool partial) {
  scanner.scan(text, partial, 1000, true);
  std::vector<std::tuple<int, int, int>> tokens;
  for (size_t i = 0; i < scanner.ids().size(); ++i) {
    const TextSpan span = scanner.sources()[i].span;
    tokens.emplace_back(scanner.ids()[i], span.begin, span.end);
  }
  return tokens;
}

/// What lets the encoder leave the rest of a long text unread.
void expect_every_start_gives_a_start(const text::TokenizerSpec& spec) {
  constexpr std::array kFragments = {"tea", "a",      "e",      " ",      " ",      "  ",     "\n",
                                     "'l",  "l",      "zorp",   "<mask>", "<r>",    "東",     "`",
                                     "™",   "\u0301", "\u0323", "\u200B", "\u302E", "\u3000", "▁"};
  const text::AddedTokenMatchers matchers(spec);
  text::TextScanner scanner(spec, matchers);
  std::mt19937 random(2);
  size_t settled_tokens = 0;
  for (int round = 0; round < 100; ++round) {
    std::string text;
    while (text.size() < 64) text += kFragments[random() % kFragments.size()];
    const auto whole = scan(scanner, text, false);
    for (size_t size = 0; size < text.size(); ++size) {
      if (text::is_continuation(text[size])) continue;
      const auto start = scan(scanner, std::string_view(text).substr(0, size), true);
      ASSERT_TRUE(start.size() <= whole.size() &&
                  std::equal(start.begin(), start.end(), whole.begin()))
          << "'" << text << "' cut at byte " << size;
      settled_tokens += start.size();
    }
  }
  EXPECT_GT(settled_tokens, 2000);
}

TEST(TextScanner, TheStartOfATextGivesTheStartOfItsTokens) {
  const text::CharacterMap map(character_map_bytes(
      {{"™", "aa"}, {"\u200B", ""}, {"e\u0301", "é"}, {"\u3000", " "}, {"\n", " "}}));
  for (const auto& file : {word_piece_json(), byte_pairs_json(), unigram_json()}) {
    for (const std::string& normalizer : std::vector<std::string>{
             "null", word_piece_json()["normalizer"].dump(), R"({"type": "NFKC"})",
             R"({"type": "Strip", "strip_left": true, "strip_right": true})",
             R"({"type": "Replace", "pattern": {"String": "``"}, "content": "a"})",
             R"({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "a"})"}) {
      SCOPED_TRACE(normalizer);
      expect_every_start_gives_a_start(spec_with_added_tokens(file, normalizer));
    }
    text::TokenizerSpec spec = spec_with_added_tokens(file, "null");
    spec.normalizers.push_back(
        {"Precompiled", [&](text::TextRewriter& rewriter) { map.apply(rewriter); }});
    expect_every_start_gives_a_start(spec);
  }
}

TEST(TextScanner, SplitsSettleTheStartOfAText) {
  const auto bytes =
      parse(R"({"type": "ByteLevel", "add_prefix_space": false, "use_regex": false})");
  for (const char* behavior : {"Isolated", "MergedWithNext", "Contiguous"}) {
    for (const std::string& expression : {text::gpt4_expression(), std::string("a+(?= )|l$|^e")}) {
      SCOPED_TRACE(expression + behavior);
      const nlohmann::json split = {{"type", "Split"},
                                    {"pattern", {{"Regex", expression}}},
                                    {"behavior", behavior},
                                    {"invert", false}};
      auto file = byte_pairs_json();
      file["model"]["vocab"].update({{"Ċ", 16}, {"ĊĠ", 17}, {"aĠ", 18}});
      file["model"]["merges"].insert(file["model"]["merges"].begin(), {"Ċ Ġ", "a Ġ"});
      file["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {split, bytes}}};
      expect_every_start_gives_a_start(spec_with_added_tokens(file, "null"));
    }
  }
}

TEST(TextScanner, ATextOfOneWordSettlesWhereNoMergeCanCross) {
  auto file = parse(R"({
    "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first", "split": false},
    "model": {"unk_token": "?", "fuse_unk": true, "merges": ["▁ ▁", "a ▁", "▁ e"],
              "vocab": {"?": 0, "▁": 1, "a": 2, "e": 3, "▁▁": 4, "a▁": 5, "▁e": 6}}})");
  const text::TokenizerSpec spec = spec_with_added_tokens(file, "null");
  expect_every_start_gives_a_start(spec);
  const text::AddedTokenMatchers matchers(spec);
  text::TextScanner scanner(spec, matchers);
  scanner.scan("e a e e e e e e e e e e e e e e", true, 1000, false);
  ASSERT_GE(scanner.ids().size(), 4);
  EXPECT_THAT(std::vector(scanner.ids().begin(), scanner.ids().begin() + 4),
              testing::ElementsAre(6, 1, 5, 3));
}

}  // namespace
}  // namespace stoker::test
