// Attention within one sequence.
//
// Scores are held transposed, with one query in each vector lane. Softmax then needs no reduction
// across lanes, which on short rows would cost more than the matmuls, and keys and values are read
// where the projection left them. The query heads that share those fill a tile together, so a short
// row wastes few lanes. One tile of scores is held at a time, so memory is linear in
// length.

#if defined(STOKER_CPU_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_ATTENTION_INL_H
#undef STOKER_CPU_ATTENTION_INL_H
#else
#define STOKER_CPU_ATTENTION_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "stoker/backend/cpu/activations-inl.h"
#include "stoker/backend/cpu/vector-inl.h"
#include "stoker/base/arithmetic.h"
#include "stoker/base/x86.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

inline constexpr int kTileQueries = 2 * kLanes;
static_assert(kTileQueries <= kAttentionColumns);

/// A matrix that is read a value at a time, so that it may be stored either way round.
struct StridedMatrix {
  const float* data;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t column_stride;
};

/// out = a · b over kVectors vectors of columns, with `a` [out.count, b.count].
template <int kVectors>
HWY_NOINLINE void multiply_narrow(StridedMatrix a, Rows<const float> b, Rows<float> out) {
  constexpr int kRows = kLanes == 16 ? 8 : 6;
  for (int first = 0; first < out.count; first += kRows) {
    // A last tile that is short repeats its last row.
    std::ptrdiff_t starts[kRows];
    Floats acc[kRows][kVectors];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      starts[r] = std::min(first + r, out.count - 1) * a.row_stride;
#pragma GCC unroll 2
      for (Floats& sum : acc[r]) sum = splat(0);
    }
    const float* a_column = a.data;
    const float* b_row = b.data;
    for (int k = 0; k < b.count; ++k, a_column += a.column_stride, b_row += b.stride) {
      Floats right[kVectors];
#pragma GCC unroll 2
      for (std::ptrdiff_t v = 0; v < kVectors; ++v) right[v] = load(b_row + v * kLanes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Floats left = splat(a_column[starts[r]]);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) acc[r][v] = hn::MulAdd(left, right[v], acc[r][v]);
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      float* to = out[std::min(first + r, out.count - 1)];
#pragma GCC unroll 2
      for (std::ptrdiff_t v = 0; v < kVectors; ++v) store(acc[r][v], to + v * kLanes);
    }
  }
}

/// out = a · b. Rows are written in whole vectors, from left to right.
inline void multiply_small(StridedMatrix a, Rows<const float> b, Rows<float> out) {
  for (int column = 0; column < out.width; column += 2 * kLanes) {
    const int rest = out.width - column;
    const auto multiply = rest > kLanes ? multiply_narrow<2> : multiply_narrow<1>;
    multiply(a, b.columns(column, rest), out.columns(column, rest));
  }
}

#if STOKER_AVX
/// One square of kLanes rows. Each round deals the even and the odd lanes apart.
template <int kRounds, int... kPair>
HWY_INLINE void transpose_square(Floats* rows, std::integer_sequence<int, kPair...> pairs) {
  const Floats evens[] = {hn::ConcatEven(kFloats, rows[2 * kPair + 1], rows[2 * kPair])...};
  const Floats odds[] = {hn::ConcatOdd(kFloats, rows[2 * kPair + 1], rows[2 * kPair])...};
  ((rows[kPair] = evens[kPair], rows[kLanes / 2 + kPair] = odds[kPair]), ...);
  if constexpr (kRounds > 1) transpose_square<kRounds - 1>(rows, pairs);
}

template <int... kRow>
HWY_INLINE void transpose_square(const float* const* from, int column, Rows<float> to,
                                 std::integer_sequence<int, kRow...> /*rows*/) {
  Floats rows[] = {load(from[kRow] + column)...};
  transpose_square<std::countr_zero(unsigned{kLanes})>(
      rows, std::make_integer_sequence<int, kLanes / 2>());
  (store(rows[kRow], to[kRow]), ...);
}
#endif

/// Each row of `from` becomes a column. It takes whole squares of kLanes, so both need room for
/// them.
HWY_INLINE void transpose(const float* const* from, Rows<float> to) {
#if STOKER_AVX
  for (int row = 0; row < to.width; row += kLanes) {
    for (int column = 0; column < to.count; column += kLanes) {
      transpose_square(from + row, column, to.slice(column, kLanes).columns(row, kLanes),
                       std::make_integer_sequence<int, kLanes>());
    }
  }
#else
  for (int row = 0; row < to.width; ++row) {
    for (int column = 0; column < to.count; ++column) to[column][row] = from[row][column];
  }
#endif
}

// The two terms by distance are each an ordinary matmul of tokens and distances, in which a pair
// of tokens lies on a diagonal. `table` starts at the head's first row, and at the distance of the
// first query from the first key. `spare` has room for a tile of scores with kTileQueries more
// keys.

/// Adds query · distance key.
inline void add_query_terms(Rows<const float> queries, Rows<const float> table, float* spare,
                            Rows<float> scores) {
  const int keys = scores.count;
  const Rows<float> terms{spare, keys + scores.width - 1, scores.width, kTileQueries};
  multiply_small({table.data - (keys - 1), 1, table.stride}, queries, terms);
  for (int column = 0; column < scores.width; column += kLanes) {
    // Lane l must move up by l rows: in a pass for each bit of l, so that nothing is gathered.
    const Rows<float> lanes = terms.slice(column, keys).columns(column, kLanes);
    for (int step = 1; step < kLanes; step *= 2) {
      const auto moves =
          hn::RebindMask(kFloats, hn::TestBit(hn::Iota(kInts, 0), hn::Set(kInts, step)));
      for (int row = 0; row < keys + kLanes - 2 * step; ++row) {
        store(hn::IfThenElse(moves, load(lanes[row + step]), load(lanes[row])), lanes[row]);
      }
    }
    for (int key = 0; key < keys; ++key) {
      float* at = scores[key] + column;
      store(hn::Add(load(at), load(lanes[keys - 1 - key])), at);
    }
  }
}

/// Adds key · distance query, for a few keys at a time, since they span few distances.
inline void add_key_terms(Rows<const float> keys, Rows<const float> table, float* spare,
                          Rows<float> scores) {
  for (int first = 0; first < keys.count; first += kLanes) {
    const int last = std::min(first + kLanes, keys.count) - 1;
    const Rows<float> terms{spare, last - first + 1, scores.width + last - first,
                            kTileQueries + kLanes};
    multiply_small({keys[first], keys.stride, 1}, table.columns(-last, terms.width), terms);
    for (int key = first; key <= last; ++key) {
      for (int column = 0; column < scores.width; column += kLanes) {
        float* at = scores[key] + column;
        store(hn::Add(load(at), load(terms[key - first] + (last - key + column))), at);
      }
    }
  }
}

/// Adds a bias that is meant for the scaled scores. It is at the distance of the first column's
/// query from the first key.
inline void add_bias(const float* bias, float scale, Rows<float> scores) {
  const Floats unscale = splat(1 / scale);
  for (int key = 0; key < scores.count; ++key) {
    for (int column = 0; column < scores.width; column += kLanes) {
      float* at = scores[key] + column;
      store(hn::MulAdd(load(bias + column - key), unscale, load(at)), at);
    }
  }
}

/// Hides the keys that are more than `behind` before their query, or more than `ahead` after it.
/// `positions` are the columns' queries', and `first_key` is the first row's.
inline void hide_beyond(Rows<float> scores, const float* positions, int first_key, int behind,
                        int ahead) {
  const Floats hidden = splat(-std::numeric_limits<float>::infinity());
  const Floats most = splat(static_cast<float>(behind));
  const Floats least = splat(static_cast<float>(-ahead));
  for (int column = 0; column < scores.width; column += kLanes) {
    Floats distances = hn::Sub(load(positions + column), splat(static_cast<float>(first_key)));
    for (int key = 0; key < scores.count; ++key, distances = hn::Sub(distances, splat(1))) {
      float* at = scores[key] + column;
      const auto is_hidden = hn::Or(hn::Gt(distances, most), hn::Lt(distances, least));
      store(hn::IfThenElse(is_hidden, hidden, load(at)), at);
    }
  }
}

/// What a softmax over blocks of keys knows of each column, from the blocks so far.
struct RunningSoftmax {
  float* largest;  ///< Score, before it is scaled.
  float* total;    ///< Of the weights, relative to that.

  /// What the earlier blocks' result, and this block's weighted values, are multiplied by.
  float kept[kTileQueries];
  float share[kTileQueries];
};

/// Replaces each column of `scores` by its weights in the softmax of score · scale, times a factor.
inline void softmax_columns(Rows<float> scores, float scale, bool continues,
                            RunningSoftmax& running) {
  const Floats factor = splat(scale * std::numbers::log2e_v<float>);
  for (int column = 0; column < scores.width; column += kLanes) {
    const auto score = [=](int key) HWY_ATTR { return load(scores[key] + column); };
    const Floats before =
        continues ? load(running.largest + column) : splat(-std::numeric_limits<float>::infinity());
    Floats largest = hn::Max(before, score(0));
    for (int key = scores.count % 2; key < scores.count; key += 2) {
      largest = hn::Max(largest, hn::Max(score(key), score(key + 1)));
    }
    const auto weigh = [=](Floats x) HWY_ATTR {
      return softmax_weight(hn::Mul(hn::Sub(x, largest), factor));
    };
    const Floats earlier =
        continues ? hn::Mul(load(running.total + column), weigh(before)) : splat(0);
    Floats sum = earlier;
    for (int key = 0; key < scores.count; ++key) {
      const Floats weight = weigh(score(key));
      store(weight, scores[key] + column);
      sum = hn::Add(sum, weight);
    }
    store(largest, running.largest + column);
    store(sum, running.total + column);
    store(hn::Div(splat(1), sum), running.share + column);
    if (continues) store(hn::Div(earlier, sum), running.kept + column);
  }
}

/// Up to kTileQueries of the queries that share a head of keys and values. They are numbered token
/// by token, and within a token by head.
struct QueryTile {
  int kv_head;
  int first;
  int count;
};

/// A tile's attention to the keys from `first_key` to `end_key`. If it `continues`, the context
/// holds its attention to the keys before.
inline void attend_tile(const AttentionProblem& problem, QueryTile tile, int first_key, int end_key,
                        bool continues) {
  const AttentionParams& params = problem.params;
  const int head_dim = problem.queries.width / params.heads;
  const int offset = tile.kv_head * head_dim;
  const Rows<const float> keys =
      problem.keys.slice(first_key, end_key - first_key).columns(offset, head_dim);
  const Rows<const float> values =
      problem.values.slice(first_key, keys.count).columns(offset, head_dim);

  // The lanes past the last query repeat it.
  const float* query_rows[kTileQueries];
  float* context_rows[kTileQueries];
  float positions[kTileQueries];
  const int first_token = tile.first / params.group;
  for (int c = 0, token = first_token, member = tile.first % params.group; c < kTileQueries; ++c) {
    const int column = offset * params.group + member * head_dim;
    query_rows[c] = problem.queries[token] + column;
    context_rows[c] = problem.context[token] + column;
    positions[c] = static_cast<float>(problem.position + token);
    if (c + 1 >= tile.count || ++member < params.group) continue;
    member = 0;
    ++token;
  }

  const int all_queries = round_up(problem.queries.count * params.group, kTileQueries);
  RunningSoftmax running;
  running.largest = problem.scratch + tile.first;
  running.total = running.largest + all_queries;
  const Rows<float> queries{problem.scratch + all_queries + all_queries, head_dim, tile.count,
                            kTileQueries};
  const Rows<float> scores{queries[head_dim], keys.count, tile.count, kTileQueries};
  float* spare = scores[keys.count];

  transpose(query_rows, queries);
  multiply_small({keys.data, keys.stride, 1}, queries, scores);
  const int distance = problem.position + first_token - first_key;
  if (params.distance_keys.data != nullptr) {
    const auto of_tile = [&](Rows<const float> table) {
      return table.slice(offset, head_dim).columns(distance, tile.count);
    };
    add_query_terms(queries, of_tile(params.distance_keys), spare, scores);
    add_key_terms(keys, of_tile(params.distance_queries), spare, scores);
  }
  if (params.bias.data) add_bias(params.bias[tile.kv_head] + distance, params.scale, scores);
  if (params.window < problem.keys.count) {
    hide_beyond(scores, positions, first_key, params.window, params.causal ? 0 : params.window);
  } else if (params.causal && distance < keys.count) {
    // Every query sees the keys before the first.
    const int seen = std::max(distance, 0);
    hide_beyond(scores.slice(seen, keys.count - seen), positions, first_key + seen, kNoWindow, 0);
  }
  softmax_columns(scores, params.scale, continues, running);

  const Rows<float> added{spare, tile.count, head_dim, round_up(head_dim, kLanes)};
  multiply_small({scores.data, 1, kTileQueries}, values, added);
  for (int query = 0; query < tile.count; ++query) {
    const Floats share = splat(running.share[query]);
    for (int i = 0; i < head_dim; i += kLanes) {
      float* at = context_rows[query] + i;
      Floats sum = hn::Mul(load(added[query] + i), share);
      if (continues) sum = hn::MulAdd(load(at), splat(running.kept[query]), sum);
      store_first(head_dim - i, sum, at);
    }
  }
}

inline void attend(const AttentionProblem& problem) {
  const AttentionParams& params = problem.params;
  const int tokens = problem.keys.count;
  const int queries = problem.queries.count * params.group;
  const int ahead = params.causal ? 0 : params.window;
  // Under a causal mask, a query's result must not depend on how many tokens follow it.
  const bool is_one_block = params.causal ? params.window != kNoWindow : params.window < tokens;
  const int block_keys = is_one_block ? tokens : kAttentionKeys;
  const auto position = [&](int query) { return problem.position + query / params.group; };

  for (int kv_head = 0; kv_head < params.heads / params.group; ++kv_head) {
    for (int block = 0; block < tokens; block += block_keys) {
      for (int first = 0; first < queries; first += kTileQueries) {
        const QueryTile tile{kv_head, first, std::min(kTileQueries, queries - first)};
        const int end_key =
            std::min({tokens, block + block_keys, position(first + tile.count - 1) + 1 + ahead});
        if (end_key <= block) continue;
        attend_tile(problem, tile, std::max(block, position(first) - params.window), end_key,
                    block > 0);
      }
    }
  }
}

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
