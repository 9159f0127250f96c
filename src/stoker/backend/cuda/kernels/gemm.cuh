#pragma once

// A GEMM for sm_90 whose epilogue costs no time on the tensor cores.
//
// There is one block for each multiprocessor, and it takes tiles of y in turn. One thread has the
// copy engine fill a ring of stages with x and the weights. Two warpgroups take alternate tiles
// ("ping-pong"): while one multiplies, the other stores its last tile and loads the bias of its
// next into the accumulators.
//
// wgmma gives a lane two neighbouring columns of every eight. The weights' rows are permuted as
// they are copied, so that those are eight neighbouring outputs of every 32, which it stores as
// one.

#include "stoker/backend/cuda/kernels/hopper_instructions.cuh"
#include "stoker/backend/cuda/kernels/rope.cuh"
#include "stoker/backend/cuda/kernels/rows.cuh"
#include "stoker/backend/cuda/kernels/shared_rows.cuh"

namespace stoker::cuda {

template <class T>
struct GemmStages {
  SharedRows<T, kGemmRows, kGemmDepth> x[kGemmStages];
  SharedRows<T, kGemmColumns, kGemmDepth> weights[kGemmStages];
  uint64_t filled[kGemmStages], emptied[kGemmStages];
  uint64_t turns[2];  ///< A phase ends when the other warpgroup has issued all of a tile.
};

/// A place in the ring of stages.
struct GemmStep {
  __device__ __forceinline__ explicit GemmStep(unsigned index)
      : stage(index % kGemmStages), parity(index / kGemmStages % 2) {}

  __device__ __forceinline__ void advance() {
    if (++stage < kGemmStages) return;
    stage = 0;
    parity ^= 1;
  }

  int stage, parity;
};

/// One warpgroup's tile. A lane has kRows rows of it, and a pack of each in each of kPacks groups
/// of 32 columns.
template <class T>
class GemmTile {
 public:
  static constexpr int kRows = kGemmRows / kWarpgroupRows * 2;
  static constexpr int kPacks = kGemmColumns / 32;

  /// The lane's first row and column, from the tile's corner.
  __device__ __forceinline__ static int top() { return warp_index() % 4 * 16 + lane_index() / 4; }
  __device__ __forceinline__ static int left() { return lane_index() % 4 * kPackValues; }

  /// From the first.
  __device__ __forceinline__ static int row(int r) { return r / 2 * kWarpgroupRows + r % 2 * 8; }

  __device__ __forceinline__ Floats pack(int r, int p) {
    Floats x;
#pragma unroll
    for (int i = 0; i < kPackValues; ++i) x.values[i] = at(r, p, i);
    return x;
  }

  __device__ __forceinline__ void set(int r, int p, const Floats& x) {
#pragma unroll
    for (int i = 0; i < kPackValues; ++i) at(r, p, i) = x.values[i];
  }

  /// For the block's tile number `index`, which has `steps` stages.
  __device__ __forceinline__ void multiply(GemmStages<T>& shared, int index, int steps) {
    const auto signal = [](uint64_t& barrier) {
      if (lane_index() == 0) arrive(barrier);
    };
#pragma unroll
    for (auto& part : acc_) pin(part);
    wait_for_phase(shared.turns[index % 2], (index / 2 + 1 - index % 2) % 2);
    GemmStep step(index * steps);
    int last_stage = 0;
    int k = 0;
    do {
      wait_for_phase(shared.filled[step.stage], step.parity);
      wgmma_fence();
#pragma unroll
      for (int d = 0; d < kGemmDepth; d += 16) {
#pragma unroll
        for (int m = 0; m < kGemmRows; m += kWarpgroupRows) {
          wgmma<T, kGemmColumns>(acc_[m / kWarpgroupRows], shared.x[step.stage].descriptor(m, d),
                                 shared.weights[step.stage].descriptor(0, d));
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (k > 0) signal(shared.emptied[last_stage]);
      last_stage = step.stage;
      step.advance();
    } while (++k < steps);
    signal(shared.turns[1 - index % 2]);
    wgmma_wait<0>();
#pragma unroll
    for (auto& part : acc_) pin(part);
    signal(shared.emptied[last_stage]);
  }

 private:
  __device__ __forceinline__ float& at(int r, int p, int i) {
    return acc_[r / 2][i / 2 * kPacks + p][r % 2 * 2 + i % 2];
  }

  float acc_[kGemmRows / kWarpgroupRows][kGemmColumns / 8][4];
};

/// The part of y that a lane's share of a tile spans.
/// Its sizes are negative if that lies outside y.
template <class T>
__device__ __forceinline__ Rows<T> from_corner(const GemmArguments& a, int row, int column) {
  return {static_cast<T*>(a.y) + (row * a.y_stride + column), a.rows - row, a.outputs - column,
          a.y_stride};
}

/// Starts the accumulators as the bias.
template <GemmKind kKind, class T>
__device__ __forceinline__ void start_tile(const GemmArguments& a, const Rows<T>& y,
                                           GemmTile<T>& tile) {
#pragma unroll
  for (int p = 0; p < tile.kPacks; ++p) {
    const int half = p * 32 / gemm_outputs(kKind);
    const int column = p * 32 % gemm_outputs(kKind);
    Floats bias = {};
    if (a.bias != nullptr && column < y.width) {
      bias = load_floats(a.bias + ((half + 1) * a.outputs - y.width) + column);
    }
#pragma unroll
    for (int r = 0; r < tile.kRows; ++r) tile.set(r, p, bias);
  }
}

/// Stores a tile whose first column is `left`, with QK norm and RoPE. A head's row is spread over
/// four lanes, and a lane has both values of each pair that turns.
template <int kHeadDim, class T>
__device__ __forceinline__ void store_heads(const GemmArguments& a, const Rows<T>& y, int left,
                                            GemmTile<T>& tile) {
  constexpr int kHeadPacks = kHeadDim / 32;
  constexpr int kHalf = kHeadPacks / 2;
  const RopeParams& rope = a.rope;
  int positions[GemmTile<T>::kRows];
#pragma unroll
  for (int r = 0; r < tile.kRows; ++r) {
    positions[r] = position_of(rope, a.rows - y.count + min(tile.row(r), y.count - 1));
  }
#pragma unroll
  for (int first = 0; first < tile.kPacks; first += kHeadPacks) {
    const int column = left + first * 32;
    const bool turns = column < rope.query_columns + rope.key_columns;
    const NormWeights& norm = column < rope.query_columns ? rope.query_norm : rope.key_norm;
    const float* scale = turns ? norm.scale : nullptr;
#pragma unroll
    for (int r = 0; r < tile.kRows; ++r) {
      float squares = 0;
#pragma unroll
      for (int p = 0; p < kHeadPacks; ++p) squares += sum_of_squares(tile.pack(r, first + p));
      const float factor = rsqrtf(sum_over_lanes<4>(squares) / kHeadDim + norm.epsilon);
      const float* turn = rope.table[positions[r]] + tile.left();
#pragma unroll
      for (int p = 0; p < kHalf; ++p) {
        Floats low = tile.pack(r, first + p);
        Floats high = tile.pack(r, first + kHalf + p);
        if (scale != nullptr) {
          low = low * factor * load_floats(scale + tile.left() + p * 32);
          high = high * factor * load_floats(scale + tile.left() + (kHalf + p) * 32);
        }
        if (turns) {
          const int angle = p * 32;
          turn_pairs(load_floats(turn + angle), load_floats(turn + angle + kHeadDim / 2), low,
                     high);
        }
        if (tile.row(r) >= y.count || column >= a.outputs) continue;
        store_floats(y[tile.row(r)] + (first + p) * 32, low);
        store_floats(y[tile.row(r)] + (first + kHalf + p) * 32, high);
      }
    }
  }
}

template <GemmKind kKind, Activation kActivation, class T>
__device__ __forceinline__ void store_tile(const Rows<T>& y, GemmTile<T>& tile) {
  constexpr int kOutputPacks = gemm_outputs(kKind) / 32;
#pragma unroll
  for (int p = 0; p < kOutputPacks; ++p) {
#pragma unroll
    for (int r = 0; r < tile.kRows; ++r) {
      Floats x = tile.pack(r, p);
#pragma unroll
      for (float& value : x.values) value = activate_for_16_bits<kActivation>(value);
      if constexpr (kKind == GemmKind::kGated) x = x * tile.pack(r, kOutputPacks + p);
      if (tile.row(r) < y.count && p * 32 < y.width) store_floats(y[tile.row(r)] + p * 32, x);
    }
  }
}

template <class T, GemmKind kKind, Activation kActivation>
__device__ __forceinline__ void gemm(const GemmArguments& a) {
  auto& shared = shared_memory<GemmStages<T>>();
  static_assert(sizeof shared == kGemmSharedBytes);
  if (threadIdx.x == 0) {
    for (uint64_t& barrier : shared.filled) init_barrier(barrier, 1);
    for (uint64_t& barrier : shared.emptied) init_barrier(barrier, 4);
    for (uint64_t& barrier : shared.turns) init_barrier(barrier, 4);
    fence_async_proxy();
  }
  __syncthreads();

  // Columns vary fastest, so that x comes from memory once and the weights stay in the L2 cache.
  constexpr int kOutputs = gemm_outputs(kKind);
  const unsigned across = (a.outputs + kOutputs - 1) / kOutputs;
  const unsigned tiles = (a.rows + kGemmRows - 1) / kGemmRows * across;
  const int steps = (a.inputs + kGemmDepth - 1) / kGemmDepth;
  const int warpgroup = uniform(warp_index() / 4);
  if (warpgroup == 2) {
    lower_registers<40>();
    if (threadIdx.x != kGemmThreads - 1) return;
    GemmStep step(0);
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      for (int k = 0; k < a.inputs; k += kGemmDepth, step.advance()) {
        uint64_t& filled = shared.filled[step.stage];
        wait_for_phase(shared.emptied[step.stage], step.parity ^ 1);
        arrive_and_expect(filled, sizeof shared.x[0] + sizeof shared.weights[0]);
        load_box(&shared.x[step.stage], a.x, filled, k, tile / across * kGemmRows);
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          load_box(shared.weights[step.stage].at(pair * kGemmColumns / 4, 0), a.weights, filled, k,
                   2 * pair, tile % across * (kOutputs / 8));
        }
      }
    }
  } else {
    raise_registers<232>();
    for (int index = warpgroup; blockIdx.x + index * gridDim.x < tiles; index += 2) {
      const unsigned place = blockIdx.x + index * gridDim.x;
      const int left = uniform(place % across * kOutputs);
      GemmTile<T> tile;
      const Rows<T> y =
          from_corner<T>(a, place / across * kGemmRows + tile.top(), left + tile.left());
      start_tile<kKind>(a, y, tile);
      tile.multiply(shared, index, steps);
      if constexpr (kKind == GemmKind::kRope64 || kKind == GemmKind::kRope128) {
        store_heads<kKind == GemmKind::kRope64 ? 64 : 128>(a, y, left, tile);
      } else {
        store_tile<kKind, kActivation>(y, tile);
      }
    }
  }
}

}  // namespace stoker::cuda
