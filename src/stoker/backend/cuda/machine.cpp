#include "stoker/backend/cuda/machine.h"

#include <cstdlib>
#include <utility>

namespace stoker::cuda {
namespace {

constexpr int kOldestArchitecture = 75;
constexpr int kOldestCuda = 12'000;

std::string spell_uuid(const Uuid& uuid) {
  std::string text;
  for (size_t i = 0; i < uuid.size(); ++i) {
    text += fmt::format("{}{:02x}", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  }
  return text;
}

}  // namespace

std::string GpuInfo::label() const { return fmt::format("cuda:{}", ordinal); }

void GpuInfo::require_supported() const {
  if (architecture >= kOldestArchitecture) return;
  throw DeviceError("{} ({}) is sm_{}, and stoker needs sm_{} (Turing) or later", label(), name,
                    architecture, kOldestArchitecture);
}

Machine::Machine(Platform platform) : platform_(std::move(platform)) {
  Symbols symbols = platform_.open_library("libcuda.so.1");
  if (!symbols) throw NoGpu("there is no NVIDIA driver (libcuda.so.1 was not found)");

  // Before anything else is looked up, which an old driver may lack.
  const auto get_version = reinterpret_cast<int (*)(int*)>(symbols("cuDriverGetVersion"));
  if (get_version != nullptr && get_version(&version_) == 0 && version_ < kOldestCuda) {
    throw DeviceError(
        "the NVIDIA driver is too old: it supports CUDA {}, and stoker needs CUDA 12; update it to "
        "525 or later",
        cuda_version());
  }

  driver_ = std::make_unique<Driver>(std::move(symbols));
  int count = 0;
  if (const int status = driver_->init.attempt(0); status == 0) {
    driver_->device_count(&count);
  } else if (status == Driver::kErrorNotInitialized) {
    throw DeviceError(
        "cuInit failed with CUDA_ERROR_NOT_INITIALIZED, as it does in a process forked from one "
        "that has used CUDA; start such a process with 'spawn'");
  } else if (status == Driver::kErrorStubLibrary) {
    throw DeviceError(
        "libcuda.so.1 is the CUDA toolkit's stub, not a driver; take its folder out of "
        "LD_LIBRARY_PATH");
  } else if (status != Driver::kErrorNoDevice) {
    driver_->fail(driver_->init.name(), status);
  }
  if (count == 0) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible == nullptr) throw NoGpu("the NVIDIA driver finds no GPU");
    throw NoGpu("no GPU is visible with CUDA_VISIBLE_DEVICES=\"{}\"", visible);
  }

  nvml_ = Nvml::open(platform_);
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus_.push_back(describe(ordinal));
}

GpuInfo Machine::describe(int ordinal) const {
  GpuInfo gpu;
  gpu.ordinal = ordinal;
  driver_->device_get(&gpu.device, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    driver_->device_attribute(&value, which, gpu.device);
    return value;
  };
  gpu.architecture = 10 * attribute(Driver::kComputeMajor) + attribute(Driver::kComputeMinor);
  gpu.multiprocessors = attribute(Driver::kMultiprocessorCount);
  gpu.l2_cache_bytes = attribute(Driver::kL2CacheBytes);

  std::array<char, 256> name{};
  driver_->device_name(name.data(), name.size() - 1, gpu.device);
  gpu.name = name.data();
  size_t bytes = 0;
  driver_->device_memory(&bytes, gpu.device);
  gpu.memory_bytes = bytes;

  // NVML numbers the GPUs in its own order and ignores CUDA_VISIBLE_DEVICES; only UUIDs agree.
  Uuid uuid{};
  driver_->device_uuid(&uuid, gpu.device);
  gpu.uuid = "GPU-" + spell_uuid(uuid);
  for (const std::string& spelling : {gpu.uuid, "MIG-" + spell_uuid(uuid)}) {
    NvmlDevice found = nullptr;
    if (!nvml_ || nvml_->device_by_uuid.attempt(spelling.c_str(), &found) != 0) continue;
    gpu.uuid = spelling;
    gpu.monitor = found;
    break;
  }
  return gpu;
}

std::string Machine::cuda_version() const {
  return fmt::format("{}.{}", version_ / 1000, version_ % 1000 / 10);
}

void Machine::require_kernels() const {
  if (platform_.kernels.empty()) throw DeviceError("{}", kNoKernels);
}

ModuleHandle Machine::load_kernels(const GpuInfo& gpu) const {
  const KernelImage& image = platform_.kernels;
  const KernelCode& code = gpu.architecture < 80 ? image.turing
                           : gpu.is_hopper()     ? image.hopper
                                                 : image.later;
  ModuleHandle module = nullptr;
  const bool has_machine_code = platform_.optimizations.machine_code &&
                                version_ / 1000 >= image.cuda_major &&
                                driver_->module_load.attempt(&module, code.fatbin) == 0;
  if (!has_machine_code) driver_->module_load(&module, code.ptx);
  return module;
}

std::unique_ptr<const Cublas> Machine::open_cublas() const {
  return Cublas::open(platform_, version_ / 1000);
}

DeviceReading Machine::read(const GpuInfo& gpu) const {
  DeviceReading reading;
  reading.device = gpu.label();
  reading.memory_total_bytes = gpu.memory_bytes;
  if (gpu.monitor != nullptr) nvml_->read(gpu.monitor, reading);
  return reading;
}

}  // namespace stoker::cuda
