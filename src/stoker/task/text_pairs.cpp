#include "stoker/task/text_pairs.h"

#include <algorithm>
#include <span>

#include "stoker/base/error.h"
#include "stoker/task/result_columns.h"

namespace stoker {

void PairTextEncoder::encode(std::string_view text, int most, PairText& tokens) {
  const int leading = tokenizer_.leading_special_tokens();
  const int trailing = tokenizer_.trailing_special_tokens();
  tokens.ids.clear();
  encoder_.encode(text, leading + most + trailing, tokens.ids, nullptr);
  tokens.ids.resize(tokens.ids.size() - trailing);
  tokens.ids.erase(tokens.ids.begin(), tokens.ids.begin() + leading);
}

PairFrame::PairFrame(const Model& model)
    : layout_(model.tokenizer->pair_layout()),
      room_(model.max_tokens -
            static_cast<int>(std::ranges::count(layout_, PairPart::Kind::kToken, &PairPart::kind))),
      truncates_left_(model.tokenizer->truncates_left()) {
  if (layout_.empty()) {
    throw ModelError("the tokenizer cannot lay out a pair of texts, as --task {} needs",
                     name_of(model.task));
  }
  if (room_ < 2) {
    throw UsageError("the limit of {} tokens, from {}, leaves no room for two texts",
                     model.max_tokens, model.max_tokens_source);
  }
  const int highest_type = std::ranges::max(layout_, {}, &PairPart::type).type;
  const Tensor& known_types = model.transformer.embeddings.types;
  if (known_types && highest_type >= known_types.rows) {
    throw ModelError("the tokenizer gives a pair the token type {}, but type_vocab_size is {}",
                     highest_type, known_types.rows);
  }
  const bool is_users = model.transformer.layers.empty();
  has_types_ = highest_type > 0 && (known_types || is_users);
}

std::vector<int32_t> PairFrame::opening(const PairText& start) const {
  std::vector<int32_t> ids;
  for (const PairPart& part : layout_) {
    if (part.kind == PairPart::Kind::kFirstText)
      ids.insert(ids.end(), start.ids.begin(), start.ids.end());
    if (part.kind != PairPart::Kind::kToken) break;
    ids.push_back(part.id);
  }
  return ids;
}

bool PairFrame::append(const PairText& first, int first_size, const PairText& second,
                       int second_size, TokenBatch& batch) const {
  const auto append_text = [&](std::span<const int32_t> ids, int size) {
    ids = truncates_left_ ? ids.last(size) : ids.first(size);
    batch.ids.insert(batch.ids.end(), ids.begin(), ids.end());
  };
  for (const PairPart& part : layout_) {
    if (part.kind == PairPart::Kind::kFirstText) append_text(first.ids, first_size);
    if (part.kind == PairPart::Kind::kSecondText) append_text(second.ids, second_size);
    if (part.kind == PairPart::Kind::kToken) batch.ids.push_back(part.id);
    if (has_types_) batch.types.resize(batch.ids.size(), part.type);
  }
  const int32_t end = checked_offset(std::ssize(batch.ids));
  if (end == batch.tokens()) return false;
  batch.offsets.push_back(end);
  return true;
}

}  // namespace stoker
