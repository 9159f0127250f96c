#include "stoker/backend/forward/prefix_cache.h"

#include <gtest/gtest.h>

namespace stoker {
namespace {

TEST(PrefixCache, ComputesAPrefixOnceWhileALaneKeepsIt) {
  PrefixCache<int> cache;
  int computed = 0;
  const auto compute = [&] { return std::make_shared<int>(++computed); };
  std::shared_ptr<const int> kept = cache.find({1, 2}, compute);
  EXPECT_EQ(*cache.find({1, 3}, compute), 2);
  EXPECT_EQ(*cache.find({1, 2}, compute), 1);
  kept.reset();
  EXPECT_EQ(*cache.find({1, 2}, compute), 3);
}

}  // namespace
}  // namespace stoker
