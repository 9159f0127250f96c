#include "stoker/backend/cuda/cuda_backend.h"

#include <algorithm>
#include <future>
#include <utility>

#include "stoker/backend/cuda/gpu.h"

namespace stoker::cuda {
namespace {

/// Passes run in turn, so further lanes would only wait.
constexpr int kMostUsefulLanes = 6;

class GpuLane : public Lane {
 public:
  GpuLane(Gpu& gpu, int index) : gpu_(gpu), index_(index) {}

  void run(const TokenBatch& batch, std::span<float> results,
           const Cancellation& cancellation) override {
    gpu_.run(index_, batch, results, cancellation);
  }

 private:
  Gpu& gpu_;
  int index_;
};

/// Adds `item` to a list in prose, unless it is there.
void list_once(std::string& list, const std::string& item) {
  if ((", " + list + ", ").find(", " + item + ", ") != std::string::npos) return;
  list += list.empty() ? item : ", " + item;
}

std::vector<const GpuInfo*> choose_gpus(const Machine& machine, const std::vector<int>& ordinals) {
  const int count = static_cast<int>(machine.gpus().size());
  for (const int ordinal : ordinals) {
    if (ordinal < count) continue;
    throw DeviceError("there is no cuda:{}; the last visible GPU is cuda:{}", ordinal, count - 1);
  }
  std::vector<const GpuInfo*> chosen;
  for (const GpuInfo& gpu : machine.gpus()) {
    if (ordinals.empty() || std::ranges::count(ordinals, gpu.ordinal) > 0) chosen.push_back(&gpu);
  }
  return chosen;
}

class CudaBackend : public Backend {
 public:
  CudaBackend(const Platform& platform, Workload workload,
              const std::function<TokenBatch()>& sample)
      : machine_(std::make_shared<Machine>(platform)), workload_(std::move(workload)) {
    const BackendOptions& options = workload_.options;
    if (workload_.precision == Precision::kInt16 || workload_.precision == Precision::kInt8) {
      throw UsageError("--precision {} is for CPUs; on a GPU use auto, fp16, bf16 or fp32",
                       name_of(workload_.precision));
    }
    if (options.instruction_set != InstructionSet::kAuto) {
      throw UsageError("--instruction-set is for CPUs");
    }
    const std::vector<const GpuInfo*> chosen = choose_gpus(*machine_, options.device.ordinals);
    machine_->require_kernels();
    workload_.check = std::make_shared<StartupCheck>(workload_.transformer, sample());
    cublas_ = machine_->open_cublas();
    try {
      load(chosen);
    } catch (const CheckFailed& failure) {
      if (workload_.precision == Precision::kFp32) throw;
      load_in_fp32(chosen, failure);
    }
    describe();
  }

  CudaBackend(const CudaBackend& other, const BackendOptions& options)
      : machine_(other.machine_), workload_(other.workload_) {
    workload_.options = options;
    workload_.notify = [](std::string_view) {};  // `info` tells what memory allowed.
    for (const auto& gpu : other.gpus_) gpus_.push_back(std::make_unique<Gpu>(*gpu, workload_));
    describe();
  }

  const BackendInfo& info() const override { return info_; }

  std::unique_ptr<Lane> open_lane(int index) const override {
    return std::make_unique<GpuLane>(lanes_.at(index));
  }

  std::vector<DeviceReading> read_devices() const override {
    std::vector<DeviceReading> readings;
    for (const auto& gpu : gpus_) {
      readings.push_back(machine_->read(gpu->info()));
      readings.back().busy_seconds = gpu->busy_seconds();
    }
    return readings;
  }

  std::shared_ptr<const Backend> rearranged(const BackendOptions& options) const override {
    return std::make_shared<CudaBackend>(*this, options);
  }

  std::optional<double> measure_peak() const override {
    double sum = 0;
    for (const auto& gpu : gpus_) {
      const std::optional<double> peak = gpu->measure_peak();
      if (!peak) return std::nullopt;
      sum += *peak;
    }
    return sum;
  }

 private:
  std::unique_ptr<Gpu> load_one(const GpuInfo& gpu) const {
    gpu.require_supported();
    if (workload_.precision == Precision::kBf16 && !gpu.has_bf16()) {
      throw UsageError("--precision bf16 needs sm_80 or later, and {} is sm_{}; use fp16",
                       gpu.label(), gpu.architecture);
    }
    try {
      return std::make_unique<Gpu>(*machine_, gpu, *cublas_, workload_);
    } catch (const OutOfMemory& error) {
      throw OutOfMemory("{} is out of memory: {}", gpu.label(), error.what());
    } catch (const CheckFailed&) {
      throw;
    } catch (const DeviceError& error) {
      throw DeviceError("{}: {}", gpu.label(), error.what());
    }
  }

  /// All at once, since making a context takes a good part of a second.
  void load(const std::vector<const GpuInfo*>& chosen) {
    std::vector<std::future<std::unique_ptr<Gpu>>> loading;
    loading.reserve(chosen.size());
    for (const GpuInfo* gpu : chosen) {
      loading.push_back(std::async(std::launch::async, [this, gpu] { return load_one(*gpu); }));
    }
    std::vector<std::string> problems;
    for (auto& loaded : loading) {
      try {
        gpus_.push_back(loaded.get());
      } catch (const Error& error) {
        const bool was_last_hope = gpus_.empty() && &loaded == &loading.back();
        if (was_last_hope || !workload_.options.device.ordinals.empty()) throw;
        problems.emplace_back(error.what());
      }
    }
    // Only now, since after a failure all of them may be loaded again in fp32.
    for (const std::string& problem : problems) workload_.notify("passing over a GPU: " + problem);
  }

  /// The last step back, for when no 16-bit path passes the check.
  void load_in_fp32(const std::vector<const GpuInfo*>& chosen, const CheckFailed& failure) {
    gpus_.clear();
    workload_.widened = true;
    workload_.precision = Precision::kFp32;
    try {
      load(chosen);
    } catch (const DeviceError& error) {
      throw DeviceError("{}; {}", failure.what(), error.what());
    }
    workload_.notify(fmt::format("{}; it runs, far more slowly, in fp32", failure.what()));
  }

  void describe() {
    info_.precision = workload_.precision;
    info_.widened = workload_.widened;
    if (workload_.optimizations.whole_tail_batches) info_.concurrent_batches = std::ssize(gpus_);
    info_.output_width = workload_.transformer.output_width();
    info_.per_token = workload_.transformer.per_token();
    info_.lanes_use_cores = false;
    info_.most_lanes = kMostUsefulLanes;
    int most_lanes = 0;
    for (const auto& gpu : gpus_) {
      info_.device +=
          fmt::format("{}{}", info_.device.empty() ? "cuda:" : ",", gpu->info().ordinal);
      list_once(info_.processor, gpu->info().name);
      list_once(info_.instruction_set,
                fmt::format("sm_{}{}", gpu->info().architecture,
                            gpu->fell_back() || info_.widened ? " (fallback)" : ""));
      const Budget budget = gpu->budget();
      info_.batch_tokens = std::max(info_.batch_tokens, budget.batch_tokens());
      info_.batch_size = std::max(info_.batch_size, budget.capacity().sequences);
      most_lanes = std::max(most_lanes, gpu->lanes());
    }
    // Dealt out in turn, so that the first few batches go to different GPUs.
    for (int lane = 0; lane < most_lanes; ++lane) {
      for (const auto& gpu : gpus_) {
        if (lane < gpu->lanes()) lanes_.emplace_back(*gpu, lane);
      }
    }
    info_.lanes = static_cast<int>(lanes_.size());
  }

  std::shared_ptr<Machine> machine_;
  Workload workload_;
  std::unique_ptr<const Cublas> cublas_;
  std::vector<std::unique_ptr<Gpu>> gpus_;
  std::vector<GpuLane> lanes_;
  BackendInfo info_;
};

}  // namespace

std::shared_ptr<const Backend> make_backend(const Transformer& transformer, int max_sequence_tokens,
                                            const BackendOptions& options, const Notify& notify,
                                            const std::function<TokenBatch()>& sample,
                                            const Platform& platform) {
  const bool may_use_cpu = options.device.kind == DeviceChoice::Kind::kAuto;
  const Precision precision =
      options.precision == Precision::kAuto ? Precision::kFp16 : options.precision;
  try {
    return std::make_shared<CudaBackend>(platform,
                                         Workload{transformer, max_sequence_tokens, options,
                                                  precision, notify, platform.optimizations},
                                         sample);
  } catch (const OutOfMemory& error) {
    // Memory comes free again, and a job that is tried again is better than one a hundred times
    // slower.
    throw DeviceError("{}{}", error.what(), may_use_cpu ? "; --device cpu runs without it" : "");
  } catch (const NoGpu& error) {
    if (may_use_cpu) return nullptr;
    throw DeviceError("--device cuda: {}{}", error.what(),
                      platform.kernels.empty() ? fmt::format("; also, {}", kNoKernels) : "");
  } catch (const UsageError& error) {
    if (!may_use_cpu) throw;
    notify(fmt::format("using the CPU, not the GPU: {}", error.what()));
  } catch (const DeviceError& error) {
    if (!may_use_cpu) throw DeviceError("--device cuda: {}", error.what());
    notify(fmt::format("using the CPU, not the GPU: {}", error.what()));
  }
  return nullptr;
}

}  // namespace stoker::cuda
