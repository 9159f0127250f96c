#include <algorithm>
#include <future>
#include <vector>

#include "stoker/backend/cpu/matmul.h"
#include "stoker/base/clock.h"

namespace stoker::cpu {
namespace {

/// Deep, so that storing the accumulators costs next to nothing.
constexpr int kPeakDepth = 1024;
constexpr int kPeakTrials = 16;
constexpr double kPeakTrialSeconds = 0.003;

/// For `side` rows and as many outputs.
double core_peak(const Kernels& kernels, Precision precision, int side) {
  Arena arena;
  const Rows<float> values = arena.rows<float>(side, kPeakDepth);
  for (int row = 0; row < side; ++row) {
    for (int i = 0; i < kPeakDepth; ++i) values[row][i] = static_cast<float>((row + i) % 7 - 3);
  }
  const auto matmul =
      make_matmul(kernels, precision, values, arena.allocate<float>(side + kLineWords), arena);
  const Rows<float> out = arena.rows<float>(side, side);
  Operand operand(arena, kPeakDepth);
  matmul->load(values, operand);

  double best = 0;
  for (int trial = 0; trial < kPeakTrials; ++trial) {
    const Stopwatch watch;
    int matmuls = 0;
    for (; matmuls == 0 || watch.seconds() < kPeakTrialSeconds; ++matmuls) {
      matmul->multiply(operand, Activation::kIdentity, Merge::kReplace, out);
    }
    best = std::max(best, matmuls / watch.seconds() * side * side * kPeakDepth);
  }
  return best;
}

}  // namespace

double measure_peak(const Kernels& kernels, Precision precision, int cores) {
  std::vector<std::future<double>> peaks(cores);
  for (std::future<double>& peak : peaks) {
    // The smaller fits any second-level cache; AMX needs the larger.
    peak = std::async(std::launch::async, [&] {
      return std::max(core_peak(kernels, precision, kMaxBlockRows / 8),
                      core_peak(kernels, precision, kMaxBlockRows));
    });
  }
  double sum = 0;
  for (std::future<double>& peak : peaks) sum += peak.get();
  return sum;
}

}  // namespace stoker::cpu
