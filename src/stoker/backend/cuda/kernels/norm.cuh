#pragma once

// Layer norm of a sum: of embeddings, or of a residual, a GEMM's output and a bias. The sum is
// stored only for a pre-norm transformer.

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// The sum at a row and column. `load` reads one value there, or a pack of them, as floats.
template <class T, class Load>
__device__ __forceinline__ auto norm_input(const EmbedNormArguments<T>& a, int row, int column,
                                           Load load) {
  auto sum = load(a.word_table[a.ids[row]] + column);
  if (a.type_table.data != nullptr) {
    sum = sum + load(a.type_table[a.types != nullptr ? a.types[row] : 0] + column);
  }
  if (a.position_table.data == nullptr) return sum;
  return sum + load(a.position_table[a.positions[row]] + column);
}

template <class T, class Load>
__device__ __forceinline__ auto norm_input(const AddNormArguments<T>& a, int row, int column,
                                           Load load) {
  auto sum = load(a.hidden[row] + column);
  if (a.gemm_out.data != nullptr) sum = sum + load(a.gemm_out[row] + column);
  return a.bias != nullptr ? sum + load(a.bias + column) : sum;
}

template <class T, class Load>
__device__ __forceinline__ auto norm_input(const ResidualNormArguments<T>& a, int row, int column,
                                           Load load) {
  return load(a.gemm_out[row] + column) + load(a.bias + column) + load(a.residual[row] + column);
}

template <class Load>
__device__ __forceinline__ auto norm_input(const NormArguments& a, int row, int column, Load load) {
  return load(a.hidden[row] + column);
}

template <class Arguments>
inline constexpr bool kKeepsResidual = false;
template <class T>
inline constexpr bool kKeepsResidual<ResidualNormArguments<T>> = true;

/// For any width. It reads its input three times.
template <class Arguments>
__device__ __forceinline__ void norm_plain(const Arguments& a) {
  const int row = warp_row();
  if (row >= a.hidden.count) return;
  const int width = a.hidden.width;
  const auto input = [&](int column) {
    return norm_input(a, row, column, [](const auto* at) { return to_float(*at); });
  };

  float sum = 0;
#pragma unroll 2
  for (int c = lane_index(); c < width; c += kWarpThreads) sum += input(c);
  const float mean = sum_over_lanes(sum) / width;

  // A second pass, since E[x²] - mean² cancels badly in a row with a large offset.
  float squares = 0;
#pragma unroll 2
  for (int c = lane_index(); c < width; c += kWarpThreads) {
    const float centred = input(c) - mean;
    squares += centred * centred;
  }
  const float factor = 1 / sqrtf(sum_over_lanes(squares) / width + a.norm.epsilon);

  using T = std::remove_pointer_t<decltype(a.hidden.data)>;
#pragma unroll 2
  for (int c = lane_index(); c < width; c += kWarpThreads) {
    const float x = input(c);
    if constexpr (kKeepsResidual<Arguments>) a.residual[row][c] = x;
    a.hidden[row][c] = from_float<T>((x - mean) * factor * a.norm.scale[c] + a.norm.shift[c]);
  }
}

/// For a whole number of packs, up to kMaxFastNormWidth. It reads its input once.
template <class Arguments>
__device__ __forceinline__ void norm_fast(const Arguments& a) {
  constexpr int kStep = kWarpThreads * kPackValues;
  constexpr int kPacks = kMaxFastNormWidth / kStep;
  const int row = warp_row();
  if (row >= a.hidden.count) return;
  const int width = a.hidden.width;
  const int first = lane_index() * kPackValues;
  const float share = 1.0F / width;

  Floats x[kPacks] = {};
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (first + p * kStep >= width) continue;
    x[p] = norm_input(a, row, first + p * kStep, [](const auto* at) { return load_floats(at); });
  }

  if constexpr (kKeepsResidual<Arguments>) {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (first + p * kStep < width) store_floats(a.residual[row] + (first + p * kStep), x[p]);
    }
  }

  float sum = 0;
#pragma unroll
  for (const Floats& pack : x) {
#pragma unroll
    for (const float value : pack.values) sum += value;
  }
  const float mean = sum_over_lanes(sum) * share;

  float squares = 0;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (first + p * kStep >= width) continue;
#pragma unroll
    for (float& value : x[p].values) {
      value -= mean;
      squares += value * value;
    }
  }
  const float factor = rsqrtf(sum_over_lanes(squares) * share + a.norm.epsilon);

#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const int column = first + p * kStep;
    if (column >= width) continue;
    const Floats scale = load_floats(a.norm.scale + column);
    Floats y = load_floats(a.norm.shift + column);
#pragma unroll
    for (int i = 0; i < kPackValues; ++i) y.values[i] += x[p].values[i] * factor * scale.values[i];
    store_floats(a.hidden[row] + column, y);
  }
}

}  // namespace stoker::cuda
