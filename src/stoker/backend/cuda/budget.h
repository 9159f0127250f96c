#pragma once

#include "stoker/backend/cuda/device_batch.h"
#include "stoker/backend/cuda/machine.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// How much work one GPU holds at a time. It starts as what is fastest, or what the user asked for,
/// and shrinks until memory allows it.
class Budget {
 public:
  Budget(const Transformer& transformer, int max_sequence_tokens, const BackendOptions& options,
         Precision precision, const GpuInfo& gpu, const Optimizations& optimizations = {});

  int lanes() const { return lanes_; }
  int batch_tokens() const { return batch_tokens_; }

  /// Room for a batch, and for the longest sequence alone.
  Capacity capacity() const;

  /// Room for little more than the longest sequence.
  Capacity least_capacity() const;

  /// These return false if nothing is left to give up. `shrink` gives up what costs least speed.
  bool shrink();
  bool shrink_batches();

 private:
  int max_sequence_tokens_;
  int lanes_;
  int batch_tokens_;
  int batch_size_;
};

/// How much of a GPU's memory to use at most, given how much is free.
int64_t memory_allowance(const BackendOptions& options, const GpuInfo& gpu, int64_t free_bytes);

}  // namespace stoker::cuda
