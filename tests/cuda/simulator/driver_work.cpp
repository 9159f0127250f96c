// The driver's streams, events, copies, tensor maps and launches.

#include <bit>
#include <cstring>
#include <span>

#include "cuda/emulator/copy_engine.h"
#include "cuda/simulator/simulator.h"
#include "stoker/backend/cuda/driver.h"
#include "stoker/backend/cuda/kernels/arguments.h"

namespace stoker::test {
namespace {

using cuda::DeviceAddress;
using cuda::Driver;
using cuda::EventHandle;
using cuda::KernelHandle;
using cuda::ModuleHandle;
using cuda::StreamHandle;
using Call = Simulator::Call;
using SharedStream = std::shared_ptr<SimulatedStream>;
using NamedKernel = std::pair<const std::string, emulator::Kernel>;

constexpr int kErrorNoMachineCode = 209;
constexpr int kErrorInvalidHandle = 400;
constexpr int kErrorNotFound = 500;
constexpr int kErrorNotReady = 600;
constexpr int kErrorLaunchFailed = 719;
constexpr int kErrorNotSupported = 801;

// Chosen so that a tiny model's transfers take about a third as long as its computing.
constexpr double kCopySeconds = 30e-6;
constexpr double kBlockSeconds = 1e-6;

struct SimulatedEvent {
  unsigned flags = 0;
  Mark mark = {};
};

struct LoadedKernel {
  const NamedKernel* named;
  size_t max_shared_bytes = 48 << 10;
};

struct SimulatedModule {
  std::map<std::string, LoadedKernel> kernels;
};

/// For one block.
int most_shared_kib(int architecture) {
  return architecture == 75 ? 64 : architecture == 80 ? 163 : architecture == 90 ? 227 : 99;
}

/// As the conditions in module.cu decide.
bool is_compiled_for(const std::string& kernel, int architecture) {
  if (kernel.starts_with("gemm_") || kernel.starts_with("attend_wgmma_")) return architecture == 90;
  return architecture >= 80 || !kernel.ends_with("bf16");
}

int queue_copy(const Call& call, void* to, const void* from, size_t bytes, StreamHandle handle,
               bool is_upload) {
  if (call.error != 0) return call.error;
  const auto* stream = call.find<SharedStream>(handle);
  if (stream == nullptr) return call.refuse(kErrorInvalidHandle, "a bad stream");
  if (!call.holds(is_upload ? to : from, bytes, call.gpu_index())) {
    return call.refuse(1, "outside the GPU's allocations");
  }
  if (!call.holds(is_upload ? from : to, bytes, Simulator::kPinned)) {
    return call.refuse(1, "not pinned memory, so not asynchronous");
  }
  (*stream)->copy(call.gpu().history, call.world.now, kCopySeconds,
                  [=] { std::memcpy(to, from, bytes); });
  return call.gpu().fault;
}

}  // namespace

STOKER_DOUBLE(int, cuStreamCreate, StreamHandle* handle, unsigned flags) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  if (flags != Driver::kStreamNonBlocking) call.refuse(0, "it would wait for the default stream");
  return call.create(handle, std::make_shared<SimulatedStream>());
}

STOKER_DOUBLE(int, cuStreamDestroy_v2, StreamHandle handle) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  if (const auto* stream = call.find<SharedStream>(handle)) (*stream)->mark(0).complete();
  return call.destroy<SharedStream>(handle);
}

STOKER_DOUBLE(int, cuEventCreate, EventHandle* handle, unsigned flags) {
  const Call call(__func__);
  return call.error != 0 ? call.error : call.create(handle, SimulatedEvent{flags});
}

STOKER_DOUBLE(int, cuEventDestroy_v2, EventHandle handle) {
  const Call call(__func__);
  return call.error != 0 ? call.error : call.destroy<SimulatedEvent>(handle);
}

STOKER_DOUBLE(int, cuEventRecord, EventHandle event_handle, StreamHandle stream_handle) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  auto* event = call.find<SimulatedEvent>(event_handle);
  const auto* stream = call.find<SharedStream>(stream_handle);
  if (event == nullptr || stream == nullptr)
    return call.refuse(kErrorInvalidHandle, "a bad handle");
  event->mark = (*stream)->mark(call.world.now);
  return call.gpu().fault;
}

// An intercepted status of -1 makes either wait succeed without waiting.
STOKER_DOUBLE(int, cuStreamWaitEvent, StreamHandle stream_handle, EventHandle event_handle,
              unsigned /*flags*/) {
  const Call call(__func__);
  if (call.error != 0) return std::max(call.error, 0);
  const auto* event = call.find<SimulatedEvent>(event_handle);
  const auto* stream = call.find<SharedStream>(stream_handle);
  if (event == nullptr || stream == nullptr)
    return call.refuse(kErrorInvalidHandle, "a bad handle");
  (*stream)->wait_for(event->mark);
  return call.gpu().fault;
}

STOKER_DOUBLE(int, cuEventSynchronize, EventHandle handle) {
  Call call(__func__);
  if (call.error != 0) return std::max(call.error, 0);
  const auto* event = call.find<SimulatedEvent>(handle);
  if (event == nullptr) return call.refuse(kErrorInvalidHandle, "a bad event");
  if ((event->flags & Driver::kEventBlockingSync) == 0) call.refuse(0, "the thread would spin");
  const Mark mark = event->mark;
  call.sleep_until(mark.time);
  mark.complete();
  return call.gpu().fault;
}

STOKER_DOUBLE(int, cuEventElapsedTime, float* milliseconds, EventHandle start, EventHandle end) {
  const Call call(__func__);
  if (call.error != 0) return std::max(call.error, 0);
  const auto* first = call.find<SimulatedEvent>(start);
  const auto* last = call.find<SimulatedEvent>(end);
  for (const SimulatedEvent* event : {first, last}) {
    if (event == nullptr || !event->mark.stream ||
        (event->flags & Driver::kEventDisableTiming) != 0) {
      return call.refuse(kErrorInvalidHandle, "an event without a time");
    }
    if (!event->mark.is_done()) return kErrorNotReady;
  }
  *milliseconds = static_cast<float>(1000 * (last->mark.time - first->mark.time));
  return 0;
}

STOKER_DOUBLE(int, cuMemcpyHtoDAsync_v2, DeviceAddress to, const void* from, size_t bytes,
              StreamHandle stream) {
  return queue_copy(Call(__func__), std::bit_cast<void*>(to), from, bytes, stream, true);
}

STOKER_DOUBLE(int, cuMemcpyDtoHAsync_v2, void* to, DeviceAddress from, size_t bytes,
              StreamHandle stream) {
  return queue_copy(Call(__func__), to, std::bit_cast<void*>(from), bytes, stream, false);
}

STOKER_DOUBLE(int, cuModuleLoadData, ModuleHandle* handle, const void* image) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  constexpr uint32_t kFatbinMagic = 0xBA55ED50;
  const int architecture = call.gpu().architecture;
  if (std::memcmp(image, &kFatbinMagic, sizeof kFatbinMagic) == 0) {
    ++call.world.calls["machine code"];
    if (architecture > 90) return kErrorNoMachineCode;
  } else {
    ++call.world.calls["PTX"];
    const char* target = architecture < 80    ? ".target sm_75"
                         : architecture == 90 ? ".target sm_90a"
                                              : ".target sm_80";
    if (std::strstr(static_cast<const char*>(image), target) == nullptr) {
      return call.refuse(200, "neither a fatbin nor this GPU's PTX");
    }
  }
  return call.create(handle, SimulatedModule{});
}

STOKER_DOUBLE(int, cuModuleUnload, ModuleHandle handle) {
  const Call call(__func__);
  return call.error != 0 ? call.error : call.destroy<SimulatedModule>(handle);
}

STOKER_DOUBLE(int, cuModuleGetFunction, KernelHandle* handle, ModuleHandle module,
              const char* name) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  auto* loaded = call.find<SimulatedModule>(module);
  if (loaded == nullptr) return call.refuse(kErrorInvalidHandle, "a bad module");
  const auto found = emulator::kernels().find(name);
  if (found == emulator::kernels().end() || !is_compiled_for(name, call.gpu().architecture)) {
    return call.refuse(kErrorNotFound, name);
  }
  LoadedKernel& kernel = loaded->kernels.try_emplace(name, LoadedKernel{&*found}).first->second;
  *handle = reinterpret_cast<KernelHandle>(&kernel);
  return 0;
}

STOKER_DOUBLE(int, cuFuncSetAttribute, KernelHandle handle, int attribute, int value) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  if (attribute != Driver::kMaxDynamicSharedBytes) return call.refuse(1, "not simulated");
  if (value < 0 || value > most_shared_kib(call.gpu().architecture) << 10) {
    return call.refuse(1, "more shared memory than a block can have");
  }
  reinterpret_cast<LoadedKernel*>(handle)->max_shared_bytes = value;
  return 0;
}

STOKER_DOUBLE(int, cuTensorMapEncodeTiled, cuda::TensorMap* map, int type, uint32_t rank,
              void* address, const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
              const uint32_t* steps, int interleave, int swizzle, int l2_promotion, int fill) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  if (call.gpu().architecture < 90) return call.refuse(kErrorNotSupported, "before sm_90");
  if (std::bit_cast<uintptr_t>(map) % 64 != 0 || std::bit_cast<uintptr_t>(address) % 16 != 0) {
    return call.refuse(1, "misaligned");
  }
  if (rank == 0 || rank > emulator::TiledTensor::kMaxRank) return call.refuse(1, "a bad rank");
  // The driver also takes shorter rows, of a multiple of 16 bytes.
  if (type != Driver::kTensorOfUint16 || interleave != 0 || swizzle != Driver::kSwizzle128Bytes ||
      2 * box[0] != 128 || l2_promotion > Driver::kPromote256Bytes || fill != 0) {
    return call.refuse(1, "only boxes with swizzled rows of 64 16-bit values are simulated");
  }
  emulator::TiledTensor tensor{static_cast<const std::byte*>(address), rank};
  uint64_t bytes = 2;
  for (uint32_t d = 0; d < rank; ++d) {
    const uint64_t stride = d == 0 ? 2 : strides[d - 1];
    if (sizes[d] == 0 || sizes[d] > uint64_t{1} << 32 || box[d] == 0 || box[d] > 256 ||
        steps[d] != 1 || (d > 0 && (stride % 16 != 0 || stride >= uint64_t{1} << 40))) {
      return call.refuse(1, "a bad size, stride, box or step");
    }
    tensor.sizes[d] = sizes[d];
    tensor.stride_bytes[d] = stride;
    tensor.box[d] = box[d];
    bytes += (sizes[d] - 1) * stride;
  }
  if (!call.holds(address, bytes, call.gpu_index())) {
    return call.refuse(1, "outside the GPU's allocations");
  }
  static_assert(sizeof tensor <= sizeof *map);
  std::memcpy(map->opaque.data(), &tensor, sizeof tensor);
  return 0;
}

STOKER_DOUBLE(int, cuLaunchKernelEx, const cuda::LaunchConfig* config, KernelHandle handle,
              void** arguments, void** extra) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  const auto& loaded = *reinterpret_cast<const LoadedKernel*>(handle);
  const NamedKernel& named = *loaded.named;
  const emulator::Kernel& kernel = named.second;
  const auto* stream = call.find<SharedStream>(config->stream);
  if (stream == nullptr) return call.refuse(kErrorInvalidHandle, "a bad stream");
  const int blocks = config->grid_x;
  const int threads = config->block_x;
  const size_t shared_bytes = config->shared_bytes;
  if (blocks <= 0 || threads <= 0 || threads > kernel.max_threads ||
      config->grid_y * config->grid_z * config->block_y * config->block_z != 1 ||
      shared_bytes > loaded.max_shared_bytes || extra != nullptr) {
    return call.refuse(1, "a bad launch of " + named.first);
  }
  for (const auto& attribute : std::span(config->attributes, config->attribute_count)) {
    if (attribute.id != Driver::kDependentLaunch) return call.refuse(1, "not simulated");
    if (attribute.value[0] == 0) continue;
    // Only sm_90's kernels wait for the one before them.
    if (call.gpu().architecture != 90) return call.refuse(1, "a dependent launch");
    ++call.world.calls["dependent launch"];
  }
  ++call.world.calls[named.first];
  if (call.world.is_idle(named.first, blocks)) return 0;

  // The arguments are copied at the launch; what they point to is read when the kernel runs. None
  // is more strictly aligned than a tensor map.
  std::vector<cuda::TensorMap> copied(kernel.argument_bytes / sizeof(cuda::TensorMap) + 1);
  std::memcpy(copied.data(), arguments[0], kernel.argument_bytes);
  Simulator& world = call.world;
  SimulatedGpu& gpu = call.gpu();
  (*stream)->compute(gpu.history, world.now, kBlockSeconds * blocks, [=, &named, &world, &gpu] {
    if (gpu.fault != 0) return;
    const std::string fault = emulator::run({named.second, copied.data(), blocks, threads,
                                             gpu.architecture, world.sabotage, shared_bytes});
    if (fault.empty()) return;
    world.misuse.push_back(named.first + ": " + fault);
    gpu.fault = kErrorLaunchFailed;
  });
  return gpu.fault;
}

}  // namespace stoker::test
