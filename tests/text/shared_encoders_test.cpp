#include "stoker/text/shared_encoders.h"

#include <random>

#include <gmock/gmock.h>

#include "text/small_tokenizers.h"

namespace stoker::test {
namespace {

/// Counts the texts that its encoders are given.
class CountingTokenizer final : public Tokenizer {
 public:
  explicit CountingTokenizer(std::shared_ptr<const Tokenizer> inner) : inner_(std::move(inner)) {}

  std::unique_ptr<TextEncoder> make_encoder() const override {
    return std::make_unique<Counter>(inner_->make_encoder(), calls);
  }
  int32_t vocabulary_size() const override { return inner_->vocabulary_size(); }
  int leading_special_tokens() const override { return inner_->leading_special_tokens(); }
  int trailing_special_tokens() const override { return inner_->trailing_special_tokens(); }
  const PairLayout& pair_layout() const override { return inner_->pair_layout(); }
  bool truncates_left() const override { return inner_->truncates_left(); }
  const std::vector<std::filesystem::path>& files() const override { return inner_->files(); }

  mutable int calls = 0;

 private:
  struct Counter final : TextEncoder {
    Counter(std::unique_ptr<TextEncoder> inner, int& calls)
        : inner(std::move(inner)), calls(calls) {}
    bool encode(std::string_view text, int most, std::vector<int32_t>& ids,
                std::vector<TextSpan>* spans) override {
      ++calls;
      return inner->encode(text, most, ids, spans);
    }
    std::unique_ptr<TextEncoder> inner;
    int& calls;
  };

  std::shared_ptr<const Tokenizer> inner_;
};

auto all_that_it_gives(TextEncoder& encoder, const std::string& text, int max_tokens,
                       bool with_spans) {
  std::vector<int32_t> ids = {-1};
  std::vector<TextSpan> spans;
  const bool was_cut = encoder.encode(text, max_tokens, ids, with_spans ? &spans : nullptr);
  for (const TextSpan& span : spans)
    ids.insert(ids.end(), {span.begin, span.end, span.continues_word});
  return std::pair(ids, was_cut);
}

TEST(SharedEncoders, TokenizeATextOnceAndGiveEachUserWhatItWouldGetAlone) {
  std::mt19937 random(3);
  const std::vector<std::string> pieces = {"a", "b", "ab", " ", "  ", "Škoda ", "crème", "!"};
  for (const nlohmann::json& json : {word_piece_json(), byte_pairs_json(), unigram_json()}) {
    const auto plain = load(json);
    const CountingTokenizer counting(plain);
    const auto alone = plain->make_encoder();
    SharedEncoders encoders;
    TextEncoder& shared = encoders.encoder_for(counting, 6);
    ASSERT_EQ(&encoders.encoder_for(counting, 12, /*with_spans=*/true), &shared);
    for (int round = 1; round <= 200; ++round) {
      std::string text;
      for (size_t count = random() % 20; count > 0; --count)
        text += pieces[random() % pieces.size()];
      for (const auto& [most, with_spans] : {std::pair(6, false), {12, true}, {4, true}}) {
        ASSERT_EQ(all_that_it_gives(shared, text, most, with_spans),
                  all_that_it_gives(*alone, text, most, with_spans))
            << text;
      }
      ASSERT_EQ(counting.calls, 2 * round - 1);
      ASSERT_EQ(all_that_it_gives(shared, text, 99, true),
                all_that_it_gives(*alone, text, 99, true));
      encoders.forget();
    }
  }
}

TEST(SharedEncoders, AreSharedOnlyByTokenizersWithTheSameSteps) {
  const auto with = [](const char* pointer, const nlohmann::json& value) {
    nlohmann::json json = word_piece_json();
    json[nlohmann::json::json_pointer(pointer)] = value;
    return load(json);
  };
  const auto replacing = [&](const char* content) {
    return with("/normalizer",
                {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", content}});
  };
  const auto plain = load(word_piece_json());
  EXPECT_TRUE(plain->encodes_like(*load(word_piece_json())));
  EXPECT_TRUE(replacing("b")->encodes_like(*replacing("b")));
  EXPECT_FALSE(replacing("b")->encodes_like(*replacing("c")));
  EXPECT_FALSE(plain->encodes_like(*with("/normalizer/lowercase", false)));
  EXPECT_FALSE(plain->encodes_like(*with("/model/vocab/zebra", 99)));
  EXPECT_FALSE(plain->encodes_like(*with("/model/max_input_chars_per_word", 3)));
  EXPECT_FALSE(plain->encodes_like(*with("/pre_tokenizer", {{"type", "WhitespaceSplit"}})));
  EXPECT_FALSE(plain->encodes_like(*with("/post_processor", nullptr)));

  // BERT's and DistilBERT's published tokenizers differ in these two ways.
  EXPECT_TRUE(plain->encodes_like(*with("/post_processor", parse(R"({
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "[CLS]", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}},
               {"SpecialToken": {"id": "[SEP]", "type_id": 0}}],
    "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 0}}],
    "special_tokens": {"[CLS]": {"ids": [1]}, "[SEP]": {"ids": [2]}}})"))));
  const auto adding = [&](const char* first, const char* second, bool normalized) {
    return with("/added_tokens", {{{"id", 0}, {"content", first}, {"normalized", normalized}},
                                  {{"id", 1}, {"content", second}, {"normalized", normalized}}});
  };
  EXPECT_TRUE(adding("tea", "time", false)->encodes_like(*adding("time", "tea", false)));
  EXPECT_FALSE(adding("tea", "time", true)->encodes_like(*adding("time", "tea", true)));
  EXPECT_FALSE(adding("tea", "time", false)->encodes_like(*adding("tea", "a", false)));
}

}  // namespace
}  // namespace stoker::test
