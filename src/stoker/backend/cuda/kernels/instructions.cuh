#pragma once

// All that the kernels use of the GPU beyond CUDA C++: one function for each instruction. Where the
// kernels are compiled for the CPU, tests/cuda/emulator/instructions.h stands in for this file, so
// nothing here may hold logic.

#ifdef __CUDACC__

#include <cstdint>
#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "stoker/backend/cuda/kernels/arguments.h"

/// Defines the module's entry `name`, for blocks of `threads`, which calls the function given last.
#define STOKER_KERNEL(name, threads, ...) \
  STOKER_ENTRY(name, __launch_bounds__(threads), __VA_ARGS__)

/// The same, with few enough registers that `blocks` of them fit a multiprocessor.
#define STOKER_RESIDENT_KERNEL(name, threads, blocks, ...) \
  STOKER_ENTRY(name, __launch_bounds__(threads, blocks), __VA_ARGS__)

#define STOKER_ENTRY(name, attributes, Arguments, ...)                              \
  extern "C" __global__ void attributes name(const __grid_constant__ Arguments a) { \
    stoker::cuda::wait_for_previous_kernel();                                       \
    __VA_ARGS__(a);                                                                 \
  }

namespace stoker::cuda {

/// Whether there are cp.async, mma.m16n8k16 and bf16: everywhere but on sm_75.
__device__ constexpr bool is_ampere_or_later() { return __CUDA_ARCH__ >= 800; }

/// With a dependent launch, a kernel starts before the one ahead of it has ended. This lets the
/// next one do so, and returns when the one ahead has ended and its results can be read.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The shared memory that the launch asked for, which starts out undefined.
template <class Layout>
__device__ __forceinline__ Layout& shared_memory() {
  extern __shared__ __align__(1024) unsigned char storage[];
  return *reinterpret_cast<Layout*>(storage);
}

/// Rounds to nearest. `low` has the lower address.
template <class T>
__device__ __forceinline__ uint32_t pack_pair(float low, float high) {
  if constexpr (std::is_same_v<T, Fp16>) {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | static_cast<uint32_t>(pair.y) << 16;
  } else {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return pair.x | static_cast<uint32_t>(pair.y) << 16;
  }
}

__device__ __forceinline__ float to_float(Fp16 x) { return __half2float(__ushort_as_half(x.bits)); }
__device__ __forceinline__ float to_float(Bf16 x) {
  return __uint_as_float(static_cast<uint32_t>(x.bits) << 16);
}

/// 2^x to two units in the last place; 0 for -∞.
__device__ __forceinline__ float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// 1 / x to one unit in the last place.
__device__ __forceinline__ float fast_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy `bytes`, 16 or 0, from global to shared memory, and to fill up to 16 with zeros.
__device__ __forceinline__ void copy_async(void* to, const void* from, int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(bytes)
               : "memory");
#else
  __trap();
#endif
}

/// Waits for the copies that this thread has started.
__device__ __forceinline__ void wait_for_async_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#else
  __trap();
#endif
}

/// A warp loads four 8×8 matrices from shared memory. Lane 8m + r gives row r of matrix m.
__device__ __forceinline__ void load_matrices(uint32_t (&m)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ __forceinline__ void load_matrices_transposed(uint32_t (&m)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row))
               : "memory");
}

/// A warp computes c[16, 8] += a[16, 8] · b[8, 8], of fp16 values.
__device__ __forceinline__ void mma_m16n8k8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

/// A warp computes c[16, 8] += a[16, 16] · b[16, 8].
template <class T>
__device__ __forceinline__ void mma_m16n8k16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                             uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, Fp16>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
#else
  __trap();
#endif
}

}  // namespace stoker::cuda

#endif
