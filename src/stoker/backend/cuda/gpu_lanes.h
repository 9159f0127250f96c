#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/gpu.h"
#include "stoker/backend/cuda/startup_check.h"
#include "stoker/base/cancellation.h"

namespace stoker::cuda {

/// The lanes of one GPU, each of which takes a batch of any of its models.
///
/// A lane uploads and downloads on a stream of its own, and queues its forward pass on the GPU's
/// one compute stream. So transfers overlap computing, passes run back to back in the order they
/// came, and all lanes share the weights and the scratch memory. Passes that ran side by side would
/// tend to end together, and leave the GPU idle while every lane was on the host.
class GpuLanes {
 public:
  /// The replicas are of one GPU, and the budget is for their models, in the same order. It shrinks
  /// until it fits. Throws OutOfMemory if the smallest batch does not.
  GpuLanes(std::vector<std::shared_ptr<Replica>> replicas, Budget budget, Notify notify);
  ~GpuLanes();

  /// For replicas that were just loaded: each gives up optimizations, one after another, until it
  /// passes `check`. Throws CheckFailed if one does not give the CPU's results without any.
  void choose_optimizations();

  /// Plans and autotunes the GEMMs, and compares a small and a full batch with the CPU's results.
  /// Throws DeviceError if they are too far apart, or cannot be computed.
  CheckOutcome check(size_t model);

  const GpuInfo& info() const { return gpu_.context.gpu(); }
  const std::shared_ptr<Replica>& replica(size_t model) const { return replicas_[model]; }

  /// Not while a lane runs, since that may shrink it.
  const Budget& budget() const { return budget_; }

  /// Its busy time is that of these lanes' forward passes, for all models, by the GPU's own clock.
  DeviceReading read() const;

  /// As Backend::measure_peak.
  std::optional<double> measure_peak(size_t model) const;

  /// As Lane::run, but for a batch of any size. Different lanes may run at once.
  void run(size_t model, int lane, const TokenBatch& batch, std::span<float> results,
           const Cancellation& cancellation);

 private:
  struct LaneBuffers;

  enum class Purpose {
    kUsual,
    kAutotuning,  ///< At load. Its results have no meaning.
    kFp32,        ///< For rows that overflowed fp16.
  };

  /// Which model a forward pass is of, where it runs and what for.
  struct Pass {
    size_t model;
    LaneBuffers& lane;
    Purpose purpose = Purpose::kUsual;
    const DevicePrefix* prefix = nullptr;  ///< Null if the batch computes its own.
  };

  void allocate_buffers();
  CheckOutcome choose_optimizations(size_t model);

  std::vector<float> results_of(Pass pass, const TokenBatch& batch,
                                const Cancellation& cancellation = {});
  void run_in_pieces(Pass pass, const TokenBatch& batch, std::span<float> results,
                     const Cancellation& cancellation);
  void redo_overflowed_rows(Pass pass, const TokenBatch& batch, std::span<float> results,
                            const Cancellation& cancellation);

  /// The batch's prefix, which is computed if no lane holds it. Null if it is not to be cached.
  std::shared_ptr<const DevicePrefix> find_prefix(Pass pass, const TokenBatch& batch);

  /// These return false if the batch must be cut or laid out anew.
  bool run_piece(Pass pass, const TokenBatch& batch, const BatchLayout& layout, float* results);
  bool enqueue(Pass pass, const DeviceBatch& batch);

  /// Where the results of `sequence` start among its batch's; one past the last gives their size.
  size_t result_offset(Pass pass, const TokenBatch& batch, int sequence) const;

  /// These need the GPU's mutex.
  Capacity capacity_for(Pass pass) const;
  void make_room(Pass pass, const OutOfMemory& cause);
  void stop_caching();

  std::vector<std::shared_ptr<Replica>> replicas_;
  Gpu& gpu_;
  Budget budget_;
  Notify notify_;
  size_t scratch_bytes_ = 0;     ///< The budget's, or more for a prefix or for rows in fp32.
  bool caches_prefixes_ = true;  ///< Until memory runs out.
  std::vector<std::unique_ptr<LaneBuffers>> lanes_;

  /// The last prefix of each lane and model, which keeps it in the cache. The GPU's mutex guards
  /// it, so a pass that is queued needs a hold of its own.
  std::map<std::pair<const LaneBuffers*, size_t>, std::shared_ptr<const DevicePrefix>> prefixes_;
  std::atomic<double> busy_seconds_ = 0;
};

}  // namespace stoker::cuda
