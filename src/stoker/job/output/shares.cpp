#include "stoker/job/output/shares.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace stoker {
namespace {

/// Every shard must reach the same answer, so this file decides in exact integers.
using Wide = __int128;

/// Of the shard that has most of a partition. One with less than 1/32 of that gets no parts, which
/// saves it from reading the partition for next to nothing.
constexpr int64_t kFullWeight = 1 << 20;
constexpr int64_t kLeastWeight = kFullWeight / 32;

}  // namespace

PartitionShare::PartitionShare(int64_t partition, std::vector<int64_t> weights, size_t own)
    : partition_(partition), weights_(std::move(weights)), dealt_(weights_.size()), own_(own) {}

double PartitionShare::fraction() const {
  return static_cast<double>(weights_[own_]) / std::reduce(weights_.begin(), weights_.end());
}

int64_t PartitionShare::next_part() {
  // The Sainte-Laguë rule: the next part goes to the highest weight / (2 · parts so far + 1).
  while (true) {
    size_t best = 0;
    for (size_t other = 1; other < weights_.size(); ++other) {
      if (Wide{weights_[other]} * (2 * dealt_[best] + 1) >
          Wide{weights_[best]} * (2 * dealt_[other] + 1)) {
        best = other;
      }
    }
    ++dealt_[best];
    const int64_t part = next_part_++;
    if (best == own_) return part;
  }
}

std::vector<PartitionShare> shares_of(const std::vector<int64_t>& partition_bytes, Shard shard) {
  // The line is measured in 1/shard.count bytes, and an empty partition has a place on it too.
  const Wide share_length =
      std::reduce(partition_bytes.begin(), partition_bytes.end()) + std::ssize(partition_bytes);
  std::vector<PartitionShare> shares;
  Wide end = 0;
  for (int64_t partition = 0; partition < std::ssize(partition_bytes); ++partition) {
    const Wide begin = std::exchange(end, end + Wide{partition_bytes[partition] + 1} * shard.count);
    const auto first = static_cast<int>(begin / share_length);
    const auto last = static_cast<int>((end - 1) / share_length);
    if (shard.index < first || shard.index > last) continue;

    std::vector<int64_t> weights;
    for (int index = first; index <= last; ++index) {
      weights.push_back(static_cast<int64_t>(std::min(end, (index + 1) * share_length) -
                                             std::max(begin, index * share_length)));
    }
    const int64_t longest = std::ranges::max(weights);
    for (int64_t& weight : weights) {
      weight = static_cast<int64_t>(Wide{weight} * kFullWeight / longest);
      if (weight < kLeastWeight) weight = 0;
    }
    const size_t own = shard.index - first;
    if (weights[own] > 0) shares.emplace_back(partition, std::move(weights), own);
  }
  return shares;
}

}  // namespace stoker
