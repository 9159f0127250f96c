#include "stoker/text/tokenizer_spec.h"

#include <algorithm>
#include <utility>

namespace stoker::text {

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
