#include "stoker/backend/shared_tokens.h"

#include "stoker/base/finite.h"

namespace stoker {
namespace {

int common_length(std::span<const int32_t> one, std::span<const int32_t> other) {
  return static_cast<int>(std::ranges::mismatch(one, other).in1 - one.begin());
}

}  // namespace

SharedTokens SharedTokenFinder::next() {
  const int sequence = next_++;
  const int elided = batch_.elided_tokens(sequence);
  const std::span<const int32_t> added = batch_.sequence(sequence);
  const int common = elided + common_length(added, ids().subspan(elided));
  ids_.resize(elided);
  ids_.insert(ids_.end(), added.begin(), added.end());
  if (batch_.prefix && (prefix_match_ < 0 || prefix_match_ >= elided)) {
    const int known = prefix_match_ < 0 ? 0 : elided;
    prefix_match_ =
        known + common_length(ids().subspan(known), std::span(*batch_.prefix).subspan(known));
  }

  const int length = static_cast<int>(ids_.size());
  const int scored = batch_.scored.empty() ? 0 : batch_.scored[sequence];
  SharedTokens tokens{.first_pooled = length - scored - 1, .end = length - (scored > 0 ? 1 : 0)};
  const bool pools_alike = scored > 0 && previous_.first_pooled == tokens.first_pooled;
  tokens.with_previous =
      std::min({common, previous_.end, pools_alike ? tokens.end : tokens.first_pooled});
  tokens.with_prefix = std::clamp(prefix_match_, 0, tokens.first_pooled);
  return previous_ = tokens;
}

void redo_spoiled_rows(const TokenBatch& batch, std::span<float> results,
                       const std::function<void(const TokenBatch&, std::span<float>)>& run) {
  const size_t width = results.size() / batch.sequences();
  for (int first = 0, end = 1; first < batch.sequences(); first = end++) {
    while (end < batch.sequences() && batch.elided_tokens(end) > 0) ++end;
    const std::span own = results.subspan(first * width, (end - first) * width);
    if (all_finite(own)) continue;
    TokenBatch alone;
    alone.append(batch, first, end - first);
    alone.prefix.reset();
    run(alone, own);
  }
}

ComputedTokens::ComputedTokens(const ModelBatch& batch, bool shares_prefixes) {
  const auto* tokens = std::get_if<TokenBatch>(&batch);
  if (tokens == nullptr) return;
  offsets_ = tokens->offsets;
  if (!shares_prefixes) return;
  SharedTokenFinder finder(*tokens);
  for (int s = 0; s < tokens->sequences(); ++s) {
    const SharedTokens found = finder.next();
    offsets_[s + 1] = offsets_[s] + found.own();
    repeated_.push_back(found.shared() - found.with_prefix);
  }
}

}  // namespace stoker
