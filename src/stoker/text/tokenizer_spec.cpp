#include "stoker/text/tokenizer_spec.h"

#include <algorithm>
#include <utility>

namespace stoker::text {
namespace {

/// `PreTokenizer::longest_number` if `split` cuts as `Spacing::kGpt4Bytes` does, or else 0.
int longest_gpt4_number(const SplitStep& split) {
  using enum SplitStep::Behavior;
  // The matches leave no text between them.
  const bool keeps_matches =
      split.behavior == kIsolated || (split.behavior == kRemoved && split.invert);
  if (!keeps_matches) return 0;
  const auto is = [&](const std::string& expression) {
    return split.pattern.name == "regex " + expression;
  };
  const char* possessive = R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}|)"
                           R"( ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+)";
  if (is(gpt4_expression(R"(\p{N}{1,3})")) || is(possessive)) return 3;
  return is(gpt4_expression()) ? 1 : 0;
}

/// Matches each word that `splitter` makes.
Pattern word_pattern(PreTokenizer::Splitter splitter) {
  const auto find = [words = PreTokenizer{.splitter = splitter}](std::string_view text, size_t at,
                                                                 bool partial) {
    Pattern::Match match{text.size(), text.size()};
    words.for_each_word(text.substr(at), false, [&](const Word& word) {
      const bool is_open = partial && at + word.end == text.size();
      match = {at + word.begin, at + (is_open ? word.begin : word.end)};
      return false;
    });
    return match;
  };
  return {"splitter " + std::to_string(static_cast<int>(splitter)), find};
}

}  // namespace

std::string gpt4_expression(std::string_view number) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(number) +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

PostProcessor bert_template(int32_t first, int32_t last) {
  using enum PairPart::Kind;
  const PairLayout pair = {{kToken, first, 0},
                           {kFirstText, 0, 0},
                           {kToken, last, 0},
                           {kSecondText, 0, 1},
                           {kToken, last, 1}};
  return {.leading_ids = {first}, .trailing_ids = {last}, .trims = {}, .pair = pair};
}

PostProcessor roberta_template(int32_t first, int32_t last) {
  using enum PairPart::Kind;
  const PairLayout pair = {{kToken, first}, {kFirstText},  {kToken, last},
                           {kToken, last},  {kSecondText}, {kToken, last}};
  return {.leading_ids = {first}, .trailing_ids = {last}, .trims = {}, .pair = pair};
}

void TokenizerSpec::add_token(AddedToken token) {
  if (token.content.empty()) return;
  // A Unigram vocabulary is a list, in which a repeated piece counts again.
  const int32_t model_size = std::max<int32_t>(model.vocabulary.size(), model.scores.size());
  const std::optional<int32_t> known_id = find_id(token.content);
  token.id = known_id ? *known_id : model_size + new_ids_++;
  const auto [index, is_new] = added_indices_.emplace(token.content, added_tokens.size());
  if (is_new) added_tokens.emplace_back();
  added_tokens[index->second] = std::move(token);
}

void TokenizerSpec::set_splitter(PreTokenizer::Splitter splitter) {
  const PreTokenizer::Splitter before = std::exchange(pre_tokenizer.splitter, splitter);
  if (before == PreTokenizer::Splitter::kNone) return;
  splits.push_back({word_pattern(before), SplitStep::Behavior::kRemoved, /*invert=*/true});
}

void TokenizerSpec::add_split(SplitStep split) {
  set_splitter(PreTokenizer::Splitter::kNone);
  splits.push_back(std::move(split));
}

void TokenizerSpec::finish() {
  using enum PreTokenizer::Spacing;
  if (model.kind != WordModel::Kind::kBytePairs) return;
  PreTokenizer& words = pre_tokenizer;
  model.byte_pairs.byte_level = words.is_byte_level();
  if (words.spacing == kNone) words.spacing = kSpelledMetaspace;
  if (words.spacing == kSpelledMetaspace || words.spacing == kUnsplitMetaspace) {
    words.ends_word = bytes_that_end_words(model);
  }
  if (words == PreTokenizer{.spacing = kUnsplitBytes} && !splits.empty()) {
    if (const int digits = longest_gpt4_number(splits.back())) {
      words = {.spacing = kGpt4Bytes, .longest_number = digits};
      splits.pop_back();
    }
  }
}

std::optional<int32_t> TokenizerSpec::find_id(std::string_view content) const {
  const auto index = added_indices_.find(content);
  if (index != added_indices_.end()) return added_tokens[index->second].id;
  return model.vocabulary.find(content);
}

bool TokenizerSpec::has_added_token(std::string_view content) const {
  return added_indices_.contains(content);
}

int32_t TokenizerSpec::id_limit() const {
  int32_t limit = model.vocabulary.id_limit();
  for (const AddedToken& token : added_tokens) limit = std::max(limit, token.id + 1);
  for (const int32_t id : post_processor.leading_ids) limit = std::max(limit, id + 1);
  for (const int32_t id : post_processor.trailing_ids) limit = std::max(limit, id + 1);
  for (const PairPart& part : post_processor.pair) limit = std::max(limit, part.id + 1);
  return limit;
}

}  // namespace stoker::text
