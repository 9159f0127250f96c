#pragma once

// Runs the GPU's kernels, compiled from the same source, on the CPU.
//
// A block's threads are fibers. Each warp runs as far as it can before the next starts, and shared
// memory and unfinished copies hold NaN, so that a missing barrier or wait gives a wrong result
// every time. Nothing here is thread-safe.

#include <cstddef>
#include <map>
#include <string>

namespace stoker::test::emulator {

struct Kernel {
  int max_threads = 0;
  size_t argument_bytes = 0;
  void (*run_thread)(const void* arguments) = nullptr;
};

/// The entries of module.cu, by name.
std::map<std::string, Kernel>& kernels();

/// Makes kernels behave as if they had a bug, to show that it would be noticed.
struct Sabotage {
  int skipped_barrier = -1;        ///< Each thread skips its nth __syncthreads,
  int skipped_copy_wait = -1;      ///< its nth wait for asynchronous copies,
  int skipped_mbarrier_wait = -1;  ///< for an mbarrier's phase,
  int skipped_wgmma_wait = -1;     ///< and for wgmmas.
  bool skips_warp_barriers = false;
};

struct Launch {
  Kernel kernel;
  const void* arguments = nullptr;
  int blocks = 0;
  int threads = 0;
  int architecture = 0;
  Sabotage sabotage;
  size_t shared_bytes = 0;
};

/// Gives what would have stopped a GPU, or an empty string.
std::string run(const Launch& launch);

}  // namespace stoker::test::emulator
