#pragma once

#include <cmath>

#include "stoker/backend/cuda/kernels/key_rows.cuh"
#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// Attention for any head_dim and type. A warp takes one query and one key at a time, with the
/// head's columns spread over its lanes. A head wider than kColumns takes several passes. With
/// kTree, the batch is a prefix tree.
template <bool kTree, class T>
__device__ __forceinline__ void attend_plain(const AttentionArguments<T>& a) {
  constexpr int kLaneColumns = 2;
  constexpr int kColumns = kLaneColumns * kWarpThreads;
  const AttentionParams<T>& params = a.params;
  const AttentionTile tile = a.tiles[blockIdx.x / params.heads];
  const int head = blockIdx.x % params.heads;
  const int width = a.queries.width / params.heads;
  const int offset = head * width;
  const int kv_offset = head / params.group * width;
  const int ahead = params.causal ? 0 : params.window;

  for (int q = warp_index(); q < tile.queries; q += kBlockWarps) {
    const T* query = a.queries[tile.first_query + q] + offset;
    const int place = tile.position + q;
    const int end_key = place + ahead < tile.keys ? place + ahead + 1 : tile.keys;
    for (int first = 0; first < width; first += kColumns) {
      float largest = -INFINITY;
      float total = 0;
      float acc[kLaneColumns] = {};
      for (int k = place > params.window ? place - params.window : 0; k < end_key; ++k) {
        const int row =
            kTree ? KeyRowFinder(a.segments, tile.segment, tile.first_key)(k) : tile.first_key + k;
        const T* key = a.keys[row] + kv_offset;
        float dot = 0;
#pragma unroll 2
        for (int c = lane_index(); c < width; c += kWarpThreads) {
          dot += to_float(query[c]) * to_float(key[c]);
          if (params.distance_keys.data == nullptr) continue;
          dot += to_float(query[c]) * to_float(params.distance_keys[place - k][offset + c]) +
                 to_float(key[c]) * to_float(params.distance_queries[place - k][offset + c]);
        }
        float score = sum_over_lanes(dot) * params.scale;
        if (params.bias.data != nullptr) score += params.bias[head][place - k];

        // What has been summed so far is relative to the largest score so far.
        const float before = largest;
        largest = fmaxf(largest, score);
        const float rescale = expf(before - largest);
        const float weight = expf(score - largest);
        total = total * rescale + weight;
        const T* value = a.values[row] + kv_offset;
#pragma unroll
        for (int i = 0; i < kLaneColumns; ++i) {
          const int c = first + i * kWarpThreads + lane_index();
          if (c < width) acc[i] = acc[i] * rescale + weight * to_float(value[c]);
        }
      }
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) {
        const int c = first + i * kWarpThreads + lane_index();
        if (c < width) a.context[tile.first_query + q][offset + c] = from_float<T>(acc[i] / total);
      }
    }
  }
}

}  // namespace stoker::cuda
