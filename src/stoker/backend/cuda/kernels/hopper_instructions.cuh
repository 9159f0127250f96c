#pragma once

// The instructions that only sm_90a has, under the same rule as instructions.cuh. The emulator's
// hopper_instructions.h stands in for this file.

#ifdef __CUDACC__

#include "stoker/backend/cuda/kernels/instructions.cuh"

namespace stoker::cuda {

/// Tells the compiler that all lanes have the same value.
__device__ __forceinline__ int uniform(int x) { return __shfl_sync(0xFFFFFFFF, x, 0); }

/// An mbarrier's phase ends after `arrivals`, once all the bytes that they announced have come.
__device__ __forceinline__ void init_barrier(uint64_t& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)),
               "r"(arrivals)
               : "memory");
}

__device__ __forceinline__ void arrive(uint64_t& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier))
               : "memory");
}

__device__ __forceinline__ void arrive_and_expect(uint64_t& barrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
      "r"(bytes)
      : "memory");
}

/// Waits while the barrier's phase has this parity. The first phase has 0.
__device__ __forceinline__ void wait_for_phase(uint64_t& barrier, int parity) {
  asm volatile(
      "{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
      "@!over bra again; }" ::"r"(shared_address(&barrier)),
      "r"(parity)
      : "memory");
}

/// Lets the copy engine and the tensor cores see what this thread wrote to shared memory.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Starts to copy a box of a tensor of two dimensions. Its bytes count towards `barrier`.
__device__ __forceinline__ void load_box(void* to, const TensorMap& map, uint64_t& barrier,
                                         int first, int second) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&barrier)), "r"(first), "r"(second)
      : "memory");
}

/// The same in four dimensions, of which the last starts at 0.
__device__ __forceinline__ void load_box(void* to, const TensorMap& map, uint64_t& barrier,
                                         int first, int second, int third) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&barrier)), "r"(first), "r"(second), "r"(third), "r"(0)
      : "memory");
}

/// A warpgroup gives registers to the block's others, or takes those.
template <int kRegisters>
__device__ __forceinline__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Comes between writing registers and a wgmma that reads them.
__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/// Makes a group of the wgmmas since the last.
__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest kPending groups.
template <int kPending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving a use of the accumulators past a fence or a wait.
template <int kBlocks>
__device__ __forceinline__ void pin(float (&c)[kBlocks][4]) {
#pragma unroll
  for (auto& v : c) asm volatile("" : "+f"(v[0]), "+f"(v[1]), "+f"(v[2]), "+f"(v[3])::"memory");
}

#define STOKER_C4(n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define STOKER_C16(n) STOKER_C4(n), STOKER_C4(n + 1), STOKER_C4(n + 2), STOKER_C4(n + 3)
#define STOKER_R16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define STOKER_R32 \
  STOKER_R16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define STOKER_R64                                                                   \
  STOKER_R32                                                                         \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define STOKER_WGMMA(n, ...)                                                               \
  if constexpr (std::is_same_v<T, Fp16>) {                                                 \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 " __VA_ARGS__);   \
  } else {                                                                                 \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 " __VA_ARGS__); \
  }

/// A warpgroup starts c[64, N] = a[64, 16] · b[N, 16]ᵀ, plus c if kAdds. Both operands are
/// descriptors of shared memory. Each warp has 16 rows of c, as N / 8 of mma's accumulators.
template <class T, int kN, bool kAdds = true>
__device__ __forceinline__ void wgmma(float (*c)[4], uint64_t a, uint64_t b) {
  if constexpr (kN == 64) {
    STOKER_WGMMA(64, "{" STOKER_R32 "}, %32, %33, %34, 1, 1, 0, 0;" : STOKER_C16(0),
                 STOKER_C16(4) : "l"(a), "l"(b), "n"(int{kAdds}))
  } else {
    static_assert(kN == 128);
    STOKER_WGMMA(128, "{" STOKER_R64 "}, %64, %65, %66, 1, 1, 0, 0;" : STOKER_C16(0), STOKER_C16(4),
                 STOKER_C16(8), STOKER_C16(12) : "l"(a), "l"(b), "n"(int{kAdds}))
  }
}

/// Starts c[64, N] += a[64, 16] · b[16, N], where each warp has its rows of a as mma takes them.
template <class T, int kN>
__device__ __forceinline__ void wgmma(float (*c)[4], const uint32_t (&a)[4], uint64_t b) {
  if constexpr (kN == 32) {
    STOKER_WGMMA(
        32, "{" STOKER_R16 "}, {%16, %17, %18, %19}, %20, 1, 1, 1, 1;" : STOKER_C16(0) : "r"(a[0]),
        "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
  } else {
    static_assert(kN == 64);
    STOKER_WGMMA(64, "{" STOKER_R32 "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;" : STOKER_C16(0),
                 STOKER_C16(4) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
  }
}

}  // namespace stoker::cuda

#endif
