#pragma once

// Layer norm or RMSNorm of a sum: of embeddings, or of a residual, a GEMM's output and a bias. The
// sum is stored only for a pre-norm transformer.

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// The sum at a row and column. `load` reads one value there, or a pack of them, as floats.
template <class T, class Load>
__device__ __forceinline__ auto norm_input(const EmbedNormArguments<T>& a, int row, int column,
                                           Load load) {
  auto sum = load(a.word_table[a.ids[row]] + column) * a.word_scale;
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

template <class Load>
__device__ __forceinline__ auto norm_input(const NormArguments& a, int row, int column, Load load) {
  return load(a.hidden[row] + column);
}

/// Where a row's sum is to be stored, or null.
template <class Arguments>
__device__ __forceinline__ float* residual_row(const Arguments& a, int row) {
  if constexpr (requires { a.residual; }) {
    return a.residual.data != nullptr ? a.residual[row] : nullptr;
  } else {
    return nullptr;
  }
}

/// A row's sum, as a function of the column.
template <class Arguments>
__device__ __forceinline__ auto plain_input(const Arguments& a, int row) {
  return [&a, row](int column) {
    return norm_input(a, row, column, [](const auto* at) { return to_float(*at); });
  };
}

template <class T>
__device__ __forceinline__ auto plain_input(const ResidualNormArguments<T>& a, int row) {
  const auto output = [&a, row](int c) {
    return to_float(a.gemm_out[row][c]) + (a.bias != nullptr ? a.bias[c] : 0);
  };
  const float* scale = a.output_norm.scale;
  const float factor =
      scale != nullptr ? rms_factor(output, a.hidden.width, a.output_norm.epsilon) : 1;
  return [=, residual = a.residual[row]](int c) {
    return residual[c] + output(c) * (scale != nullptr ? factor * scale[c] : 1);
  };
}

/// For any width. It reads its input three times.
template <class Arguments>
__device__ __forceinline__ void norm_plain(const Arguments& a) {
  const int row = warp_row();
  if (row >= a.hidden.count) return;
  const int width = a.hidden.width;
  const auto input = plain_input(a, row);

  float mean = 0;
  if (a.norm.kind == NormKind::kLayer) {
#pragma unroll 2
    for (int c = lane_index(); c < width; c += kWarpThreads) mean += input(c);
    mean = sum_over_lanes(mean) / width;
  }

  // A second pass, since E[x²] - mean² cancels badly in a row with a large offset.
  const float factor = rms_factor([&](int c) { return input(c) - mean; }, width, a.norm.epsilon);

  using T = std::remove_pointer_t<decltype(a.hidden.data)>;
  float* residual = residual_row(a, row);
#pragma unroll 2
  for (int c = lane_index(); c < width; c += kWarpThreads) {
    const float x = input(c);
    if (residual != nullptr) residual[c] = x;
    const float shift = a.norm.shift != nullptr ? a.norm.shift[c] : 0;
    a.hidden[row][c] = from_float<T>((x - mean) * factor * a.norm.scale[c] + shift);
  }
}

inline constexpr int kNormPacks = kWarpNormWidth / kWarpThreads / kPackValues;

inline constexpr int kWholeBlock = 0;

/// One thread's share of a row that kLanes lanes of a warp hold, or kWholeBlock.
template <int kLanes>
struct RowShare {
  static constexpr bool kWide = kLanes == kWholeBlock;
  static constexpr int kGroup = kWide ? kWarpThreads : kLanes;

  int width;
  int row = kWide ? block_from_last() : (block_from_last() * kBlockThreads + threadIdx.x) / kGroup;
  int warps = kWide ? (width + kWarpNormWidth - 1) / kWarpNormWidth : 1;
  int sums = 0;  ///< Taken so far.

  /// Calls `work(pack, column)` for each pack that this thread has.
  template <class Work>
  __device__ __forceinline__ void for_each(Work work) const {
    const int thread = kWide ? static_cast<int>(threadIdx.x) : lane_index() % kGroup;
#pragma unroll
    for (int p = 0; p < kNormPacks; ++p) {
      const int column = (thread + p * warps * kGroup) * kPackValues;
      if (column < width) work(p, column);
    }
  }

  /// The sum of every thread's `part`, over the width. At most three times.
  __device__ __forceinline__ float mean(float part) {
    float sum = sum_over_lanes<kGroup>(part);
    if constexpr (kWide) {
      // Each sum has a place of its own, so that one barrier is enough.
      struct Parts {
        float of_warps[3][kMaxNormWarps];
      };
      float* parts = shared_memory<Parts>().of_warps[sums++];
      if (lane_index() == 0) parts[warp_index()] = sum;
      __syncthreads();
      sum = sum_over_lanes<kMaxNormWarps>(
          lane_index() % kMaxNormWarps < warps ? parts[lane_index() % kMaxNormWarps] : 0);
    }
    return sum * (1.0F / width);
  }

  __device__ __forceinline__ float rms_factor(const Floats (&x)[kNormPacks], float epsilon) {
    float squares = 0;
    for_each([&](int p, int) { squares += sum_of_squares(x[p]); });
    return rsqrtf(mean(squares) + epsilon);
  }
};

template <class Arguments, class Share>
__device__ __forceinline__ void load_input(const Arguments& a, Share& share,
                                           Floats (&x)[kNormPacks]) {
  share.for_each([&](int p, int c) {
    x[p] = norm_input(a, share.row, c, [](const auto* at) { return load_floats(at); });
  });
}

/// All loads are in flight before any is converted.
template <class T, class Share>
__device__ __forceinline__ void load_input(const AddNormArguments<T>& a, Share& share,
                                           Floats (&x)[kNormPacks]) {
  Pack packs[kNormPacks] = {};
  share.for_each([&](int p, int c) { packs[p] = load_pack(a.hidden[share.row] + c); });
#pragma unroll
  for (int p = 0; p < kNormPacks; ++p) x[p] = unpack<T>(packs[p]);
  if (a.gemm_out.data != nullptr) {
    share.for_each([&](int p, int c) { x[p] = x[p] + load_floats(a.gemm_out[share.row] + c); });
  }
  if (a.bias != nullptr) {
    share.for_each([&](int p, int c) { x[p] = x[p] + load_floats(a.bias + c); });
  }
}

/// Both matrices' loads are in flight before either is used.
template <class T, class Share>
__device__ __forceinline__ void load_input(const ResidualNormArguments<T>& a, Share& share,
                                           Floats (&x)[kNormPacks]) {
  Pack outputs[kNormPacks] = {};
  Floats residual[kNormPacks] = {};
  share.for_each([&](int p, int c) {
    outputs[p] = load_pack(a.gemm_out[share.row] + c);
    residual[p] = load_floats(a.residual[share.row] + c);
  });
  share.for_each([&](int p, int) { x[p] = unpack<T>(outputs[p]); });
  if (a.bias != nullptr) {
    share.for_each([&](int p, int c) { x[p] = x[p] + load_floats(a.bias + c); });
  }
  if (const float* scale = a.output_norm.scale) {
    const float factor = share.rms_factor(x, a.output_norm.epsilon);
    share.for_each([&](int p, int c) { x[p] = x[p] * factor * load_floats(scale + c); });
  }
  share.for_each([&](int p, int) { x[p] = x[p] + residual[p]; });
}

/// For a whole number of packs, up to kNormPacks for each thread. It reads its input once.
template <int kLanes, class Arguments>
__device__ __forceinline__ void norm_fast(const Arguments& a) {
  RowShare<kLanes> share{a.hidden.width};
  if (share.row >= a.hidden.count) {
    if (share.kGroup == kWarpThreads) return;
    share.width = 0;  // The other half of the warp needs this one for its shuffles.
  }

  Floats x[kNormPacks] = {};
  load_input(a, share, x);
  if (float* residual = residual_row(a, share.row)) {
    share.for_each([&](int p, int c) { store_floats(residual + c, x[p]); });
  }

  if (a.norm.kind == NormKind::kLayer) {
    float sum = 0;
#pragma unroll
    for (const Floats& pack : x) {
#pragma unroll
      for (const float value : pack.values) sum += value;
    }
    const float mean = share.mean(sum);
#pragma unroll
    for (Floats& pack : x) {
#pragma unroll
      for (float& value : pack.values) value -= mean;
    }
  }

  const float factor = share.rms_factor(x, a.norm.epsilon);
  share.for_each([&](int p, int c) {
    const Floats shift = a.norm.shift != nullptr ? load_floats(a.norm.shift + c) : Floats{};
    store_floats(a.hidden[share.row] + c, x[p] * factor * load_floats(a.norm.scale + c) + shift);
  });
}

}  // namespace stoker::cuda
