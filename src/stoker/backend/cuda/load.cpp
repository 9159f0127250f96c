#include "stoker/backend/cuda/load.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "stoker/backend/cuda/cuda_backend.h"
#include "stoker/backend/cuda/kernels.h"
#include "stoker/base/transformed.h"

namespace stoker::cuda {
namespace {

using Backends = std::vector<std::shared_ptr<const Backend>>;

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

void require_precision(const Workload& workload, const GpuInfo& gpu) {
  const Precision precision = workload.precision();
  if (precision == Precision::kInt16 || precision == Precision::kInt8) {
    throw UsageError("{}--precision {} is for CPUs; on a GPU use auto, fp16, bf16 or fp32",
                     workload.prefix, name_of(precision));
  }
  if (precision == Precision::kBf16 && !gpu.has_bf16()) {
    throw UsageError("{}--precision bf16 needs sm_80 or later, and {} is sm_{}; use fp16",
                     workload.prefix, gpu.label(), gpu.architecture);
  }
}

void announce_cpu(const Notify& notify, std::string_view reason) {
  notify(fmt::format("using the CPU, not the GPU: {}", reason));
}

/// After one model fails, all are loaded again, and the others would repeat their notices.
Notify without_repeats(const Notify& notify) {
  struct Seen {
    std::mutex mutex;
    std::set<std::string> notices;
  };
  return [notify, seen = std::make_shared<Seen>()](std::string_view notice) {
    std::unique_lock lock(seen->mutex);
    if (!seen->notices.emplace(notice).second) return;
    lock.unlock();
    notify(notice);
  };
}

/// Finds the GPUs, and the precision of each model, in which the models pass their checks.
class Loader {
 public:
  Loader(const Platform& platform, const RuntimeOptions& runtime, const Notify& notify)
      : runtime_(runtime),
        notify_(without_repeats(notify)),
        machine_(std::make_shared<Machine>(platform)),
        chosen_(choose_gpus(*machine_, runtime.device.ordinals)) {
    if (runtime.instruction_set != InstructionSet::kAuto) {
      throw UsageError("--instruction-set is for CPUs");
    }
  }

  Backends load(std::vector<Workload> requested, const std::function<TokenBatch(size_t)>& sample) {
    Backends backends(requested.size());
    for (size_t place = 0; place < requested.size(); ++place) {
      if (prefers_bf16(requested[place])) requested[place].options.precision = Precision::kBf16;
      if (!has_precision(requested[place])) continue;
      places_.push_back(place);
      workloads_.push_back(std::move(requested[place]));
    }
    if (workloads_.empty()) return backends;

    machine_->require_kernels();
    for (size_t model = 0; model < workloads_.size(); ++model) {
      workloads_[model].check =
          std::make_shared<StartupCheck>(workloads_[model].transformer, sample(places_[model]));
    }
    cublas_ = machine_->open_cublas();
    const Gpus gpus = load_until_all_pass();
    for (size_t model = 0; model < workloads_.size(); ++model) {
      backends[places_[model]] = make_backend(gpus, model);
      if (const std::string& reason = workloads_[model].widened_because; !reason.empty()) {
        notify_(fmt::format("{}; it runs, far more slowly, in fp32", reason));
      }
    }
    return backends;
  }

 private:
  bool may_use_cpu() const { return runtime_.device.kind == DeviceChoice::Kind::kAuto; }

  /// Nothing in training bounds a sublayer's output if a norm follows it, and Gemma 3's are known
  /// to overflow fp16.
  bool prefers_bf16(const Workload& workload) const {
    return workload.options.precision == Precision::kAuto &&
           KernelShape::of(workload.transformer).output_norms &&
           std::ranges::all_of(chosen_, &GpuInfo::has_bf16);
  }

  /// Whether any chosen GPU has it.
  bool has_precision(const Workload& workload) const {
    try {
      require_precision(workload, *std::ranges::max(chosen_, {}, &GpuInfo::architecture));
      return true;
    } catch (const UsageError& error) {
      if (!may_use_cpu()) throw;
      announce_cpu(notify_, error.what());
      return false;
    }
  }

  /// A model that fails on every GPU goes from 16 bits to fp32, and from there to the CPU.
  Gpus load_until_all_pass() {
    while (!workloads_.empty()) {
      try {
        return load_all();
      } catch (const CheckFailed& failure) {
        Workload& workload = workloads_[failure.model];
        if (workload.precision() == Precision::kFp32) {
          leave_to_cpu(failure.model, failure);
        } else {
          workload.widened_because = failure.what();
        }
      } catch (const DeviceError& error) {
        // Such as too little memory for fp32.
        const auto widened = std::ranges::find_if(
            workloads_, [](const Workload& one) { return !one.widened_because.empty(); });
        if (widened == workloads_.end()) throw;
        leave_to_cpu(widened - workloads_.begin(), error);
      }
    }
    return {};
  }

  void leave_to_cpu(size_t model, const DeviceError& error) {
    const std::string& earlier = workloads_[model].widened_because;
    const std::string reason = earlier + (earlier.empty() ? "" : "; ") + error.what();
    if (!may_use_cpu()) throw DeviceError("{}", reason);
    announce_cpu(notify_, reason);
    workloads_.erase(workloads_.begin() + static_cast<std::ptrdiff_t>(model));
    places_.erase(places_.begin() + static_cast<std::ptrdiff_t>(model));
  }

  /// All GPUs at once, since making a context takes a good part of a second.
  Gpus load_all() const {
    auto loading = transformed(chosen_, [this](const GpuInfo* gpu) {
      return std::async(std::launch::async, [this, gpu] { return load_one(*gpu); });
    });
    Gpus gpus;
    std::vector<std::string> problems;
    for (auto& loaded : loading) {
      try {
        gpus.push_back(loaded.get());
      } catch (const Error& error) {
        const bool none_loaded = gpus.empty() && &loaded == &loading.back();
        if (none_loaded || !runtime_.device.ordinals.empty()) throw;
        problems.emplace_back(error.what());
      }
    }
    // Only now, since after a failure all of them may be loaded again.
    for (const std::string& problem : problems) notify_("passing over a GPU: " + problem);
    return gpus;
  }

  std::shared_ptr<GpuLanes> load_one(const GpuInfo& info) const {
    info.require_supported();
    for (const Workload& workload : workloads_) require_precision(workload, info);
    try {
      auto lanes = std::make_shared<GpuLanes>(
          load_replicas(std::make_shared<Gpu>(machine_, cublas_, info), workloads_, runtime_,
                        notify_),
          Budget(workloads_, runtime_.lanes, info, machine_->platform().optimizations), notify_);
      lanes->choose_optimizations();
      return lanes;
    } catch (const OutOfMemory& error) {
      throw OutOfMemory("{} is out of memory: {}", info.label(), error.what());
    } catch (const CheckFailed&) {
      throw;
    } catch (const DeviceError& error) {
      throw DeviceError("{}: {}", info.label(), error.what());
    }
  }

  const RuntimeOptions& runtime_;
  Notify notify_;
  std::shared_ptr<const Machine> machine_;
  std::vector<const GpuInfo*> chosen_;
  std::shared_ptr<const Cublas> cublas_;
  std::vector<Workload> workloads_;  ///< Those that are still meant for the GPUs,
  std::vector<size_t> places_;       ///< and where each is among those requested.
};

}  // namespace

Backends make_backends(std::vector<Workload> workloads, const RuntimeOptions& runtime,
                       const Notify& notify, const std::function<TokenBatch(size_t)>& sample,
                       const Platform& platform) {
  const bool may_use_cpu = runtime.device.kind == DeviceChoice::Kind::kAuto;
  const size_t count = workloads.size();
  try {
    return Loader(platform, runtime, notify).load(std::move(workloads), sample);
  } catch (const OutOfMemory& error) {
    // Memory comes free again, and a job that is tried again is better than one a hundred times
    // slower.
    throw OutOfMemory("{}{}", error.what(), may_use_cpu ? "; --device cpu runs without it" : "");
  } catch (const NoGpu& error) {
    if (!may_use_cpu) {
      throw DeviceError("--device cuda: {}{}", error.what(),
                        platform.kernels.empty() ? fmt::format("; also, {}", kNoKernels) : "");
    }
  } catch (const UsageError& error) {
    if (!may_use_cpu) throw;
    announce_cpu(notify, error.what());
  } catch (const DeviceError& error) {
    if (!may_use_cpu) throw DeviceError("--device cuda: {}", error.what());
    announce_cpu(notify, error.what());
  }
  return Backends(count);
}

}  // namespace stoker::cuda
