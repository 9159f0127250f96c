#pragma once

// Activations, copies and pooling. A NaN always comes through: it is how an overflow is noticed.

#include <cmath>
#include <numbers>

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

__device__ __forceinline__ float gelu(float x) {
  const float half = 0.5F * x;
  return half + half * erff(x * 0.70710678F);
}

/// The same to within 1e-6, in a third of the instructions: with erff, arithmetic would take nearly
/// as long as memory does. gelu(x) = max(x, 0) - t · Φ(-t), where t = |x|. The polynomial is a
/// minimax fit of log₂ Φ(-t), weighted by its effect on the result, and falls for every t.
__device__ __forceinline__ float gelu_for_16_bits(float x) {
  const float t = fabsf(x);
  float exponent = -0.000494566164F;
  exponent = exponent * t + 0.00724281976F;
  exponent = exponent * t - 0.0522502251F;
  exponent = exponent * t - 0.459498018F;
  exponent = exponent * t - 1.15103126F;
  exponent = exponent * t - 1;
  return fmaxf(x, 0) - t * fast_exp2(exponent);
}

/// x · sigmoid(y · ln 2), with two of the GPU's approximate functions and no branch.
__device__ __forceinline__ float times_sigmoid2(float x, float y) {
  return __fdividef(x, 1 + fast_exp2(-y));
}

__device__ __forceinline__ float silu_for_16_bits(float x) {
  return times_sigmoid2(x, std::numbers::log2e_v<float> * x);
}

/// (1 + tanh u) / 2 = sigmoid 2u, with u = √(2/π) · (x + 0.044715 x³).
__device__ __forceinline__ float gelu_tanh_for_16_bits(float x) {
  constexpr float kSlope = 1.5957691216F * std::numbers::log2e_v<float>;
  return times_sigmoid2(x, x * (kSlope + kSlope * 0.044715F * (x * x)));
}

__device__ __forceinline__ float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::kGelu:
      return gelu(x);
    case Activation::kGeluTanh:
      return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x)));
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kSilu:
      return x / (1 + expf(-x));
    case Activation::kTanh:
      return tanhf(x);
    case Activation::kSigmoid:
      return 1 / (1 + expf(-x));
    case Activation::kIdentity:
      break;
  }
  return x;
}

template <class T>
__device__ __forceinline__ void activate_plain(const ActivateArguments<T>& a) {
  if (warp_row() >= a.values.count) return;
  T* row = a.values[warp_row()];
  for (int c = lane_index(); c < a.values.width; c += kWarpThreads) {
    const float bias = a.bias != nullptr ? a.bias[c] : 0;
    row[c] = from_float<T>(activate(a.activation, to_float(row[c]) + bias));
  }
}

/// All of a thread's loads are in flight before it computes.
template <class T>
__device__ __forceinline__ void gelu_fast(const GeluArguments<T>& a) {
  const int64_t first = int64_t{blockIdx.x} * kBlockThreads * kGeluPacks + threadIdx.x;
  Pack packs[kGeluPacks] = {};
#pragma unroll
  for (int p = 0; p < kGeluPacks; ++p) {
    const int64_t index = first + int64_t{p} * kBlockThreads;
    if (index < a.packs) packs[p] = load_pack(a.values + index * kPackValues);
  }
#pragma unroll
  for (int p = 0; p < kGeluPacks; ++p) {
    const int64_t index = first + int64_t{p} * kBlockThreads;
    Floats x = unpack<T>(packs[p]);
#pragma unroll
    for (float& value : x.values) value = gelu_for_16_bits(value);
    if (index < a.packs) store_floats(a.values + index * kPackValues, x);
  }
}

template <class T>
__device__ __forceinline__ void gate_plain(const GateArguments<T>& a) {
  if (warp_row() >= a.values.count) return;
  T* row = a.values[warp_row()];
  for (int c = lane_index(); c < a.values.width; c += kWarpThreads) {
    row[c] =
        from_float<T>(activate(a.activation, to_float(row[c])) * to_float(a.up[warp_row()][c]));
  }
}

template <class T, class Activate>
__device__ __forceinline__ void gate_with(const GateArguments<T>& a, Activate function) {
  const int row = warp_row();
  if (row >= a.values.count) return;
  for (int c = lane_index() * kPackValues; c < a.values.width; c += kWarpThreads * kPackValues) {
    Floats x = load_floats(a.values[row] + c);
    const Floats up = load_floats(a.up[row] + c);
#pragma unroll
    for (float& value : x.values) value = function(value);
    store_floats(a.values[row] + c, x * up);
  }
}

/// For a whole number of packs.
template <class T>
__device__ __forceinline__ void gate_fast(const GateArguments<T>& a) {
  switch (a.activation) {
    case Activation::kSilu:
      return gate_with(a, [](float x) { return silu_for_16_bits(x); });
    case Activation::kGeluTanh:
      return gate_with(a, [](float x) { return gelu_tanh_for_16_bits(x); });
    case Activation::kGelu:
      return gate_with(a, [](float x) { return gelu_for_16_bits(x); });
    default:
      return gate_with(a, [kind = a.activation](float x) { return activate(kind, x); });
  }
}

template <class T>
__device__ __forceinline__ void patchify(const PatchifyArguments<T>& a) {
  const int row = warp_row();
  if (row >= a.patches.count) return;
  const int across = a.width / a.patch_size;
  const int tokens = 1 + a.height / a.patch_size * across;
  const int patch = row % tokens - 1;
  const int64_t image = row / tokens;
  const int top = patch / across * a.patch_size;
  const int left = patch % across * a.patch_size;
  const int run = 3 * a.patch_size;
  for (int c = lane_index(); c < a.patches.width; c += kWarpThreads) {
    const int64_t at = ((image * a.height + top + c / run) * a.width + left) * 3 + c % run;
    a.patches[row][c] = from_float<T>(patch < 0 ? 0 : a.pixels[at] * (1 / kMiddleByte) - 1);
  }
}

template <class T>
__device__ __forceinline__ void im2col(const Im2colArguments<T>& a) {
  const int row = warp_row();
  if (row >= a.hidden.count) return;
  const int width = a.hidden.width;
  const bool has_before = a.positions[row] > 0;
  const bool has_after = row + 1 < a.hidden.count && a.positions[row + 1] > 0;
#pragma unroll 2
  for (int c = lane_index(); c < width; c += kWarpThreads) {
    a.im2col[row][c] = has_before ? a.hidden[row - 1][c] : T{};
    a.im2col[row][width + c] = a.hidden[row][c];
    a.im2col[row][2 * width + c] = has_after ? a.hidden[row + 1][c] : T{};
  }
}

template <class From, class To>
__device__ __forceinline__ void copy_rows(const CopyArguments<From, To>& a) {
  const int row = warp_row();
  if (row >= a.to.count) return;
  const From* from = a.from[a.rows != nullptr ? a.rows[row] : row];
  for (int c = lane_index(); c < a.to.width; c += kWarpThreads) {
    a.to[row][c] = from_float<To>(to_float(from[c]));
  }
}

template <class T>
__device__ __forceinline__ void pool(const PoolArguments<T>& a) {
  const int row_blocks = (a.pooled.width + kBlockThreads - 1) / kBlockThreads;
  const int sequence = blockIdx.x / row_blocks;
  const int column = blockIdx.x % row_blocks * kBlockThreads + threadIdx.x;
  if (column >= a.pooled.width) return;
  const int start = a.offsets[sequence];
  const int length = a.offsets[sequence + 1] - start;

  float largest = -INFINITY;
  float sum = 0;
  float total = 0;
  const int skipped = a.mode == Pooling::kMeanOfPatches ? 1 : a.unpooled_tokens;
#pragma unroll 4
  for (int t = a.mode == Pooling::kLast ? length - 1 : skipped; t < length; ++t) {
    const float value = to_float(a.hidden[start + t][column]);
    const float weight = a.mode == Pooling::kWeightedMean ? t + 1 : 1;
    if (value > largest || isnan(value)) largest = value;
    sum += weight * value;
    total += weight;
  }
  const float divisor = a.mode == Pooling::kMeanSqrtLength ? sqrtf(total) : total;
  a.pooled[sequence][column] = a.mode == Pooling::kMax ? largest : sum / fmaxf(divisor, 1);
}

__device__ __forceinline__ void normalize(const NormalizeArguments& a) {
  if (warp_row() >= a.values.count) return;
  float* row = a.values[warp_row()];
  float squares = 0;
  for (int c = lane_index(); c < a.values.width; c += kWarpThreads) squares += row[c] * row[c];
  // PyTorch's floor, which leaves a zero vector as it is.
  const float length = fmaxf(sqrtf(sum_over_lanes(squares)), 1e-12F);
  for (int c = lane_index(); c < a.values.width; c += kWarpThreads) row[c] /= length;
}

}  // namespace stoker::cuda
