#pragma once

// The part of CUDA's driver API that stoker uses, all of which CUDA 12.0 has. It is declared here
// so that the host code builds and is tested without the toolkit; tests/cuda/toolkit checks every
// function and constant against cuda.h.

#include <array>
#include <cstddef>
#include <cstdint>

#include "stoker/backend/cuda/library.h"
#include "stoker/base/error.h"

namespace stoker::cuda {

using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using KernelHandle = struct OpaqueKernel*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using DeviceAddress = unsigned long long;
using Uuid = std::array<unsigned char, 16>;

/// A CUlaunchAttribute whose value is an int.
struct alignas(8) LaunchAttribute {
  int id = 0;
  alignas(8) std::array<int, 16> value = {};
};

struct LaunchConfig {
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned shared_bytes = 0;
  StreamHandle stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct TensorMap;

class Driver : public Library {
 public:
  static constexpr int kErrorOutOfMemory = 2;
  static constexpr int kErrorNotInitialized = 3;
  static constexpr int kErrorStubLibrary = 34;
  static constexpr int kErrorNoDevice = 100;
  static constexpr int kMultiprocessorCount = 16;
  static constexpr int kL2CacheBytes = 38;
  static constexpr int kComputeMajor = 75;
  static constexpr int kComputeMinor = 76;
  static constexpr unsigned kStreamNonBlocking = 1;
  static constexpr unsigned kEventBlockingSync = 1;
  static constexpr unsigned kEventDisableTiming = 2;
  static constexpr int kMaxDynamicSharedBytes = 8;
  static constexpr int kDependentLaunch = 6;
  static constexpr int kTensorOfUint16 = 1;
  static constexpr int kSwizzle128Bytes = 3;
  static constexpr int kPromote256Bytes = 3;

  explicit Driver(Symbols symbols);

  /// Throws OutOfMemory or DeviceError, with the status's name.
  [[noreturn]] void fail(const char* function, int status) const override;

  Function<int(unsigned flags)> init{*this, "cuInit"};
  Function<int(int status, const char** name)> error_name{*this, "cuGetErrorName"};
  Function<int(int status, const char** text)> error_text{*this, "cuGetErrorString"};

  Function<int(int* count)> device_count{*this, "cuDeviceGetCount"};
  Function<int(int* device, int ordinal)> device_get{*this, "cuDeviceGet"};
  Function<int(char* name, int size, int device)> device_name{*this, "cuDeviceGetName"};
  Function<int(Uuid*, int device)> device_uuid{*this, "cuDeviceGetUuid_v2"};
  Function<int(size_t* bytes, int device)> device_memory{*this, "cuDeviceTotalMem_v2"};
  Function<int(int* value, int attribute, int device)> device_attribute{*this,
                                                                        "cuDeviceGetAttribute"};

  Function<int(ContextHandle*, int device)> context_retain{*this, "cuDevicePrimaryCtxRetain"};
  Function<int(int device)> context_release{*this, "cuDevicePrimaryCtxRelease_v2"};
  Function<int(ContextHandle)> context_push{*this, "cuCtxPushCurrent_v2"};
  Function<int(ContextHandle*)> context_pop{*this, "cuCtxPopCurrent_v2"};

  Function<int(size_t* free, size_t* total)> memory_info{*this, "cuMemGetInfo_v2"};
  Function<int(DeviceAddress*, size_t bytes)> memory_allocate{*this, "cuMemAlloc_v2"};
  Function<int(DeviceAddress)> memory_free{*this, "cuMemFree_v2"};
  Function<int(void**, size_t bytes, unsigned flags)> pinned_allocate{*this, "cuMemHostAlloc"};
  Function<int(void*)> pinned_free{*this, "cuMemFreeHost"};
  Function<int(DeviceAddress to, const void* from, size_t bytes, StreamHandle)> upload{
      *this, "cuMemcpyHtoDAsync_v2"};
  Function<int(void* to, DeviceAddress from, size_t bytes, StreamHandle)> download{
      *this, "cuMemcpyDtoHAsync_v2"};

  Function<int(StreamHandle*, unsigned flags)> stream_create{*this, "cuStreamCreate"};
  Function<int(StreamHandle)> stream_destroy{*this, "cuStreamDestroy_v2"};
  Function<int(StreamHandle, EventHandle, unsigned flags)> stream_wait{*this, "cuStreamWaitEvent"};

  Function<int(EventHandle*, unsigned flags)> event_create{*this, "cuEventCreate"};
  Function<int(EventHandle)> event_destroy{*this, "cuEventDestroy_v2"};
  Function<int(EventHandle, StreamHandle)> event_record{*this, "cuEventRecord"};
  Function<int(EventHandle)> event_wait{*this, "cuEventSynchronize"};
  /// Not the _v2 that CUDA 13's header names, which drivers before 12.8 lack.
  Function<int(float* milliseconds, EventHandle start, EventHandle end)> event_interval{
      *this, "cuEventElapsedTime"};

  Function<int(ModuleHandle*, const void* image)> module_load{*this, "cuModuleLoadData"};
  Function<int(ModuleHandle)> module_unload{*this, "cuModuleUnload"};
  Function<int(KernelHandle*, ModuleHandle, const char* name)> module_kernel{*this,
                                                                             "cuModuleGetFunction"};
  Function<int(KernelHandle, int attribute, int value)> kernel_set{*this, "cuFuncSetAttribute"};
  Function<int(const LaunchConfig*, KernelHandle, void** arguments, void** extra)> launch{
      *this, "cuLaunchKernelEx"};

  /// The innermost dimension comes first, and has no stride. Strides are in bytes.
  Function<int(TensorMap*, int type, uint32_t rank, void* address, const uint64_t* sizes,
               const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int interleave,
               int swizzle, int l2_promotion, int fill)>
      encode_tensor_map{*this, "cuTensorMapEncodeTiled"};
};

}  // namespace stoker::cuda
