#include <cstddef>
#include <set>
#include <string>
#include <type_traits>
#include <utility>

#include <cublasLt.h>
#include <cuda.h>
#include <gtest/gtest.h>
#include <nvml.h>

#include "stoker/backend/cuda/cublas.h"
#include "stoker/backend/cuda/kernels/arguments.h"
#include "stoker/backend/cuda/nvml.h"

namespace stoker::cuda {
namespace {

/// NVIDIA's type as we declare it: an enumeration is an int, and a structure has our name for it.
template <class T>
struct Ours : std::conditional<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T> {};
template <class T>
struct Ours<T*> : std::add_pointer<typename Ours<T>::type> {};
template <class T>
struct Ours<const T> : std::add_const<typename Ours<T>::type> {};
template <>
struct Ours<void> : std::type_identity<void> {};
template <class Result, class... Arguments>
struct Ours<Result(Arguments...)>
    : std::type_identity<Function<typename Ours<Result>::type(typename Ours<Arguments>::type...)>> {
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SAME_TYPE(Theirs, Own) \
  template <>                  \
  struct Ours<Theirs> : std::type_identity<Own> {}
#define SAME_MEMBER(Theirs, their_name, Own, own_name)                     \
  static_assert(sizeof(Theirs) == sizeof(Own) &&                           \
                offsetof(Theirs, their_name) == offsetof(Own, own_name) && \
                sizeof(Theirs::their_name) == sizeof(Own::own_name))
// NOLINTEND(bugprone-macro-parentheses)

// The header's macros turn a function's name into that of its current version.
#define SPELLING(function) #function
#define SAME_FUNCTION(member, function) check<decltype(function)>(member, SPELLING(function))

SAME_TYPE(CUcontext, ContextHandle);
SAME_TYPE(CUmodule, ModuleHandle);
SAME_TYPE(CUfunction, KernelHandle);
SAME_TYPE(CUstream, StreamHandle);
SAME_TYPE(CUevent, EventHandle);
SAME_TYPE(CUuuid, Uuid);
SAME_TYPE(CUlaunchConfig, LaunchConfig);
SAME_TYPE(CUtensorMap, TensorMap);
SAME_TYPE(cublasLtHandle_t, CublasHandle);
SAME_TYPE(cublasLtMatmulDesc_t, OperationHandle);
SAME_TYPE(cublasLtMatrixLayout_t, LayoutHandle);
SAME_TYPE(cublasLtMatmulPreference_t, PreferenceHandle);
SAME_TYPE(cublasLtMatmulAlgo_t, Algorithm);
SAME_TYPE(cublasLtMatmulHeuristicResult_t, Heuristic);

static_assert(sizeof(CUuuid) == sizeof(Uuid));
static_assert(sizeof(CUtensorMap) == sizeof(TensorMap));
SAME_MEMBER(CUlaunchAttribute, value, LaunchAttribute, value);
SAME_MEMBER(CUlaunchConfig, blockDimX, LaunchConfig, block_x);
SAME_MEMBER(CUlaunchConfig, sharedMemBytes, LaunchConfig, shared_bytes);
SAME_MEMBER(CUlaunchConfig, numAttrs, LaunchConfig, attribute_count);
SAME_MEMBER(cublasLtMatmulHeuristicResult_t, algo, Heuristic, algorithm);
SAME_MEMBER(cublasLtMatmulHeuristicResult_t, workspaceSize, Heuristic, workspace_bytes);
SAME_MEMBER(cublasLtMatmulHeuristicResult_t, state, Heuristic, status);

static_assert(Driver::kErrorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(Driver::kErrorNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(Driver::kErrorNotInitialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(Driver::kErrorStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(Driver::kL2CacheBytes == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(Driver::kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(Driver::kComputeMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(Driver::kComputeMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(Driver::kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(Driver::kEventBlockingSync == CU_EVENT_BLOCKING_SYNC);
static_assert(Driver::kEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(Driver::kMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(Driver::kDependentLaunch == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(Driver::kTensorOfUint16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(Driver::kSwizzle128Bytes == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(Driver::kPromote256Bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
static_assert(Cublas::kAllocationFailed == CUBLAS_STATUS_ALLOC_FAILED);
static_assert(Cublas::kNotSupported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(Cublas::kTypeFp32 == CUDA_R_32F);
static_assert(Cublas::kTypeFp16 == CUDA_R_16F);
static_assert(Cublas::kTypeBf16 == CUDA_R_16BF);
static_assert(Cublas::kComputeFp32 == CUBLAS_COMPUTE_32F);
static_assert(Cublas::kTransposeA == CUBLASLT_MATMUL_DESC_TRANSA);
static_assert(Cublas::kTransposed == CUBLAS_OP_T);
static_assert(Cublas::kEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(Cublas::kEpilogueBias == CUBLASLT_EPILOGUE_BIAS);
static_assert(Cublas::kEpilogueGeluBias == CUBLASLT_EPILOGUE_GELU_BIAS);
static_assert(Cublas::kBiasPointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(Cublas::kMaxWorkspaceBytes == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(Cublas::kReductionSchemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(Cublas::kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);

/// Fails unless every function that a Library looks up is then checked.
class CudaDeclarations : public testing::Test {
 protected:
  ~CudaDeclarations() override { EXPECT_EQ(unchecked_, std::set<std::string>()); }

  Symbols recording_symbols() {
    return [this](const char* name) {
      unchecked_.insert(name);
      return reinterpret_cast<void*>(+[] { return 0; });
    };
  }

  /// This compiles only if the signatures agree.
  template <class Theirs>
  void check(const typename Ours<Theirs>::type& member, const char* name) {
    EXPECT_STREQ(member.name(), name);
    unchecked_.erase(name);
  }

 private:
  std::set<std::string> unchecked_;
};

TEST_F(CudaDeclarations, MatchCudaH) {
  const Driver driver(recording_symbols());
  SAME_FUNCTION(driver.init, cuInit);
  SAME_FUNCTION(driver.error_name, cuGetErrorName);
  SAME_FUNCTION(driver.error_text, cuGetErrorString);
  SAME_FUNCTION(driver.device_count, cuDeviceGetCount);
  SAME_FUNCTION(driver.device_get, cuDeviceGet);
  SAME_FUNCTION(driver.device_name, cuDeviceGetName);
  SAME_FUNCTION(driver.device_uuid, cuDeviceGetUuid_v2);
  SAME_FUNCTION(driver.device_memory, cuDeviceTotalMem);
  SAME_FUNCTION(driver.device_attribute, cuDeviceGetAttribute);
  SAME_FUNCTION(driver.context_retain, cuDevicePrimaryCtxRetain);
  SAME_FUNCTION(driver.context_release, cuDevicePrimaryCtxRelease);
  SAME_FUNCTION(driver.context_push, cuCtxPushCurrent);
  SAME_FUNCTION(driver.context_pop, cuCtxPopCurrent);
  SAME_FUNCTION(driver.memory_info, cuMemGetInfo);
  SAME_FUNCTION(driver.memory_allocate, cuMemAlloc);
  SAME_FUNCTION(driver.memory_free, cuMemFree);
  SAME_FUNCTION(driver.pinned_allocate, cuMemHostAlloc);
  SAME_FUNCTION(driver.pinned_free, cuMemFreeHost);
  SAME_FUNCTION(driver.upload, cuMemcpyHtoDAsync);
  SAME_FUNCTION(driver.download, cuMemcpyDtoHAsync);
  SAME_FUNCTION(driver.stream_create, cuStreamCreate);
  SAME_FUNCTION(driver.stream_destroy, cuStreamDestroy);
  SAME_FUNCTION(driver.stream_wait, cuStreamWaitEvent);
  SAME_FUNCTION(driver.event_create, cuEventCreate);
  SAME_FUNCTION(driver.event_destroy, cuEventDestroy);
  SAME_FUNCTION(driver.event_record, cuEventRecord);
  SAME_FUNCTION(driver.event_wait, cuEventSynchronize);
  check<decltype(cuEventElapsedTime)>(driver.event_interval, "cuEventElapsedTime");
  SAME_FUNCTION(driver.module_load, cuModuleLoadData);
  SAME_FUNCTION(driver.module_unload, cuModuleUnload);
  SAME_FUNCTION(driver.module_kernel, cuModuleGetFunction);
  SAME_FUNCTION(driver.kernel_set, cuFuncSetAttribute);
  SAME_FUNCTION(driver.launch, cuLaunchKernelEx);
  SAME_FUNCTION(driver.encode_tensor_map, cuTensorMapEncodeTiled);
}

TEST_F(CudaDeclarations, MatchCublasLtH) {
  const Cublas cublas(recording_symbols());
  SAME_FUNCTION(cublas.status_name, cublasLtGetStatusName);
  SAME_FUNCTION(cublas.create, cublasLtCreate);
  SAME_FUNCTION(cublas.destroy, cublasLtDestroy);
  SAME_FUNCTION(cublas.operation_create, cublasLtMatmulDescCreate);
  SAME_FUNCTION(cublas.operation_destroy, cublasLtMatmulDescDestroy);
  SAME_FUNCTION(cublas.operation_set, cublasLtMatmulDescSetAttribute);
  SAME_FUNCTION(cublas.layout_create, cublasLtMatrixLayoutCreate);
  SAME_FUNCTION(cublas.layout_destroy, cublasLtMatrixLayoutDestroy);
  SAME_FUNCTION(cublas.preference_create, cublasLtMatmulPreferenceCreate);
  SAME_FUNCTION(cublas.preference_destroy, cublasLtMatmulPreferenceDestroy);
  SAME_FUNCTION(cublas.preference_set, cublasLtMatmulPreferenceSetAttribute);
  SAME_FUNCTION(cublas.heuristic, cublasLtMatmulAlgoGetHeuristic);
  SAME_FUNCTION(cublas.multiply, cublasLtMatmul);
}

SAME_TYPE(nvmlDevice_t, NvmlDevice);
SAME_TYPE(nvmlUtilization_t, NvmlUtilization);
SAME_TYPE(nvmlMemory_t, NvmlMemory);
SAME_MEMBER(nvmlUtilization_t, gpu, NvmlUtilization, gpu_percent);
SAME_MEMBER(nvmlMemory_t, total, NvmlMemory, total);
SAME_MEMBER(nvmlMemory_t, used, NvmlMemory, used);
static_assert(Nvml::kMultiprocessorClock == NVML_CLOCK_SM);

TEST_F(CudaDeclarations, MatchNvmlH) {
  const Nvml nvml(recording_symbols());
  SAME_FUNCTION(nvml.init, nvmlInit);
  SAME_FUNCTION(nvml.shut_down, nvmlShutdown);
  SAME_FUNCTION(nvml.device_by_uuid, nvmlDeviceGetHandleByUUID);
  SAME_FUNCTION(nvml.utilization, nvmlDeviceGetUtilizationRates);
  SAME_FUNCTION(nvml.memory, nvmlDeviceGetMemoryInfo);
  SAME_FUNCTION(nvml.power, nvmlDeviceGetPowerUsage);
  SAME_FUNCTION(nvml.clock, nvmlDeviceGetClockInfo);
}

TEST(BuiltKernels, HavePtxThatACuda12DriverReads) {
  const KernelImage image = built_kernel_image();
  for (const auto& [code, target] : {std::pair(image.turing, "75"), std::pair(image.later, "80")}) {
    const std::string ptx = code.ptx;
    EXPECT_NE(ptx.find(std::string("\n.version 8.0\n.target sm_") + target), std::string::npos);
    EXPECT_EQ(ptx[ptx.find_last_not_of('\n')], '}');
    EXPECT_EQ(std::string(static_cast<const char*>(code.fatbin), 4), "\x50\xED\x55\xBA");
  }
}

// Descriptors need no GPU, and the library checks the size of each attribute.
TEST(RealCublas, HasEveryFunctionAndTakesOurAttributes) {
  const Cublas cublas(open_shared_library(STOKER_CUBLASLT));
  OperationHandle operation = nullptr;
  cublas.operation_create(&operation, Cublas::kComputeFp32, Cublas::kTypeFp32);
  const void* bias = nullptr;
  cublas.operation_set(operation, Cublas::kTransposeA, &Cublas::kTransposed,
                       sizeof Cublas::kTransposed);
  cublas.operation_set(operation, Cublas::kEpilogue, &Cublas::kEpilogueBias,
                       sizeof Cublas::kEpilogueBias);
  cublas.operation_set(operation, Cublas::kEpilogue, &Cublas::kEpilogueGeluBias,
                       sizeof Cublas::kEpilogueGeluBias);
  cublas.operation_set(operation, Cublas::kBiasPointer, &bias, sizeof bias);
  EXPECT_THROW(cublas.operation_set(operation, Cublas::kEpilogue, &bias, 1), DeviceError);
  cublas.operation_destroy(operation);

  PreferenceHandle preference = nullptr;
  cublas.preference_create(&preference);
  const uint64_t bytes = 1 << 20;
  cublas.preference_set(preference, Cublas::kMaxWorkspaceBytes, &bytes, sizeof bytes);
  cublas.preference_set(preference, Cublas::kReductionSchemes, &Cublas::kReduceInComputeType,
                        sizeof Cublas::kReduceInComputeType);
  cublas.preference_destroy(preference);
}

}  // namespace
}  // namespace stoker::cuda
