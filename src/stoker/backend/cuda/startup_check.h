#pragma once

#include <cstddef>
#include <future>
#include <span>
#include <string>
#include <vector>

#include "stoker/backend/cuda/device_batch.h"
#include "stoker/base/error.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// No way of running a model on a GPU, in one precision, gave the CPU's results.
class CheckFailed : public DeviceError {
 public:
  CheckFailed(size_t which, const std::string& message)
      : DeviceError("{}", message), model(which) {}

  size_t model;  ///< Among those that were loaded together.
};

/// Of a check that passed.
struct CheckOutcome {
  double error = 0;
  double bound = 0;
  double cpu_seconds = 0;
  double seconds = 0;  ///< All that it added to a GPU's loading, planning and autotuning included.
  std::vector<int> tuned_ranks = {};  ///< As GemmRunner has them.
};

/// A few built-in sequences and the CPU's fp32 results for them, which a GPU must match before it
/// is given a user's rows. Safe to use from several threads.
class StartupCheck {
 public:
  /// Takes the first few of `sample`. If the transformer shares prefixes, it adds a prefix, and
  /// sequences that branch from them. The CPU computes on a thread of its own, while GPUs load.
  StartupCheck(const Transformer& transformer, const TokenBatch& sample);

  const TokenBatch& batch() const { return batch_; }

  /// The same sequences over and over, as many as fit, and each at least once.
  TokenBatch full_batch(const Transformer& transformer, Capacity capacity) const;

  /// The largest `error` that docs/reference/cuda.md allows.
  double bound(Precision precision) const;

  /// For the results of either batch: the largest distance of a sequence's from the CPU's, relative
  /// to their length. The distance is Euclidean or, for fp32, that of the farthest value. Infinite
  /// if only one of the two is finite. A score's distance is relative to the square root of its
  /// number of tokens. Waits for the CPU.
  double error(const TokenBatch& batch, std::span<const float> results, Precision precision) const;

  double cpu_seconds() const { return reference_.get().seconds; }

 private:
  struct Reference {
    std::vector<std::vector<float>> results;  ///< Of each sequence.
    std::vector<double> lengths;              ///< What each one's distance is relative to.
    double seconds = 0;
  };

  static Reference compute_reference(const Transformer& transformer, const TokenBatch& batch);

  TokenBatch batch_;
  std::shared_future<Reference> reference_;
};

}  // namespace stoker::cuda
