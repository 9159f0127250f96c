#pragma once

// QK norm and RoPE, in one pass over the queries and the keys.

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// One row of the queries or of the keys.
template <class T>
struct RopeRow {
  T* values = nullptr;
  int width = 0;  ///< Zero for a warp past the last row.
  int position = 0;
  NormWeights norm = {};
};

template <class T>
__device__ __forceinline__ RopeRow<T> rope_row(const RopeArguments<T>& a) {
  if (const int row = warp_row(); row < a.queries.count) {
    const int token = a.query_tokens != nullptr ? a.query_tokens[row] : row;
    return {a.queries[row], a.queries.width, a.positions[token], a.query_norm};
  }
  const int token = warp_row() - a.queries.count;
  if (token >= a.keys.count) return {};
  return {a.keys[token], a.keys.width, a.positions[token], a.key_norm};
}

/// For any even head_dim. The warp takes one head at a time.
template <class T>
__device__ __forceinline__ void rope_plain(const RopeArguments<T>& a) {
  const RopeRow<T> row = rope_row(a);
  const float* turn = a.rope[row.position];
  const float* scale = row.norm.scale;
  const int head_dim = a.rope.width;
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
  const int head_dim = a.rope.width;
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
    const Floats cosines = load_floats(a.rope[row.position] + angle);
    const Floats sines = load_floats(a.rope[row.position] + half + angle);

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
        const float factor = rsqrtf(__fdividef(squares, head_dim) + row.norm.epsilon);
        first = first * factor * load_floats(scale + angle);
        second = second * factor * load_floats(scale + half + angle);
      }
      const int at = start + h * step + own;
      if (at >= row.width) continue;
      store_floats(row.values + at, first * cosines + second * sines * -1);
      store_floats(row.values + at + half, second * cosines + first * sines);
    }
  }
}

}  // namespace stoker::cuda
