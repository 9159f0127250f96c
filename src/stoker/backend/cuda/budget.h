#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/backend/cuda/device_batch.h"
#include "stoker/backend/cuda/machine.h"
#include "stoker/backend/cuda/workload.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// The device memory that forward passes work in.
struct BufferBytes {
  size_t scratch = 0;  ///< Once for the GPU.
  size_t input = 0;    ///< For each lane, as are the results.
  size_t results = 0;

  size_t total(int lanes) const { return scratch + lanes * (input + results); }
};

/// How much work one GPU holds at a time: its lanes, and a batch size for each of its models. It
/// starts as what is fastest, or what the user asked for, and shrinks until memory allows it. It
/// needs no GPU. A `model` is an index into the workloads, of which there must be at least one.
class Budget {
 public:
  Budget(std::vector<Workload> workloads, std::optional<int> lanes, const GpuInfo& gpu,
         const Optimizations& optimizations = {});

  int lanes() const { return lanes_; }
  int batch_tokens(size_t model) const { return models_[model].batch_tokens; }

  /// Room for a batch, and for the longest sequence alone.
  Capacity capacity(size_t model) const;

  /// Room for little more than the longest sequence.
  Capacity least_capacity(size_t model) const;

  /// The models take turns in the same buffers, so each is as large as any one model needs.
  BufferBytes buffers() const;

  /// All that the GPU allocates: every model's weights, cuBLASLt's workspace and the buffers. A
  /// job's prefix is cached only in memory that is left over.
  size_t memory_needed() const;

  /// The model whose batches need the most memory.
  size_t largest() const;

  /// Gives up what costs least speed. Returns false if nothing is left to give up.
  bool shrink();

  /// Halves the batches of the largest model that can have smaller ones, and returns it.
  std::optional<size_t> shrink_batches();

 private:
  struct Batches {
    Workload workload;
    int batch_tokens;
    int batch_size;
  };

  BufferBytes buffers_of(size_t model) const;
  std::optional<size_t> largest_shrinkable() const;

  /// The models, by the memory that their batches need, the most first.
  std::vector<size_t> by_size() const;

  std::vector<Batches> models_;
  int lanes_;
  size_t workspace_bytes_;
};

/// How much of a GPU's memory to use at most, given how much is free.
int64_t memory_allowance(const RuntimeOptions& options, const GpuInfo& gpu, int64_t free_bytes);

}  // namespace stoker::cuda
