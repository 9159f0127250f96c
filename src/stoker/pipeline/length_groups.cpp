#include "stoker/pipeline/length_groups.h"

#include <algorithm>

namespace stoker {
namespace {

/// More would buy fuller batches with work that is thrown away.
constexpr double kMostPadding = 0.08;

}  // namespace

void LengthGroups::add(BranchRows& rows) {
  const TokenBatch& tokens = rows.prepared.tokens();
  for (int s = 0; s < tokens.sequences(); ++s) {
    by_length_[tokens.length(s)].push_back({&rows, s, arrivals_++});
  }
}

std::vector<Slice> LengthGroups::take(int64_t max_tokens, int64_t max_sequences) {
  const auto arrival = [](const auto& group) { return group.second.front().arrival; };
  const int64_t anchor = std::ranges::min_element(by_length_, {}, arrival)->first;

  std::vector<Slice> slices;
  int64_t tokens = 0;
  int64_t width = anchor;
  const auto fits = [&](int64_t length) {
    const int64_t area = (std::ssize(slices) + 1) * std::max(width, length);
    return slices.empty() || (area <= max_tokens && area - tokens - length <= kMostPadding * area);
  };
  while (std::ssize(slices) < max_sequences) {
    // Every length between these two has been used up.
    const auto longer = by_length_.lower_bound(anchor);
    const auto shorter = longer == by_length_.begin() ? by_length_.end() : std::prev(longer);
    const bool longer_fits = longer != by_length_.end() && fits(longer->first);
    const bool shorter_fits = shorter != by_length_.end() && fits(shorter->first);
    if (!longer_fits && !shorter_fits) break;

    const bool takes_longer =
        longer_fits && (!shorter_fits || longer->first - anchor <= anchor - shorter->first);
    const auto group = takes_longer ? longer : shorter;
    const Waiting next = group->second.front();
    slices.push_back({.rows = next.rows, .first = next.sequence, .count = 1});
    tokens += group->first;
    width = std::max(width, group->first);
    group->second.pop_front();
    if (group->second.empty()) by_length_.erase(group);
  }
  return slices;
}

}  // namespace stoker
