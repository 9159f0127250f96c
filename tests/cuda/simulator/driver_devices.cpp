// The driver's devices, contexts and memory.

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <numeric>
#include <sstream>

#include "cuda/simulator/simulator.h"
#include "stoker/backend/cuda/driver.h"

namespace stoker::test {
namespace {

using cuda::ContextHandle;
using cuda::DeviceAddress;
using cuda::Driver;
using Call = Simulator::Call;

constexpr std::align_val_t kAlignment{256};

/// An entry is an index or the start of a UUID, and the first that names no GPU ends the list.
std::vector<int> visible_gpus(const Simulator& world) {
  std::vector<int> all(world.gpus.size());
  std::iota(all.begin(), all.end(), 0);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<int> visible;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto found = std::ranges::find_if(all, [&](int gpu) {
      return entry == std::to_string(gpu) || world.uuid_text(gpu).starts_with(entry);
    });
    if (found == all.end()) break;
    visible.push_back(*found);
  }
  return visible;
}

/// As NaN, or -1. Only its start, since workspaces are large and never read.
std::byte* allocate_poisoned(const Call& call, size_t bytes, int owner) {
  auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment));
  std::memset(memory, 0xFF, std::min<size_t>(bytes, 1 << 20));
  call.world.allocations[memory] = {bytes, owner};
  return memory;
}

int free_allocation(const Call& call, void* memory, int owner) {
  const auto found = call.world.allocations.find(static_cast<std::byte*>(memory));
  if (found == call.world.allocations.end() || found->second.gpu != owner) {
    return call.refuse(1, "not an allocation");
  }
  if (owner != Simulator::kPinned) call.gpu().allocated_bytes -= found->second.bytes;
  call.world.allocations.erase(found);
  operator delete(memory, kAlignment);
  return 0;
}

}  // namespace

STOKER_DOUBLE(int, cuDriverGetVersion, int* version) {
  const Call call(__func__, Call::Needs::kNothing);
  *version = call.world.driver_version;
  return call.error;
}

STOKER_DOUBLE(int, cuInit, unsigned flags) {
  const Call call(__func__, Call::Needs::kNothing);
  if (call.error != 0) return call.error;
  if (flags != 0) return call.refuse(1, "flags");
  call.world.visible = visible_gpus(call.world);
  call.world.initialized = !call.world.visible.empty();
  return call.world.initialized ? 0 : Driver::kErrorNoDevice;
}

STOKER_DOUBLE(int, cuGetErrorName, int status, const char** name) {
  static const std::map<int, const char*> names = {{2, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                   {46, "CUDA_ERROR_DEVICE_UNAVAILABLE"},
                                                   {221, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND"},
                                                   {719, "CUDA_ERROR_LAUNCH_FAILED"},
                                                   {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"}};
  *name = names.contains(status) ? names.at(status) : nullptr;
  return *name != nullptr ? 0 : 1;
}

STOKER_DOUBLE(int, cuGetErrorString, int /*status*/, const char** text) {
  *text = "simulated";
  return 0;
}

STOKER_DOUBLE(int, cuDeviceGetCount, int* count) {
  const Call call(__func__, Call::Needs::kInit);
  *count = static_cast<int>(call.world.visible.size());
  return call.error;
}

STOKER_DOUBLE(int, cuDeviceGet, int* device, int ordinal) {
  const Call call(__func__, Call::Needs::kInit);
  *device = call.world.visible.at(ordinal);
  return call.error;
}

STOKER_DOUBLE(int, cuDeviceGetName, char* name, int size, int device) {
  const Call call(__func__, Call::Needs::kInit);
  std::snprintf(name, size, "Simulated GPU %d", call.world.gpus.at(device).architecture);
  return call.error;
}

STOKER_DOUBLE(int, cuDeviceGetUuid_v2, cuda::Uuid* uuid, int device) {
  const Call call(__func__, Call::Needs::kInit);
  std::iota(uuid->begin(), uuid->end(), 0);
  uuid->front() = 0xA0 + device;
  return call.error;
}

STOKER_DOUBLE(int, cuDeviceTotalMem_v2, size_t* bytes, int device) {
  const Call call(__func__, Call::Needs::kInit);
  *bytes = call.world.gpus.at(device).memory_bytes;
  return call.error;
}

STOKER_DOUBLE(int, cuDeviceGetAttribute, int* value, int attribute, int device) {
  const Call call(__func__, Call::Needs::kInit);
  const int architecture = call.world.gpus.at(device).architecture;
  const std::map<int, int> values = {
      {Driver::kComputeMajor, architecture / 10},
      {Driver::kComputeMinor, architecture % 10},
      {Driver::kMultiprocessorCount, call.world.gpus.at(device).multiprocessors},
      {Driver::kL2CacheBytes, call.world.gpus.at(device).l2_cache_bytes}};
  *value = values.at(attribute);
  return call.error;
}

STOKER_DOUBLE(int, cuDevicePrimaryCtxRetain, ContextHandle* context, int device) {
  const Call call(__func__, Call::Needs::kInit);
  if (call.error != 0) return call.error;
  SimulatedGpu& gpu = call.world.gpus.at(device);
  ++gpu.context_users;
  *context = reinterpret_cast<ContextHandle>(&gpu);
  return 0;
}

STOKER_DOUBLE(int, cuDevicePrimaryCtxRelease_v2, int device) {
  const Call call(__func__, Call::Needs::kInit);
  return --call.world.gpus.at(device).context_users < 0 ? call.refuse(201, "not retained") : 0;
}

STOKER_DOUBLE(int, cuCtxPushCurrent_v2, ContextHandle context) {
  const Call call(__func__, Call::Needs::kInit);
  const auto* gpu = reinterpret_cast<SimulatedGpu*>(context);
  if (gpu->context_users == 0) return call.refuse(201, "a released context");
  Simulator::contexts.push_back(static_cast<int>(gpu - call.world.gpus.data()));
  return 0;
}

STOKER_DOUBLE(int, cuCtxPopCurrent_v2, ContextHandle* context) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  *context = reinterpret_cast<ContextHandle>(&call.gpu());
  Simulator::contexts.pop_back();
  return 0;
}

STOKER_DOUBLE(int, cuMemGetInfo_v2, size_t* free, size_t* total) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  *free = call.gpu().free_bytes();
  *total = call.gpu().memory_bytes;
  return 0;
}

STOKER_DOUBLE(int, cuMemAlloc_v2, DeviceAddress* address, size_t bytes) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  if (bytes == 0) return call.refuse(1, "no bytes");
  if (static_cast<int64_t>(bytes) > call.gpu().free_bytes()) return Driver::kErrorOutOfMemory;
  call.gpu().allocated_bytes += bytes;
  *address = std::bit_cast<DeviceAddress>(allocate_poisoned(call, bytes, call.gpu_index()));
  return 0;
}

// Neither of these waits for queued work, so AddressSanitizer sees any that still needs the memory.
STOKER_DOUBLE(int, cuMemFree_v2, DeviceAddress address) {
  const Call call(__func__);
  return call.error != 0 ? call.error
                         : free_allocation(call, std::bit_cast<void*>(address), call.gpu_index());
}

STOKER_DOUBLE(int, cuMemFreeHost, void* memory) {
  const Call call(__func__);
  return call.error != 0 ? call.error : free_allocation(call, memory, Simulator::kPinned);
}

STOKER_DOUBLE(int, cuMemHostAlloc, void** memory, size_t bytes, unsigned /*flags*/) {
  const Call call(__func__);
  if (call.error == 0) *memory = allocate_poisoned(call, bytes, Simulator::kPinned);
  return call.error;
}

}  // namespace stoker::test
