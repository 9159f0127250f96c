#pragma once

// QK norm and RoPE, in one pass over the queries and the keys.

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

__device__ __forceinline__ void turn_pairs(const Floats& cosines, const Floats& sines,
                                           Floats& first, Floats& second) {
#pragma unroll
  for (int i = 0; i < kPackValues; ++i) {
    const float x = first.values[i];
    first.values[i] = x * cosines.values[i] - second.values[i] * sines.values[i];
    second.values[i] = second.values[i] * cosines.values[i] + x * sines.values[i];
  }
}

/// One row of the queries or of the keys.
template <class T>
struct RopeRow {
  T* values = nullptr;
  int width = 0;  ///< Zero for a warp past the last row.
  int position = 0;
  NormWeights norm = {};
};

__device__ __forceinline__ int position_of(const RopeParams& params, int row) {
  return params.positions[params.tokens != nullptr ? params.tokens[row] : row];
}

template <class T>
__device__ __forceinline__ RopeRow<T> rope_row(const RopeArguments<T>& a) {
  const RopeParams& params = a.params;
  const int row = warp_row() / 2;
  if (row >= a.values.count) return {};
  const int position = position_of(params, row);
  if (warp_row() % 2 == 0)
    return {a.values[row], params.query_columns, position, params.query_norm};
  return {a.values[row] + params.query_columns, params.key_columns, position, params.key_norm};
}

/// For any even head_dim. The warp takes one head at a time.
template <class T>
__device__ __forceinline__ void rope_plain(const RopeArguments<T>& a) {
  const RopeRow<T> row = rope_row(a);
  const float* turn = a.params.table[row.position];
  const float* scale = row.norm.scale;
  const int head_dim = a.params.table.width;
  const int half = head_dim / 2;
  for (int start = 0; start < row.width; start += head_dim) {
    T* head = row.values + start;
    const auto value_at = [head](int c) { return to_float(head[c]); };
    const float factor = scale != nullptr ? rms_factor(value_at, head_dim, row.norm.epsilon) : 1;
    const auto normed = [&](int c) {
      return value_at(c) * (scale != nullptr ? factor * scale[c] : 1);
    };
    __syncwarp();  // A lane writes what another has read for the norm.
    for (int c = lane_index(); c < half; c += kWarpThreads) {
      const float first = normed(c);
      const float second = normed(half + c);
      head[c] = from_float<T>(first * turn[c] - second * turn[half + c]);
      head[half + c] = from_float<T>(second * turn[c] + first * turn[half + c]);
    }
  }
}

/// For a head_dim of up to a warp's pairs of packs. A head is spread over neighbouring lanes, each
/// with a pack of its first half and the same pack of its second, so a lane needs only one pack of
/// the angles. It loads its packs of several heads before it uses any.
template <class T>
__device__ __forceinline__ void rope_fast(const RopeArguments<T>& a) {
  constexpr int kHeads = 4;
  const RopeRow<T> row = rope_row(a);
  const int head_dim = a.params.table.width;
  const int half = head_dim / 2;
  int shift = 0;  // A head has 2^shift lanes, of which the last may be idle.
  while ((kPackValues << shift) < half) ++shift;
  const int column = (lane_index() & ((1 << shift) - 1)) * kPackValues;
  const bool is_idle = column >= half;
  const int own = is_idle ? row.width : (lane_index() >> shift) * head_dim + column;
  const int step = (kWarpThreads >> shift) * head_dim;

  for (int start = 0; start < row.width; start += kHeads * step) {
    Pack firsts[kHeads] = {};
    Pack seconds[kHeads] = {};
#pragma unroll
    for (int h = 0; h < kHeads; ++h) {
      const int at = start + h * step + own;
      if (at >= row.width) continue;
      firsts[h] = load_pack(row.values + at);
      seconds[h] = load_pack(row.values + at + half);
    }
    const int angle = is_idle ? 0 : column;
    const Floats cosines = load_floats(a.params.table[row.position] + angle);
    const Floats sines = load_floats(a.params.table[row.position] + half + angle);

#pragma unroll
    for (int h = 0; h < kHeads; ++h) {
      if (start + h * step >= row.width) break;
      Floats first = unpack<T>(firsts[h]);
      Floats second = unpack<T>(seconds[h]);
      if (const float* scale = row.norm.scale) {
        float squares = sum_of_squares(first) + sum_of_squares(second);
#pragma unroll
        for (int other = 1; other < kWarpThreads; other *= 2) {
          if (other < 1 << shift) squares += __shfl_xor_sync(kWholeWarp, squares, other);
        }
        const float factor = rsqrtf(squares * fast_reciprocal(head_dim) + row.norm.epsilon);
        first = first * factor * load_floats(scale + angle);
        second = second * factor * load_floats(scale + half + angle);
      }
      const int at = start + h * step + own;
      if (at >= row.width) continue;
      turn_pairs(cosines, sines, first, second);
      store_floats(row.values + at, first);
      store_floats(row.values + at + half, second);
    }
  }
}

}  // namespace stoker::cuda
