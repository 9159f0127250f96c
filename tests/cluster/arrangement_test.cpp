#include "stoker/cluster/plan/arrangement.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

namespace stoker::cluster {
namespace {

using Sizes = std::vector<int64_t>;

std::string arranged(const Sizes& sizes, int slots, int64_t wanted) {
  const Arrangement chosen = arrange_partitions(sizes, slots, wanted);
  return fmt::format("{} {}", name_of(chosen.action), chosen.count);
}

TEST(BusyShare, CountsSkewAndTheLastWave) {
  EXPECT_DOUBLE_EQ(busy_share(Sizes{5, 5, 5, 5}, 2), 1);
  EXPECT_DOUBLE_EQ(busy_share(Sizes{5, 5, 5}, 2), 0.75);
  EXPECT_DOUBLE_EQ(busy_share(Sizes{4, 2, 2}, 2), 1);
  EXPECT_DOUBLE_EQ(busy_share(Sizes{2, 2, 4}, 2), 8.0 / 12);
  EXPECT_DOUBLE_EQ(busy_share(Sizes{7}, 4), 0.25);
  EXPECT_DOUBLE_EQ(busy_share(Sizes{0, 0}, 2), 0);
}

TEST(Coalescing, JoinsNeighboursAndNeverAdds) {
  EXPECT_EQ(coalesced(Sizes{1, 2, 4, 8, 16}, 2), (Sizes{3, 28}));
  EXPECT_EQ(coalesced(Sizes{1, 2}, 5), (Sizes{1, 2}));
}

TEST(Arranging, ShufflesOnlyWhatIsSkewedOrTooFew) {
  EXPECT_EQ(arranged(Sizes(8, 100), 4, 8), "keep 8");
  EXPECT_EQ(arranged(Sizes(8, 100), 4, 400), "keep 8");
  EXPECT_EQ(arranged(Sizes(200, 100), 4, 18), "coalesce 16");
  EXPECT_EQ(arranged({9, 0, 9, 0}, 2, 4), "coalesce 2");
  EXPECT_EQ(arranged(Sizes(5, 100), 4, 5), "repartition 4");
  EXPECT_EQ(arranged({1380, 120}, 2, 2), "repartition 2");
  EXPECT_EQ(arranged({0, 1000, 0, 0}, 4, 8), "repartition 8");
  EXPECT_EQ(arranged({}, 4, 0), "repartition 4");
  EXPECT_EQ(arranged({1}, 7, int64_t{1} << 40), "repartition 99995");
}

}  // namespace
}  // namespace stoker::cluster
