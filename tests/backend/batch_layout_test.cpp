#include "stoker/backend/forward/batch_layout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "stoker/backend/shared_tokens.h"
#include "support/random_transformer.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

Transformer tiny_language_model(RandomWeights& random) {
  Transformer transformer = random.like_llama({.hidden = 4, .layers = 1, .vocabulary = 3});
  transformer.lm_head = random.linear(3, 4);
  return transformer;
}

TEST(BatchLayout, ComputesARowsTextOnceAndNoInstructionOrLastToken) {
  RandomWeights random;
  // The instruction is 1 2. The texts are 3 4 and 3 5, and the labels 6, 7 8 and 7 9.
  TokenBatch batch;
  batch.prefix = std::make_shared<std::vector<int32_t>>(std::vector{1, 2});
  for (const int word : {4, 5}) {
    for (const std::vector<int>& label : {std::vector{6}, {7, 8}, {7, 9}}) {
      batch.ids.insert(batch.ids.end(), {1, 2, 3, word});
      batch.ids.insert(batch.ids.end(), label.begin(), label.end());
      batch.offsets.push_back(static_cast<int32_t>(batch.ids.size()));
      batch.scored.push_back(static_cast<int32_t>(label.size()));
    }
  }
  const BatchLayout layout(tiny_language_model(random), batch, /*uses_cache=*/true);
  EXPECT_THAT(layout.ids, ElementsAre(3, 4, 7, 5, 7));
  EXPECT_THAT(layout.positions, ElementsAre(2, 3, 4, 3, 4));
  EXPECT_THAT(layout.pooled_tokens, ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(layout.cached_tokens, 2);

  const ComputedTokens counts(batch, /*shares_prefixes=*/true);
  EXPECT_EQ(counts.total(), 5);
  EXPECT_EQ(counts.repeated(2), 3);
  EXPECT_EQ(counts.repeated(3), 1);
}

TEST(BatchLayout, EveryTargetFollowsItsOwnSequencesTokens) {
  RandomWeights random;
  const Transformer transformer = tiny_language_model(random);
  for (int trial = 0; trial < 200; ++trial) {
    const TokenBatch batch = random.sharing_batch(transformer, 20, 12);
    const BatchLayout layout(transformer, batch, /*uses_cache=*/trial % 2 == 0);
    std::vector<int32_t> rows = layout.ids;
    rows.insert(rows.end(), batch.prefix->begin(), batch.prefix->begin() + layout.cached_tokens);
    for (int s = 0; s < batch.sequences(); ++s) {
      ASSERT_EQ(layout.target_offsets[s + 1] - layout.target_offsets[s], batch.scored[s]);
      for (int i = 0; i < batch.scored[s]; ++i) {
        const ScoredToken target = layout.targets[layout.target_offsets[s] + i];
        const int row = layout.pooled_tokens.at(target.pooled);
        const auto holder = std::ranges::find_if(layout.segments, [&](const Segment& segment) {
          return row >= segment.first_row && row < segment.first_row + segment.rows;
        });
        std::vector<int32_t> seen;
        for (int position = 0; position <= layout.positions[row]; ++position) {
          seen.push_back(rows.at(layout.row_at(holder - layout.segments.begin(), position)));
        }
        seen.push_back(target.id);
        const auto wanted = batch.sequence(s).first(batch.length(s) - batch.scored[s] + i + 1);
        ASSERT_EQ(seen, std::vector(wanted.begin(), wanted.end()));
      }
    }
    if (trial % 2 == 0) {
      EXPECT_EQ(ComputedTokens(batch, true).total(), layout.shape().tokens);
    }
  }
}

TEST(BatchLayout, ElidedTokensChangeNothingWhereverABatchBegins) {
  RandomWeights random;
  const Transformer transformer = tiny_language_model(random);
  for (int trial = 0; trial < 100; ++trial) {
    const TokenBatch whole = random.sharing_batch(transformer, 20, 12);
    TokenBatch shorter{.ids = {}, .types = {}, .scored = whole.scored, .prefix = whole.prefix};
    for (int s = 0; s < whole.sequences(); ++s) {
      const auto ids = whole.sequence(s).first(whole.length(s) - 1);
      const auto end = std::ranges::mismatch(ids, whole.sequence(std::max(s - 1, 0))).in1;
      shorter.elided.push_back(s == 0 ? 0 : static_cast<int>(end - ids.begin()) / (1 + trial % 2));
      const auto own = whole.sequence(s).subspan(shorter.elided.back());
      shorter.ids.insert(shorter.ids.end(), own.begin(), own.end());
      shorter.offsets.push_back(static_cast<int32_t>(shorter.ids.size()));
    }
    const auto layout_of = [&](const TokenBatch& batch) {
      TokenBatch pieces;
      pieces.append(batch, trial % 10, 10);
      pieces.append(batch, 5, 3);
      const BatchLayout layout(transformer, pieces, /*uses_cache=*/true);
      return std::tuple(layout.ids, layout.positions, layout.pooled_tokens, layout.cached_tokens);
    };
    EXPECT_EQ(layout_of(shorter), layout_of(whole));
  }
}

TEST(BatchLayout, SharesNothingWhereEveryTokenIsPooledOrSeesTheLaterOnes) {
  RandomWeights random;
  const TokenBatch batch{.ids = {1, 2, 0, 1, 2, 1}, .types = {}, .offsets = {0, 3, 6}};
  Transformer transformer = random.like_llama({.hidden = 4, .layers = 1});
  EXPECT_THAT(BatchLayout(transformer, batch).ids, ElementsAre(1, 2, 0, 1));
  transformer.pooling = {Pooling::kMean};
  EXPECT_EQ(BatchLayout(transformer, batch).ids, batch.ids);
  transformer.pooling = {Pooling::kLast};
  transformer.layers[0].attention.mask.causal = false;
  EXPECT_EQ(BatchLayout(transformer, batch).ids, batch.ids);
}

}  // namespace
}  // namespace stoker::test
