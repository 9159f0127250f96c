#include <cmath>

#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "stoker/cluster/plan/executor_layout.h"

namespace stoker::cluster {
namespace {

TEST(GpuShares, RoundDownToTheIntendedTasks) {
  for (int tasks = 1; tasks <= kMostTasksPerGpu; ++tasks) {
    const double amount = std::stod(task_gpu_amount(tasks));
    EXPECT_EQ(std::floor(1 / amount), tasks);
    EXPECT_TRUE(amount == 1 || amount <= 0.5) << "Spark refuses " << amount;
    EXPECT_EQ(10'000 / std::lround(ray_gpu_share(tasks) * 10'000), tasks);
  }
  EXPECT_EQ(task_gpu_amount(1), "1");
  EXPECT_EQ(task_gpu_amount(6), "0.166666");
  EXPECT_THROW(task_gpu_amount(0), UsageError);
  EXPECT_THROW(ray_gpu_share(kMostTasksPerGpu + 1), UsageError);
}

}  // namespace
}  // namespace stoker::cluster
