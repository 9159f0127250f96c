#include "stoker/backend/shared_tokens.h"

#include <span>

namespace stoker {
namespace {

int common_length(std::span<const int32_t> one, std::span<const int32_t> other) {
  return static_cast<int>(std::ranges::mismatch(one, other).in1 - one.begin());
}

SharedTokens sharing_nothing(const TokenBatch& batch, int sequence) {
  const int length = batch.length(sequence);
  if (batch.scored.empty()) return {.first_pooled = length - 1, .end = length};
  return {.first_pooled = length - batch.scored[sequence] - 1, .end = length - 1};
}

}  // namespace

SharedTokens find_shared_tokens(const TokenBatch& batch, int sequence) {
  SharedTokens tokens = sharing_nothing(batch, sequence);
  const std::span<const int32_t> ids = batch.sequence(sequence).first(tokens.end);
  if (batch.prefix) {
    tokens.with_prefix = common_length(ids.first(tokens.first_pooled), *batch.prefix);
  }
  if (sequence == 0) return tokens;
  const SharedTokens previous = sharing_nothing(batch, sequence - 1);
  const bool pools_alike = !batch.scored.empty() && previous.first_pooled == tokens.first_pooled;
  tokens.with_previous = common_length(pools_alike ? ids : ids.first(tokens.first_pooled),
                                       batch.sequence(sequence - 1).first(previous.end));
  return tokens;
}

ComputedTokens::ComputedTokens(const ModelBatch& batch, bool shares_prefixes) {
  const auto* tokens = std::get_if<TokenBatch>(&batch);
  if (tokens == nullptr) return;
  offsets_ = tokens->offsets;
  for (int s = 0; shares_prefixes && s < tokens->sequences(); ++s) {
    const SharedTokens found = find_shared_tokens(*tokens, s);
    offsets_[s + 1] = offsets_[s] + found.own();
    repeated_.push_back(found.shared() - found.with_prefix);
  }
}

}  // namespace stoker
