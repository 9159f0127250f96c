// The real kernels, compiled for the CPU.

#include "cuda/emulator/hopper_instructions.h"
#include "cuda/emulator/instructions.h"
// Only after the instructions:
#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// The same sums in the same order, with one switch of fibers for each lane instead of five: those
/// would take most of the tests' time. Sums over fewer lanes run as they are written.
template <>
inline float sum_over_lanes<kWarpThreads>(float x) {
  emulator::execute_in_warp(
      [](const Lanes& lanes) {
        const auto at = [&](int lane) -> float& { return *static_cast<float*>(lanes[lane]); };
        for (int step = kWarpThreads / 2; step > 0; step /= 2) {
          for (int lane = 0; lane < step; ++lane) at(lane) += at(lane + step);
        }
        for (int lane = 1; lane < kWarpThreads; ++lane) at(lane) = at(0);
      },
      &x);
  return x;
}

}  // namespace stoker::cuda

#include "stoker/backend/cuda/kernels/module.cu"  // NOLINT(bugprone-suspicious-include)
