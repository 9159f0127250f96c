#include "stoker/backend/token_batch.h"

#include <set>

#include <gmock/gmock.h>

#include "stoker/backend/trivial_backend.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

TEST(TokenBatch, AppendsSequencesWithAndWithoutTypes) {
  const TokenBatch plain{{1, 2, 3, 4, 5}, {}, {0, 2, 5}};
  const TokenBatch typed{{6, 7}, {0, 1}, {0, 2}};
  TokenBatch batch;
  batch.append(plain, 1, 1);
  EXPECT_TRUE(batch.types.empty());
  batch.append(typed, 0, 1);
  batch.append(plain, 0, 1);
  EXPECT_THAT(batch.ids, ElementsAre(3, 4, 5, 6, 7, 1, 2));
  EXPECT_THAT(batch.types, ElementsAre(0, 0, 0, 0, 1, 0, 0));
  EXPECT_THAT(batch.offsets, ElementsAre(0, 3, 5, 7));
}

TEST(TokenBatch, PixelsTravelWithTheirSequences) {
  TokenBatch images;
  for (const uint8_t shade : {7, 8, 9}) std::ranges::fill(images.add_image(5, 2), shade);
  TokenBatch batch;
  batch.append(images, 1, 2);
  batch.append(images, 0, 1);
  EXPECT_THAT(batch.pixels, ElementsAre(8, 8, 9, 9, 7, 7));
  EXPECT_THAT(batch.offsets, ElementsAre(0, 5, 10, 15));
  EXPECT_EQ(batch.ids, std::vector<int32_t>(15));
}

TEST(TokenBatch, PositionsSkipThePaddingId) {
  const TokenBatch batch{{0, 1, 9, 2, 0, 2}, {}, {0, 4, 6}};
  std::vector<int32_t> positions(6);
  batch.write_positions(std::nullopt, positions.data());
  EXPECT_THAT(positions, ElementsAre(0, 1, 2, 3, 0, 1));
  batch.write_positions(1, positions.data());
  EXPECT_THAT(positions, ElementsAre(2, 1, 3, 4, 2, 3));
}

TEST(TrivialBackend, GivesVariedResultsThatDependOnTheTokensAlone) {
  constexpr std::ptrdiff_t kWidth = 384;
  std::vector<float> results(3 * kWidth);
  make_trivial_backend(kWidth, false, {})
      ->open_lane(0)
      ->run(TokenBatch{{1, 2, 1, 3, 1, 2}, {}, {0, 2, 4, 6}}, results, Cancellation());
  EXPECT_TRUE(std::equal(results.begin(), results.begin() + kWidth, results.begin() + 2 * kWidth));
  EXPECT_GT(std::set(results.begin(), results.end()).size(), 2 * kWidth - 5);
  EXPECT_THAT(results, testing::Each(testing::AllOf(testing::Ge(-1), testing::Lt(1))));
}

}  // namespace
}  // namespace stoker::test
