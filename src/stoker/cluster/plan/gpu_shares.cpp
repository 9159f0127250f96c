#include "stoker/cluster/plan/gpu_shares.h"

#include "stoker/base/error.h"

namespace stoker::cluster {
namespace {

/// 1 / `count`, rounded down to a whole number of `1 / units`.
double share_rounded_down(int count, int units) {
  if (count < 1 || count > kMostTasksPerGpu) {
    throw UsageError("a GPU can be shared by 1 to {} tasks, not {}", kMostTasksPerGpu, count);
  }
  const int share = units / count;
  return static_cast<double>(share) / units;
}

}  // namespace

std::string task_gpu_amount(int tasks_per_gpu) {
  return fmt::format("{:g}", share_rounded_down(tasks_per_gpu, 1'000'000));
}

double ray_gpu_share(int actors_per_gpu) { return share_rounded_down(actors_per_gpu, 10'000); }

}  // namespace stoker::cluster
