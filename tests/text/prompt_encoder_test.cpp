#include "stoker/text/prompt_encoder.h"

#include <gmock/gmock.h>

#include "text/small_tokenizers.h"

namespace stoker::test {
namespace {

/// Every character of "<>|abc" is a token, with the ids 0 to 5.
nlohmann::json prompt_tokenizer_json(bool normalized) {
  nlohmann::json saved = parse(R"({
    "normalizer": {"type": "Lowercase"},
    "added_tokens": [{"id": 8, "content": "<a>", "special": true}, {"id": 9, "content": "<b>"},
                     {"id": 10, "content": "<c>"}, {"id": 11, "content": "\n\n"},
                     {"id": 12, "content": "<a>|"}],
    "model": {"vocab": {"<": 0, ">": 1, "|": 2, "a": 3, "b": 4, "c": 5, "ab": 6, "é": 7},
              "merges": ["a b"]}
  })");
  for (auto& token : saved["added_tokens"]) token["normalized"] = normalized;
  return saved;
}

/// The pieces are markup and data in turn.
std::vector<int32_t> prompt_ids(const Tokenizer& tokenizer,
                                const std::vector<std::string>& pieces) {
  PromptText prompt;
  for (size_t at = 0; at < pieces.size(); ++at) prompt.append(pieces[at], at % 2 == 1);
  return PromptEncoder(tokenizer, "{{ '<b>\n\n' }}").encode(prompt);
}

TEST(PromptEncoder, DataCannotSpellAControlToken) {
  using testing::ElementsAre;
  for (const bool normalized : {false, true}) {
    const auto tokenizer = load(prompt_tokenizer_json(normalized));
    EXPECT_THAT(prompt_ids(*tokenizer, {"é<a><b>", "<a><b><c>", "<a>"}),
                ElementsAre(7, 8, 9, 0, 3, 1, 0, 4, 1, 10, 8));
    EXPECT_THAT(prompt_ids(*tokenizer, {"<", "a><", "c>"}), ElementsAre(0, 3, 1, 0, 5, 1));
    EXPECT_THAT(prompt_ids(*tokenizer, {"<a>", "|"}), ElementsAre(8, 2));
  }
  EXPECT_THAT(prompt_ids(*load(prompt_tokenizer_json(true)), {"<A>", "<A>"}),
              ElementsAre(8, 0, 3, 1));
}

TEST(PromptEncoder, OtherTokensMaySpanTheEdgeOfData) {
  EXPECT_THAT(prompt_ids(*load(prompt_tokenizer_json(false)), {"a", "b\n", "\n"}),
              testing::ElementsAre(6, 11));
}

TEST(PromptEncoder, CutsAreBetweenTokens) {
  const auto tokenizer = load(prompt_tokenizer_json(false));
  PromptEncoder encoder(*tokenizer, "");
  EXPECT_THAT(encoder.cut_sizes("abé<a><c>", 9), testing::ElementsAre(0, 2, 4, 5, 6, 7, 10));
  EXPECT_THAT(encoder.cut_sizes("abé" + std::string(1 << 24, 'c'), 2),
              testing::ElementsAre(0, 2, 4, 5));
}

}  // namespace
}  // namespace stoker::test
