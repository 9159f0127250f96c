#pragma once

// Flash attention on tensor cores, over packed sequences. A block takes one tile of queries of one
// head, and passes that sequence's keys and values through shared memory, a step at a time. Scores
// never leave the registers.
//
// An accumulator c[4] holds a 16×8 matrix over a warp: lane l has rows l / 4 (c[0], c[1]) and
// l / 4 + 8 (c[2], c[3]), at columns 2 · (l % 4) and the next. So a row is spread over four lanes,
// and two accumulators side by side, rounded, are a left operand as they stand.

#include <cfloat>
#include <cmath>
#include <type_traits>

#include "stoker/backend/cuda/kernels/hopper_instructions.cuh"
#include "stoker/backend/cuda/kernels/key_rows.cuh"
#include "stoker/backend/cuda/kernels/shared_rows.cuh"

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
  template <class T, int kRows, int kWidth>
  __device__ __forceinline__ void compute(SharedRows<T, kRows, kWidth>& tokens, int first_row,
                                          Rows<const T> table, int first_distance) {
    const int group = lane_index() / 4;
    const int member = lane_index() % 4;
    const int reach = table.count - 1;
    float acc[kDistances / 8][4] = {};
#pragma unroll
    for (int d = 0; d < kWidth; d += 4 * kPackValues) {
      const int column = d + member * kPackValues;
      const Pack upper = load_pack(tokens.at(first_row + group, column));
      const Pack lower = load_pack(tokens.at(first_row + group + 8, column));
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

/// One warp's 16 queries, and their running softmax. With wgmma, the four warps of a warpgroup
/// must call `score` and `add_weighted` together.
template <class T, FlashShape kShape>
class WarpAttention {
  static constexpr int kWidth = kShape.head_dim;
  static constexpr int kKeys = kShape.keys;

 public:
  using QueryRows = SharedRows<T, kShape.queries, kWidth>;
  using KeyRows = SharedRows<T, kKeys, kWidth>;

  /// In the block's tile.
  __device__ __forceinline__ static int first_query() { return warp_index() * kWarpQueries; }

  __device__ __forceinline__ void score(QueryRows& queries, KeyRows& keys) {
    if constexpr (kShape.wgmma) {
      const int row = first_query() / kWarpgroupRows * kWarpgroupRows;
      wgmma_fence();
      wgmma<T, kKeys, false>(scores_, queries.descriptor(row, 0), keys.descriptor(0, 0));
#pragma unroll
      for (int d = 16; d < kWidth; d += 16) {
        wgmma<T, kKeys>(scores_, queries.descriptor(row, d), keys.descriptor(0, d));
      }
      wgmma_commit();
      wgmma_wait<0>();
      pin(scores_);
    } else {
      const unsigned lane = lane_index();
      change_scores([](float& score, int, int) { score = 0; });
#pragma unroll
      for (int d = 0; d < kWidth; d += 16) {
        uint32_t a[4];
        load_matrices(a, queries.at(lane % 16, d + lane / 16 * 8) + first_query() * kPanel);
#pragma unroll
        for (int k = 0; k < kKeys; k += 16) {
          uint32_t b[4];
          load_matrices(b, keys.at(lane / 16 * 8 + lane % 8, d + lane / 8 % 2 * 8) + k * kPanel);
          multiply_add<T>(scores_[k / 8], a, b[0], b[1]);
          multiply_add<T>(scores_[k / 8 + 1], a, b[2], b[3]);
        }
      }
    }
  }

  /// Adds the params's two terms by distance for the first `count` keys. `distance` is that of the
  /// tile's first query from the first key, and `offset` the head's first column.
  __device__ __forceinline__ void score_distances(QueryRows& queries, KeyRows& keys, int count,
                                                  const AttentionParams<T>& params, int offset,
                                                  int distance, DistanceProducts& products) {
#pragma unroll
    for (int k = 0; k < kKeys; k += 16) {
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
    for (int k = 0; k < kKeys; k += 8) {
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
      float even = scores_[0][i];
      float odd = scores_[0][i + 1];
#pragma unroll
      for (int k = 1; k < kKeys / 8; ++k) {
        even = fmaxf(even, scores_[k][i]);
        odd = fmaxf(odd, scores_[k][i + 1]);
      }
      float largest = fmaxf(even, odd);
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 2));
      largest = fmaxf(largest * factor, largest_[half]);

      const float rescale = fast_exp2(largest_[half] - largest);
      largest_[half] = largest;
      totals_[half] *= rescale;
#pragma unroll
      for (auto& c : acc_) {
        c[i] *= rescale;
        c[i + 1] *= rescale;
      }
#pragma unroll
      for (auto& c : scores_) {
        c[i] = fast_exp2(c[i] * factor - largest);
        c[i + 1] = fast_exp2(c[i + 1] * factor - largest);
        totals_[half] += c[i] + c[i + 1];
      }
    }
  }

  __device__ __forceinline__ void add_weighted(KeyRows& values) {
    uint32_t weights[kKeys / 16][4];
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      const float* pair = scores_[i / 2] + i % 2 * 2;
      weights[i / 4][i % 4] = pack_pair<T>(pair[0], pair[1]);
    }
    if constexpr (kShape.wgmma) {
      pin(acc_);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < kKeys; k += 16) {
#pragma unroll
        for (int d = 0; d < kWidth; d += kPanel) {
          wgmma<T, kPanel>(acc_ + d / 8, weights[k / 16], values.descriptor(k, d));
        }
      }
      wgmma_commit();
      wgmma_wait<0>();
      pin(acc_);
    } else {
      const unsigned lane = lane_index();
#pragma unroll
      for (int k = 0; k < kKeys; k += 16) {
#pragma unroll
        for (int d = 0; d < kWidth; d += 16) {
          uint32_t b[4];
          load_matrices_transposed(b, values.at(lane % 16, d + lane / 16 * 8) + k * kPanel);
          multiply_add<T>(acc_[d / 8], weights[k / 16], b[0], b[1]);
          multiply_add<T>(acc_[d / 8 + 1], weights[k / 16], b[2], b[3]);
        }
      }
    }
  }

  /// Writes this warp's part of the tile's `count` rows. They go through the shared rows that held
  /// its queries, which no other warp reads, so that they leave as whole packs.
  __device__ __forceinline__ void store(QueryRows& spare, T* first, int stride, int count) {
    const unsigned lane = lane_index();
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float share = fast_reciprocal(sum_over_lanes<4>(totals_[half]));
      const int skipped = (first_query() + half * 8) * kPanel + lane % 4 * 2;
#pragma unroll
      for (int d = 0; d < kWidth; d += 8) {
        const float* pair = acc_[d / 8] + 2 * half;
        *reinterpret_cast<uint32_t*>(spare.at(lane / 4, d) + skipped) =
            pack_pair<T>(pair[0] * share, pair[1] * share);
      }
    }
    __syncwarp();

    constexpr int kPacks = QueryRows::kPanelPacks;
#pragma unroll
    for (int step = 0; step < kWarpQueries; step += kWarpThreads / kPacks) {
      const int row = first_query() + step + lane / kPacks;
#pragma unroll
      for (int d = 0; d < kWidth; d += kPanel) {
        const int column = d + lane % kPacks * kPackValues;
        if (row < count)
          store_pack(first + (row * stride + column), load_pack(spare.at(row, column)));
      }
    }
  }

 private:
  static constexpr int kPanel = KeyRows::kPanel;

  float scores_[kKeys / 8][4] = {};
  float acc_[kWidth / 8][4] = {};
  /// Times the factor. It is finite even while the mask has hidden every key.
  float largest_[2] = {-FLT_MAX, -FLT_MAX};
  float totals_[2] = {};  ///< Of this lane's columns.
};

/// Up to `count` of the tile's queries from `first` on, with only the keys that one of them sees.
/// A query sees `behind` keys before its own, and `ahead` after it.
__device__ __forceinline__ AttentionTile part_of_tile(const AttentionTile& tile, int first,
                                                      int count, int behind, int ahead) {
  const int queries = min(count, tile.queries - first);
  const int position = tile.position + first;
  const int first_key = max(position - behind, 0);
  const int end_key = min(position + queries + ahead, tile.keys);
  return {tile.first_query + first, queries,     tile.first_key + first_key, end_key - first_key,
          position - first_key,     tile.segment};
}

/// After this, all that was fetched has arrived, and every warp is done with what it read before.
template <bool kForWgmma>
__device__ __forceinline__ void finish_fetching() {
  if (is_ampere_or_later()) wait_for_async_copies();
  if constexpr (kForWgmma) fence_async_proxy();
  __syncthreads();
}

/// With one stage, the next keys arrive while the values are summed, and the values while their
/// keys are scored. With two, both arrive during the step before.
///
/// With kTree, the batch is a prefix tree, and there is no bias. That is a kernel of its own, so
/// that the search for a key's row costs other batches no registers.
template <FlashShape kShape, bool kTree, class T>
__device__ __forceinline__ void attend_flash(const AttentionArguments<T>& a) {
  constexpr float kLog2OfE = 1.44269504F;
  constexpr int kKeys = kShape.keys;
  constexpr int kThreads = kShape.threads();
  using Warp = WarpAttention<T, kShape>;
  struct Tiles {
    typename Warp::QueryRows queries;
    typename Warp::KeyRows keys[kShape.stages], values[kShape.stages];
  };
  struct TilesAndProducts : Tiles {
    DistanceProducts products[kThreads / kWarpThreads];
  };
  auto& shared = shared_memory<std::conditional_t<kShape.distances, TilesAndProducts, Tiles>>();
  static_assert(sizeof shared == kShape.shared_bytes());
  const AttentionParams<T>& params = a.params;
  const int ahead = params.causal ? 0 : params.window;

  // Heads vary fastest, so that blocks that run together read neighbouring memory.
  const unsigned part = block_from_last() / params.heads;
  const int head = block_from_last() - part * params.heads;
  const AttentionTile tile =
      part_of_tile(a.tiles[part / kShape.parts()], part % kShape.parts() * kShape.queries,
                   kShape.queries, params.window, ahead);
  if (tile.queries <= 0) return;
  const int offset = head * kShape.head_dim;
  const int key_offset = head / static_cast<unsigned>(params.group) * kShape.head_dim;
  const auto fetch = [&](typename Warp::KeyRows& to, const Rows<const T>& from, int key) {
    if constexpr (kTree) {
      to.template fetch<kThreads>(from.data + key_offset, from.stride, tile.keys - key,
                                  KeyRowFinder(a.segments, tile.segment, tile.first_key + key));
      __syncwarp();  // The lanes' searches differ in length, and they multiply together next.
    } else {
      to.template fetch<kThreads>(from[tile.first_key + key] + key_offset, from.stride,
                                  tile.keys - key);
    }
  };
  shared.queries.template fetch<kThreads>(a.queries[tile.first_query] + offset, a.queries.stride,
                                          tile.queries);
  fetch(shared.keys[0], a.keys, 0);
  fetch(shared.values[0], a.values, 0);

  // The queries of the warps that multiply together. Those that have none still help to fetch.
  constexpr int kTogether = kShape.wgmma ? kWarpgroupRows : kWarpQueries;
  const int own = Warp::first_query() / kTogether * kTogether;
  Warp warp;
  for (int first = 0;; first += kKeys) {
    finish_fetching<kShape.wgmma>();
    const int stage = static_cast<unsigned>(first) / kKeys % kShape.stages;
    const int keys_left = tile.keys - first;
    const bool more = keys_left > kKeys;
    if constexpr (kShape.stages == 1) {
      if (first > 0) fetch(shared.values[0], a.values, first);
    } else if (more) {
      fetch(shared.keys[1 - stage], a.keys, first + kKeys);
      fetch(shared.values[1 - stage], a.values, first + kKeys);
    }

    const int distance = tile.position - first;
    const int least = distance + own - (kKeys - 1);
    const int most = distance + own + (kTogether - 1);
    const bool sees_keys = own < tile.queries && most >= -ahead && least <= params.window;
    if (sees_keys) {
      warp.score(shared.queries, shared.keys[stage]);
      if constexpr (kShape.distances) {
        warp.score_distances(shared.queries, shared.keys[stage], keys_left, params, offset,
                             distance, shared.products[warp_index()]);
      }
    }
    if constexpr (kShape.stages == 1) {
      if (more || first > 0) finish_fetching<kShape.wgmma>();
      if (more) fetch(shared.keys[0], a.keys, first + kKeys);
    }

    if (sees_keys) {
      if (!kTree && params.bias.data != nullptr) {
        const float* bias = params.bias[head] + distance;
        const float unscale = fast_reciprocal(params.scale);
        warp.change_scores([&](float& score, int query, int key) {
          if (query < tile.queries && key < keys_left) score += bias[query - key] * unscale;
        });
      }
      if (keys_left < kKeys || least < -ahead) {
        warp.change_scores([&](float& score, int query, int key) {
          if (key > min(keys_left - 1, distance + query + ahead)) score = -INFINITY;
        });
      }
      if (most > params.window) {
        warp.change_scores([&](float& score, int query, int key) {
          if (key < distance + query - params.window) score = -INFINITY;
        });
      }
      warp.weigh(params.scale * kLog2OfE);
      warp.add_weighted(shared.values[stage]);
    }
    if (!more) break;
  }
  if (Warp::first_query() < tile.queries) {
    warp.store(shared.queries, a.context[tile.first_query] + offset, a.context.stride,
               tile.queries);
  }
}

}  // namespace stoker::cuda
