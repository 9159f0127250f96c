#include "stoker/pipeline/length_groups.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include <gmock/gmock.h>

namespace stoker::test {
namespace {

using testing::ElementsAre;

BranchRows batch_of_lengths(const std::vector<int>& lengths) {
  BranchRows batch;
  std::vector<int32_t>& offsets = batch.prepared.tokens().offsets;
  for (const int length : lengths) offsets.push_back(offsets.back() + length);
  return batch;
}

std::vector<int> sequences_taken(LengthGroups& groups, int max_tokens, int max_sequences) {
  std::vector<int> sequences;
  for (const Slice& slice : groups.take(max_tokens, max_sequences)) {
    sequences.push_back(slice.first);
  }
  return sequences;
}

TEST(LengthGroups, TakesTheOldestWithThoseNearestInLength) {
  BranchRows batch = batch_of_lengths({50, 5, 47, 51, 200, 5, 50});
  LengthGroups groups;
  groups.add(batch);
  EXPECT_THAT(sequences_taken(groups, 1000, 3), ElementsAre(0, 6, 3));
  EXPECT_THAT(sequences_taken(groups, 1000, 9), ElementsAre(1, 5));
  EXPECT_THAT(sequences_taken(groups, 1000, 9), ElementsAre(2));
  EXPECT_THAT(sequences_taken(groups, 100, 9), ElementsAre(4));
}

TEST(LengthGroups, EverySequenceIsTakenOnceWithUnderATenthOfPadding) {
  constexpr int kMaxTokens = 1024;
  std::mt19937 random(7);
  std::lognormal_distribution<double> distribution(3.5, 0.8);
  std::vector<int> lengths(5000);
  for (int& length : lengths) length = std::clamp(static_cast<int>(distribution(random)), 1, 512);
  BranchRows batch = batch_of_lengths(lengths);
  LengthGroups groups;
  groups.add(batch);

  std::vector<bool> is_taken(lengths.size());
  int batches = 0;
  for (size_t taken = 0; taken < lengths.size(); ++batches) {
    const std::vector<int> sequences = sequences_taken(groups, kMaxTokens, kMaxTokens);
    ASSERT_EQ(sequences.at(0), std::ranges::find(is_taken, false) - is_taken.begin());
    int tokens = 0;
    int width = 0;
    for (const int sequence : sequences) {
      ASSERT_FALSE(is_taken[sequence]);
      is_taken[sequence] = true;
      tokens += lengths[sequence];
      width = std::max(width, lengths[sequence]);
    }
    taken += sequences.size();
    EXPECT_LE(width * std::ssize(sequences), kMaxTokens);
    EXPECT_GT(tokens, 0.9 * width * std::ssize(sequences));
  }
  EXPECT_GT(std::accumulate(lengths.begin(), lengths.end(), 0), 0.8 * kMaxTokens * batches);
}

}  // namespace
}  // namespace stoker::test
