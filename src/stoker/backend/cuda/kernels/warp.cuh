#pragma once

// What the kernels share: a thread's place, sums over a warp, and values in their stored types.

#include <cstdint>
#include <type_traits>

#include "stoker/backend/cuda/kernels/arguments.h"
#include "stoker/backend/cuda/kernels/instructions.cuh"

namespace stoker::cuda {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

__device__ __forceinline__ int lane_index() { return threadIdx.x % kWarpThreads; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / kWarpThreads; }

/// This warp's row, in a kernel that gives each row a warp. It can be past the last.
__device__ __forceinline__ int warp_row() { return blockIdx.x * kBlockWarps + warp_index(); }

/// Gives every lane the sum over its group of kLanes neighbours.
template <int kLanes = kWarpThreads>
__device__ __forceinline__ float sum_over_lanes(float x) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) x += __shfl_xor_sync(kWholeWarp, x, step);
  return x;
}

__device__ __forceinline__ float to_float(float x) { return x; }

template <class T>
__device__ __forceinline__ T from_float(float x) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else {
    return {static_cast<uint16_t>(pack_pair<T>(x, 0))};
  }
}

/// kPackValues 16-bit values, which one instruction loads or stores.
struct alignas(16) Pack {
  uint32_t pairs[kPackValues / 2];
};

/// The same number of floats.
struct alignas(16) Floats {
  float values[kPackValues];
};

__device__ __forceinline__ Pack load_pack(const void* at) { return *static_cast<const Pack*>(at); }
__device__ __forceinline__ void store_pack(void* at, Pack pack) { *static_cast<Pack*>(at) = pack; }

template <class T>
__device__ __forceinline__ Floats unpack(Pack pack) {
  Floats x;
#pragma unroll
  for (int i = 0; i < kPackValues; ++i) {
    x.values[i] = to_float(T{static_cast<uint16_t>(pack.pairs[i / 2] >> (i % 2 * 16))});
  }
  return x;
}

template <class T>
__device__ __forceinline__ Floats load_floats(const T* at) {
  if constexpr (std::is_same_v<T, float>) {
    return *reinterpret_cast<const Floats*>(at);
  } else {
    return unpack<T>(load_pack(at));
  }
}

template <class T>
__device__ __forceinline__ void store_floats(T* at, const Floats& x) {
  if constexpr (std::is_same_v<T, float>) {
    *reinterpret_cast<Floats*>(at) = x;
  } else {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kPackValues; i += 2) {
      pack.pairs[i / 2] = pack_pair<T>(x.values[i], x.values[i + 1]);
    }
    store_pack(at, pack);
  }
}

/// For a kernel whose plain form takes one value at a time, and its fast form a pack.
template <int kCount, class T>
__device__ __forceinline__ Floats load_some(const T* at) {
  if constexpr (kCount == kPackValues) {
    return load_floats(at);
  } else {
    return {{to_float(*at)}};
  }
}

template <int kCount, class T>
__device__ __forceinline__ void store_some(T* at, const Floats& x) {
  if constexpr (kCount == kPackValues) {
    store_floats(at, x);
  } else {
    *at = from_float<T>(x.values[0]);
  }
}

__device__ __forceinline__ Floats operator+(Floats a, const Floats& b) {
#pragma unroll
  for (int i = 0; i < kPackValues; ++i) a.values[i] += b.values[i];
  return a;
}

}  // namespace stoker::cuda
