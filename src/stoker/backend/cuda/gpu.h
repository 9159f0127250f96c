#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/device_transformer.h"
#include "stoker/backend/cuda/profiler.h"
#include "stoker/backend/cuda/startup_check.h"
#include "stoker/base/cancellation.h"

namespace stoker::cuda {

/// What to load on each GPU.
struct Workload {
  Transformer transformer;
  int max_sequence_tokens = 0;
  BackendOptions options;
  Precision precision = Precision::kFp16;
  Notify notify;
  Optimizations optimizations;
  std::shared_ptr<const StartupCheck> check = nullptr;
  bool widened = false;  ///< As BackendInfo has it.
};

/// The device memory that a Gpu allocates under this budget. It needs no GPU to tell.
size_t memory_needed(const Transformer& transformer, Precision precision, const GpuInfo& gpu,
                     const Budget& budget);

/// A model on one GPU, with its lanes.
///
/// A lane uploads and downloads on a stream of its own, and queues its forward pass on the GPU's
/// one compute stream. So transfers overlap computing, passes run back to back in the order they
/// came, and all lanes share the weights and the scratch memory. Passes that ran side by side would
/// tend to end together, and leave the GPU idle while every lane was on the host.
class Gpu {
 public:
  /// The arguments must outlive this. Throws OutOfMemory if the smallest batch does not fit, and
  /// CheckFailed if even the plainest path does not give the CPU's results.
  Gpu(const Machine& machine, const GpuInfo& info, const Cublas& cublas, const Workload& workload);

  /// Other lanes and another budget, on the weights of `other`. Both must outlive this.
  Gpu(const Gpu& other, const Workload& workload);
  ~Gpu();

  const GpuInfo& info() const { return shared_->context.gpu(); }
  int lanes() const { return static_cast<int>(slots_.size()); }
  Budget budget() const;

  /// Whether a check at load made it give up some speed.
  bool fell_back() const { return shared_->fell_back || !shared_->weights->passed_self_check(); }

  /// Time so far between the start and the end of forward passes, by the GPU's own clock.
  double busy_seconds() const { return busy_seconds_; }

  /// As Backend::measure_peak.
  std::optional<double> measure_peak() const;

  /// As Lane::run, but for a batch of any size. Different lanes may run at once.
  void run(int lane, const TokenBatch& batch, std::span<float> results,
           const Cancellation& cancellation);

 private:
  struct Slot;

  /// What is loaded once, whatever the lanes and the budget.
  struct Shared {
    Shared(const Machine& machine, const GpuInfo& info) : context(machine, info) {}

    Context context;

    /// Guards the rest, and each Gpu's budget. It is held while a pass is queued, not while it
    /// runs.
    std::mutex mutex;
    std::unique_ptr<Stream> compute;
    std::unique_ptr<GemmRunner> gemms;
    std::unique_ptr<DeviceTransformer> weights;
    std::unique_ptr<DeviceTransformer> fp32_weights;
    std::unique_ptr<Profiler> profiler;  ///< Null unless one is asked for.
    std::atomic<bool> fp32_is_checked = false;

    /// These two are settled at load, and need no guard.
    Optimizations optimizations;
    bool fell_back = false;
  };

  enum class Pass {
    kUsual,
    kAutotuning,  ///< At load. Its results have no meaning.
    kFp32,        ///< For rows that overflowed fp16.
  };

  void load_weights(const Cublas& cublas);
  void allocate_buffers();

  /// Gives up optimizations, one after another, until `check_path` passes.
  CheckOutcome choose_path();

  /// Plans and autotunes the GEMMs, and compares a small and a full batch with the CPU's results.
  /// Throws DeviceError if they are too far apart, or cannot be computed.
  CheckOutcome check_path();

  std::vector<float> results_of(Slot& slot, Pass pass, const TokenBatch& batch,
                                const Cancellation& cancellation = {});
  void run_in_pieces(Slot& slot, Pass pass, const TokenBatch& batch, std::span<float> results,
                     const Cancellation& cancellation);
  void redo_overflowed_rows(Slot& slot, const TokenBatch& batch, std::span<float> results,
                            const Cancellation& cancellation);

  /// These return false if the batch must be cut smaller.
  bool run_piece(Slot& slot, Pass pass, const TokenBatch& batch, float* results);
  bool enqueue(Slot& slot, Pass pass, const DeviceBatch& batch);

  /// Where the results of `sequence` start among its batch's; one past the last gives their size.
  size_t result_offset(const TokenBatch& batch, int sequence) const;

  static Capacity capacity_for(Pass pass, const Budget& budget);

  /// These need the mutex.
  DeviceTransformer& weights_for(Pass pass);
  void make_room(Pass pass, const OutOfMemory& cause);

  const Workload& workload_;
  std::shared_ptr<Shared> shared_;
  std::vector<std::unique_ptr<Slot>> slots_;
  std::atomic<double> busy_seconds_ = 0;
  Budget budget_;
};

}  // namespace stoker::cuda
