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

/// Blocks start in order, and a GEMM goes from its first rows to its last. So a kernel between two
/// GEMMs that counts its blocks backwards finds its first input in the L2 cache, and leaves the
/// next GEMM's there.
__device__ __forceinline__ unsigned block_from_last() { return gridDim.x - 1 - blockIdx.x; }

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

__device__ __forceinline__ Floats operator+(Floats a, const Floats& b) {
#pragma unroll
  for (int i = 0; i < kPackValues; ++i) a.values[i] += b.values[i];
  return a;
}

__device__ __forceinline__ Floats operator*(Floats a, const Floats& b) {
#pragma unroll
  for (int i = 0; i < kPackValues; ++i) a.values[i] *= b.values[i];
  return a;
}

__device__ __forceinline__ Floats operator*(Floats a, float factor) {
#pragma unroll
  for (float& value : a.values) value *= factor;
  return a;
}

__device__ __forceinline__ float sum_of_squares(const Floats& x) {
  float sum = 0;
#pragma unroll
  for (const float value : x.values) sum += value * value;
  return sum;
}

/// What an RMSNorm multiplies by, for the `width` values that `value_at(column)` gives. A whole
/// warp calls it.
template <class ValueAt>
__device__ __forceinline__ float rms_factor(ValueAt value_at, int width, float epsilon) {
  float squares = 0;
#pragma unroll 2
  for (int c = lane_index(); c < width; c += kWarpThreads) {
    const float value = value_at(c);
    squares += value * value;
  }
  return 1 / sqrtf(sum_over_lanes(squares) / width + epsilon);
}

}  // namespace stoker::cuda
