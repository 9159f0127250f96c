#pragma once

// Flash attention on tensor cores, over packed sequences. A block takes one tile of queries of one
// head, and passes that sequence's keys and values through shared memory, kTile at a time. Scores
// never leave the registers.
//
// An accumulator c[4] holds a 16×8 matrix over a warp: lane l has rows l / 4 (c[0], c[1]) and
// l / 4 + 8 (c[2], c[3]), at columns 2 · (l % 4) and the next. So a row is spread over four lanes,
// and two accumulators side by side, rounded, are a left operand as they stand.

#include <cmath>
#include <type_traits>

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// c[16, 8] += a[16, 16] · b[16, 8]
template <class T>
__device__ __forceinline__ void multiply_add(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                             uint32_t b1) {
  if (is_ampere_or_later()) {
    mma_m16n8k16<T>(c, a, b0, b1);
  } else {
    mma_m16n8k8(c, a[0], a[1], b0);
    mma_m16n8k8(c, a[2], a[3], b1);
  }
}

/// kTile rows of one head in shared memory. The spare pack puts the eight rows that `load_matrices`
/// reads at once in different banks.
template <class T, int kWidth, int kTile>
struct alignas(16) SharedRows {
  T rows[kTile][kWidth + kPackValues];

  /// The whole block starts to load up to `count` rows. The rest become zeros: they are another
  /// sequence's, whose NaN would survive a weight of 0.
  __device__ __forceinline__ void fetch(const T* first, std::ptrdiff_t stride, int count) {
    constexpr int kRowPacks = kWidth / kPackValues;
    constexpr int kRowsAtOnce = kTile / kWarpQueries * kWarpThreads / kRowPacks;
    const int column = threadIdx.x % kRowPacks * kPackValues;
#pragma unroll
    for (int step = 0; step < kTile; step += kRowsAtOnce) {
      const int row = step + threadIdx.x / kRowPacks;
      const T* from = first + (row < count ? row : 0) * stride + column;
      if (is_ampere_or_later()) {
        copy_async(&rows[row][column], from, row < count ? sizeof(Pack) : 0);
      } else {
        store_pack(&rows[row][column], row < count ? load_pack(from) : Pack{});
      }
    }
  }
};

/// After this, all that was fetched has arrived, and every warp is done with what it read before.
__device__ __forceinline__ void finish_fetching() {
  if (is_ampere_or_later()) wait_for_async_copies();
  __syncthreads();
}

/// The products of 16 tokens with the vectors of 32 consecutive distances: all that a square of 16
/// queries and 16 keys spans. They pass through shared memory, which belongs to one warp, because a
/// pair's place in them is on a diagonal that the lanes' registers do not follow.
struct DistanceProducts {
  static constexpr int kDistances = 32;
  float values[kWarpQueries][kDistances + 8];

  /// Multiplies the rows of `tokens` from `first_row` on by those of `table` from `first_distance`
  /// on. Distances past the table's reach belong to no pair of tokens, and repeat its last.
  ///
  /// A dot product takes its terms in any order, so both operands are loaded as whole packs, and
  /// not in the order that the instruction names.
  template <class T, int kWidth, int kTile>
  __device__ __forceinline__ void compute(const SharedRows<T, kWidth, kTile>& tokens, int first_row,
                                          Rows<const T> table, int first_distance) {
    const int group = lane_index() / 4;
    const int member = lane_index() % 4;
    const int reach = table.count - 1;
    float acc[kDistances / 8][4] = {};
#pragma unroll
    for (int d = 0; d < kWidth; d += 4 * kPackValues) {
      const int column = d + member * kPackValues;
      const Pack upper = load_pack(&tokens.rows[first_row + group][column]);
      const Pack lower = load_pack(&tokens.rows[first_row + group + 8][column]);
#pragma unroll
      for (int n = 0; n < kDistances; n += 8) {
        const int distance = first_distance + n + group;
        const Pack b = load_pack(table[distance < -reach  ? -reach
                                       : distance > reach ? reach
                                                          : distance] +
                                 column);
#pragma unroll
        for (int p = 0; p < 4; p += 2) {
          const uint32_t a[4] = {upper.pairs[p], lower.pairs[p], upper.pairs[p + 1],
                                 lower.pairs[p + 1]};
          multiply_add<T>(acc[n / 8], a, b.pairs[p], b.pairs[p + 1]);
        }
      }
    }
    __syncwarp();
#pragma unroll
    for (int n = 0; n < kDistances; n += 8) {
#pragma unroll
      for (int i = 0; i < 4; ++i) values[group + i / 2 * 8][n + member * 2 + i % 2] = acc[n / 8][i];
    }
    __syncwarp();
  }
};

/// One warp's 16 queries, and their running softmax.
template <class T, int kWidth, int kTile>
class WarpAttention {
 public:
  using Shared = SharedRows<T, kWidth, kTile>;

  __device__ __forceinline__ explicit WarpAttention(const Shared& queries) {
    const T* row = queries.rows[first_query() + lane_index() % 16] + lane_index() / 16 * 8;
#pragma unroll
    for (int d = 0; d < kWidth; d += 16) load_matrices(queries_[d / 16], row + d);
  }

  /// In the tile.
  __device__ __forceinline__ static int first_query() { return warp_index() * kWarpQueries; }

  __device__ __forceinline__ void score(const Shared& keys) {
    const int lane = lane_index();
#pragma unroll
    for (int k = 0; k < kTile; k += 16) {
#pragma unroll
      for (int i = 0; i < 8; ++i) scores_[k / 8 + i / 4][i % 4] = 0;
    }
#pragma unroll
    for (int d = 0; d < kWidth; d += 16) {
#pragma unroll
      for (int k = 0; k < kTile; k += 16) {
        uint32_t b[4];
        load_matrices(b, &keys.rows[k + lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * 8]);
        multiply_add<T>(scores_[k / 8], queries_[d / 16], b[0], b[1]);
        multiply_add<T>(scores_[k / 8 + 1], queries_[d / 16], b[2], b[3]);
      }
    }
  }

  /// Adds the params's two terms by distance for the first `count` keys. `distance` is that of the
  /// tile's first query from the first key, and `offset` the head's first column.
  __device__ __forceinline__ void score_distances(const Shared& queries, const Shared& keys,
                                                  int count, const AttentionParams<T>& params,
                                                  int offset, int distance,
                                                  DistanceProducts& products) {
#pragma unroll
    for (int k = 0; k < kTile; k += 16) {
      if (k >= count) continue;
#pragma unroll
      for (int of_keys = 0; of_keys < 2; ++of_keys) {
        const Rows<const T> table = of_keys ? params.distance_queries : params.distance_keys;
        products.compute(of_keys ? keys : queries, of_keys ? k : first_query(),
                         table.columns(offset, kWidth), distance + first_query() - k - 15);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int query = lane_index() / 4 + i % 4 / 2 * 8;
          const int key = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
          scores_[k / 8 + i / 4][i % 4] += products.values[of_keys ? key : query][15 + query - key];
        }
      }
    }
  }

  /// Calls `change(score, query, key)` for each of this lane's scores, with places in the tile.
  template <class Change>
  __device__ __forceinline__ void change_scores(Change change) {
#pragma unroll
    for (int k = 0; k < kTile; k += 8) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        change(scores_[k / 8][i], first_query() + lane_index() / 4 + i / 2 * 8,
               k + lane_index() % 4 * 2 + i % 2);
      }
    }
  }

  /// Turns scores into weights relative to the largest score so far, and brings what has been
  /// summed to the same footing. 2^(score · factor) is a score's weight.
  __device__ __forceinline__ void weigh(float factor) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = 2 * half;
      float largest = largest_[half];
#pragma unroll
      for (const auto& c : scores_) largest = fmaxf(largest, fmaxf(c[i], c[i + 1]));
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 2));

      const float rescale = fast_exp2((largest_[half] - largest) * factor);
      largest_[half] = largest;
      totals_[half] *= rescale;
#pragma unroll
      for (auto& c : acc_) {
        c[i] *= rescale;
        c[i + 1] *= rescale;
      }
#pragma unroll
      for (auto& c : scores_) {
        c[i] = fast_exp2((c[i] - largest) * factor);
        c[i + 1] = fast_exp2((c[i + 1] - largest) * factor);
        totals_[half] += c[i] + c[i + 1];
      }
    }
  }

  __device__ __forceinline__ void add_weighted(const Shared& values) {
    const int lane = lane_index();
#pragma unroll
    for (int k = 0; k < kTile; k += 16) {
      const auto& left = scores_[k / 8];
      const auto& right = scores_[k / 8 + 1];
      const uint32_t weights[4] = {pack_pair<T>(left[0], left[1]), pack_pair<T>(left[2], left[3]),
                                   pack_pair<T>(right[0], right[1]),
                                   pack_pair<T>(right[2], right[3])};
#pragma unroll
      for (int d = 0; d < kWidth; d += 16) {
        uint32_t b[4];
        load_matrices_transposed(b, &values.rows[k + lane % 16][d + lane / 16 * 8]);
        multiply_add<T>(acc_[d / 8], weights, b[0], b[1]);
        multiply_add<T>(acc_[d / 8 + 1], weights, b[2], b[3]);
      }
    }
  }

  /// Writes this warp's part of the tile's `count` rows. They go through the shared rows that held
  /// its queries, which no other warp reads, so that they leave as whole packs.
  __device__ __forceinline__ void store(Shared& spare, T* first, std::ptrdiff_t stride, int count) {
    const int lane = lane_index();
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float share = 1 / sum_over_lanes<4>(totals_[half]);
      T* row = spare.rows[first_query() + lane / 4 + half * 8] + lane % 4 * 2;
#pragma unroll
      for (int d = 0; d < kWidth; d += 8) {
        const float* pair = acc_[d / 8] + 2 * half;
        *reinterpret_cast<uint32_t*>(row + d) = pack_pair<T>(pair[0] * share, pair[1] * share);
      }
    }
    __syncwarp();

    constexpr int kRowPacks = kWidth / kPackValues;
    const int column = lane % kRowPacks * kPackValues;
#pragma unroll
    for (int step = 0; step < kWarpQueries; step += kWarpThreads / kRowPacks) {
      const int row = first_query() + step + lane / kRowPacks;
      if (row < count)
        store_pack(first + row * stride + column, load_pack(&spare.rows[row][column]));
    }
  }

 private:
  uint32_t queries_[kWidth / 16][4];
  float scores_[kTile / 8][4] = {};
  float acc_[kWidth / 8][4] = {};
  float largest_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};  ///< Of this lane's columns.
};

/// The tile with only the keys that some query of it sees. Every query then sees one of the first
/// kLongTile, so its largest score is finite from the start.
__device__ __forceinline__ AttentionTile within_window(AttentionTile tile, int window) {
  const int first = tile.position > window ? tile.position - window : 0;
  const int end = tile.position + tile.queries + window;
  return {tile.first_query, tile.queries, tile.first_key + first,
          (end < tile.keys ? end : tile.keys) - first, tile.position - first};
}

/// For heads of kWidth, in blocks of kTile / kWarpQueries warps. The next keys arrive while the
/// values are summed, and the next values while the keys are scored. kDistances says whether the
/// scores have terms by distance.
template <int kWidth, int kTile, bool kDistances, class T>
__device__ __forceinline__ void attend_flash(const AttentionArguments<T>& a) {
  constexpr float kLog2OfE = 1.44269504F;
  using Warp = WarpAttention<T, kWidth, kTile>;
  struct Tiles {
    typename Warp::Shared queries, keys, values;
  };
  struct TilesAndProducts : Tiles {
    DistanceProducts products[kTile / kWarpQueries];
  };
  auto& shared = shared_memory<std::conditional_t<kDistances, TilesAndProducts, Tiles>>();
  const AttentionParams<T>& params = a.params;

  // Heads vary fastest, so that blocks that run together read neighbouring memory.
  const AttentionTile tile = within_window(a.tiles[blockIdx.x / params.heads], params.window);
  const int head = blockIdx.x % params.heads;
  const int offset = head * kWidth;
  const auto fetch = [&](typename Warp::Shared& to, const Rows<const T>& from, int key) {
    to.fetch(from[tile.first_key + key] + offset, from.stride, tile.keys - key);
  };

  shared.queries.fetch(a.queries[tile.first_query] + offset, a.queries.stride, tile.queries);
  fetch(shared.keys, a.keys, 0);
  fetch(shared.values, a.values, 0);
  finish_fetching();

  // A warp without queries still helps to fetch.
  Warp warp(shared.queries);
  const bool has_queries = Warp::first_query() < tile.queries;
  for (int first = 0;; first += kTile) {
    const int keys_left = tile.keys - first;
    const int distance = tile.position - first;
    if (has_queries) {
      warp.score(shared.keys);
      if constexpr (kDistances) {
        warp.score_distances(shared.queries, shared.keys, keys_left, params, offset, distance,
                             shared.products[warp_index()]);
      }
    }
    // The short kernel has no loop, which leaves it registers for half as many blocks again.
    const bool more = kTile == kLongTile && keys_left > kTile;
    if (more || first > 0) finish_fetching();
    if (more) fetch(shared.keys, a.keys, first + kTile);

    if (has_queries) {
      if (params.bias.data != nullptr) {
        const float* bias = params.bias[head] + distance;
        const float unscale = 1 / params.scale;
        warp.change_scores([&](float& score, int query, int key) {
          if (query < tile.queries && key < keys_left) score += bias[query - key] * unscale;
        });
      }
      if (params.window != kNoWindow) {
        warp.change_scores([&](float& score, int query, int key) {
          const int apart = distance + query - key;
          if (apart > params.window || apart < -params.window) score = -INFINITY;
        });
      }
      if (keys_left < kTile) {
        warp.change_scores([&](float& score, int, int key) {
          if (key >= keys_left) score = -INFINITY;
        });
      }
      warp.weigh(params.scale * kLog2OfE);
      warp.add_weighted(shared.values);
    }

    if (!more) break;
    finish_fetching();
    fetch(shared.values, a.values, first + kTile);
  }
  if (has_queries) {
    warp.store(shared.queries, a.context[tile.first_query] + offset, a.context.stride,
               tile.queries);
  }
}

}  // namespace stoker::cuda
