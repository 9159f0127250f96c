#pragma once

// The fractions of a GPU that make a scheduler put a given number of tasks on it.

#include <string>

namespace stoker::cluster {

inline constexpr int kMostTasksPerGpu = 64;

/// `spark.task.resource.gpu.amount`. Spark runs floor(1 / amount) tasks, so 1/6 is "0.166666": the
/// nearer 0.1667 would give five. Both of these throw UsageError outside 1 to kMostTasksPerGpu.
std::string task_gpu_amount(int tasks_per_gpu);

/// An actor's `num_gpus`, which Ray counts in ten-thousandths.
double ray_gpu_share(int actors_per_gpu);

}  // namespace stoker::cluster
