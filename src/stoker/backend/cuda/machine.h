#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/backend/cuda/cublas.h"
#include "stoker/backend/cuda/driver.h"
#include "stoker/backend/cuda/nvml.h"

namespace stoker::cuda {

/// There is no GPU to use, which for `--device auto` is not worth a message.
class NoGpu : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

inline constexpr const char* kNoKernels =
    "this build of stoker has no GPU kernels, as it was made without the CUDA toolkit; build it "
    "again with nvcc on the PATH";

/// A GPU as the driver shows it, after CUDA_VISIBLE_DEVICES has chosen and renumbered them.
struct GpuInfo {
  int ordinal = 0;
  int device = 0;  ///< The driver's handle.
  std::string name;
  std::string uuid;      ///< As nvidia-smi spells it, such as "GPU-6f2c…".
  int architecture = 0;  ///< 90 for sm_90.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t l2_cache_bytes = 0;
  NvmlDevice monitor = nullptr;  ///< Null if NVML does not know it.

  /// "cuda:0".
  std::string label() const;

  bool has_bf16() const { return architecture >= 80; }
  bool is_hopper() const { return architecture == 90; }

  /// Throws DeviceError if it is too old for the kernels.
  void require_supported() const;
};

/// The NVIDIA libraries and GPUs of this machine. Looking at them makes no context on any GPU.
class Machine {
 public:
  /// Throws NoGpu if there is no driver or no visible GPU, and DeviceError if the driver is too old
  /// or does not load or start.
  explicit Machine(Platform platform = {});

  const Platform& platform() const { return platform_; }
  const Driver& driver() const { return *driver_; }
  const std::vector<GpuInfo>& gpus() const { return gpus_; }

  /// The newest CUDA that the driver supports, such as "13.0".
  std::string cuda_version() const;

  /// Throws DeviceError if this build has none.
  void require_kernels() const;

  /// Into the current context, which is that GPU's. If the machine code does not load, for
  /// whatever reason, the driver compiles PTX, which takes seconds unless it is in its cache.
  ModuleHandle load_kernels(const GpuInfo& gpu) const;

  /// Throws DeviceError if it is not installed.
  std::unique_ptr<const Cublas> open_cublas() const;

  /// Everything but `busy_seconds`. Safe to call from any thread.
  DeviceReading read(const GpuInfo& gpu) const;

 private:
  GpuInfo describe(int ordinal) const;

  Platform platform_;
  int version_ = 0;  ///< 1000 · major + 10 · minor
  std::unique_ptr<const Driver> driver_;
  std::unique_ptr<const Nvml> nvml_;
  std::vector<GpuInfo> gpus_;
};

}  // namespace stoker::cuda
