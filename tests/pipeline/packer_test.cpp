#include "stoker/pipeline/packer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stoker {
namespace {

using testing::ElementsAre;

/// The sequences in each batch of 100 tokens, for texts that each have `questions` of 5 tokens.
std::vector<int> batches_of_questions(const std::vector<int>& text_lengths, int questions) {
  BranchRows rows;
  TokenBatch& batch = rows.prepared.tokens();
  for (const int length : text_lengths) {
    const int word = batch.sequences();
    for (int question = 1; question <= questions; ++question) {
      batch.ids.insert(batch.ids.end(), length, word);
      batch.ids.insert(batch.ids.end(), 5, -question);
      batch.offsets.push_back(static_cast<int32_t>(batch.ids.size()));
    }
    rows.prepared.first_sequence.push_back(batch.sequences());
  }
  rows.computed = {batch, /*shares_prefixes=*/true};

  BackendInfo backend;
  backend.batch_tokens = backend.batch_size = 100;
  Packer packer(backend);
  packer.push(rows);
  std::vector<int> counts;
  while (!packer.empty()) counts.push_back(packer.take().front().count);
  return counts;
}

TEST(Packer, CountsSharedTokensOnce) {
  EXPECT_THAT(batches_of_questions({30, 30, 30}, 4), ElementsAre(8, 4));
}

TEST(Packer, EndsABatchEarlyRatherThanComputeATextAgain) {
  EXPECT_THAT(batches_of_questions({50, 20}, 4), ElementsAre(4, 4));
}

TEST(Packer, KeepsALongTextWithAllItsQuestions) {
  EXPECT_THAT(batches_of_questions({500, 300}, 10), ElementsAre(10, 10));
}

TEST(Packer, GrowsABatchOnlyInProportionToWhatIsShared) {
  EXPECT_THAT(batches_of_questions({50}, 70), ElementsAre(30, 30, 10));
}

}  // namespace
}  // namespace stoker
