#pragma once

// A language model's log-softmax, over logits that come a slice of the vocabulary at a time. A NaN
// or an infinite logit makes its row's total NaN: it is how an overflow is noticed.

#include <cmath>

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

__device__ __forceinline__ void add_logits(const AddLogitsArguments& a) {
  const auto logit = [&](int row, int column) {
    return a.logits[row][column] + (a.bias != nullptr ? a.bias[a.first_id + column] : 0);
  };
  const ScoreState& state = a.state;
  const int threads = gridDim.x * kBlockThreads;
  for (int i = blockIdx.x * kBlockThreads + threadIdx.x; i < state.target_logits.count;
       i += threads) {
    const int row = state.targets[i].pooled - a.first_row;
    const int column = state.targets[i].id - a.first_id;
    if (row >= 0 && row < a.logits.count && column >= 0 && column < a.logits.width) {
      state.target_logits[i][0] = logit(row, column);
    }
  }

  const int row = warp_row();
  if (row >= a.logits.count) return;
  float* normalizer = state.normalizers[a.first_row + row];
  const float largest_before = a.first_id > 0 ? normalizer[0] : -INFINITY;
  const float total_before = a.first_id > 0 ? normalizer[1] : 0;
  float largest = largest_before;
#pragma unroll 8
  for (int c = lane_index(); c < a.logits.width; c += kWarpThreads) {
    largest = fmaxf(largest, logit(row, c));
  }
#pragma unroll
  for (int step = kWarpThreads / 2; step > 0; step /= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, step));
  }
  float total = 0;
#pragma unroll 8
  for (int c = lane_index(); c < a.logits.width; c += kWarpThreads) {
    total += expf(logit(row, c) - largest);
  }
  total = sum_over_lanes(total) + total_before * expf(largest_before - largest);
  if (lane_index() > 0) return;
  normalizer[0] = largest;
  normalizer[1] = total;
}

__device__ __forceinline__ void sum_scores(const SumScoresArguments& a) {
  const int sequence = blockIdx.x * kBlockThreads + threadIdx.x;
  if (sequence >= a.scores.count) return;
  const ScoreState& state = a.state;
  float sum = 0;
  for (int i = a.target_offsets[sequence]; i < a.target_offsets[sequence + 1]; ++i) {
    const float* normalizer = state.normalizers[state.targets[i].pooled];
    sum += state.target_logits[i][0] - normalizer[0] - logf(normalizer[1]);
  }
  a.scores[sequence][0] = sum;
}

}  // namespace stoker::cuda
