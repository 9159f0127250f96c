#pragma once

// What the host and the kernels agree on. Every kernel takes one of these structs by value, and its
// name in the module ends in the `kTypeName` of the values it works on. Pointers are the device's.

#include <array>
#include <cstdint>
#include <type_traits>

#include "stoker/backend/forward/rows.h"
#include "stoker/backend/forward/segment.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::cuda {

struct Fp16 {
  uint16_t bits;
};
struct Bf16 {
  uint16_t bits;
};

template <class T>
inline constexpr const char* kTypeName = std::is_same_v<T, Fp16>   ? "fp16"
                                         : std::is_same_v<T, Bf16> ? "bf16"
                                                                   : "fp32";

inline constexpr int kWarpThreads = 32;
inline constexpr int kBlockWarps = 4;
inline constexpr int kBlockThreads = kBlockWarps * kWarpThreads;

/// The fast kernels move 16-bit values this many at a time, so their rows must be a whole number
/// of packs and start on a multiple of 16 bytes.
inline constexpr int kPackValues = 8;

/// The fast norm keeps a row in registers: those of one warp or, for a wider row, of a block with
/// a warp for each kWarpNormWidth values.
inline constexpr int kWarpNormWidth = 1024;
inline constexpr int kMaxNormWarps = 8;
inline constexpr int kWideNormSharedBytes = sizeof(float) * 3 * kMaxNormWarps;

struct NormWeights {
  const float* scale = nullptr;
  const float* shift = nullptr;  ///< May be null.
  float epsilon = 0;
  NormKind kind = NormKind::kLayer;
};

/// hidden = norm(word_scale · word + position + type). A warp for each row.
template <class T>
struct EmbedNormArguments {
  const int32_t* ids;
  const int32_t* positions;
  const int32_t* types;  ///< Null if every token has type 0.
  Rows<const T> word_table;
  Rows<const T> position_table;  ///< May be empty.
  Rows<const T> type_table;      ///< May be empty.
  NormWeights norm;
  Rows<T> hidden;
  float word_scale = 1;
  Rows<float> residual = {};  ///< If not empty, it takes the sum.
};

/// hidden = norm(hidden + gemm_out + bias). A warp for each row.
template <class T>
struct AddNormArguments {
  Rows<const T> gemm_out;  ///< Empty if the GEMM has added it to `hidden` already.
  const float* bias;       ///< May be null.
  NormWeights norm;
  Rows<T> hidden;
};

/// residual += output_norm(gemm_out + bias); hidden = norm(residual). A warp for each row.
template <class T>
struct ResidualNormArguments {
  Rows<const T> gemm_out;
  const float* bias;  ///< May be null.
  NormWeights norm;
  Rows<T> hidden;
  Rows<float> residual;
  NormWeights output_norm = {};  ///< An RMSNorm with no shift, or empty.
};

/// hidden = norm(hidden), for a head. A warp for each row.
struct NormArguments {
  NormWeights norm;
  Rows<float> hidden;
};

/// Writes the inputs of Embeddings::patches. A warp for each row.
template <class T>
struct PatchifyArguments {
  const uint8_t* pixels;
  int height, width, patch_size;
  Rows<T> patches;
};

/// Writes the inputs of a Convolution. A warp for each row.
template <class T>
struct Im2colArguments {
  const int32_t* positions;  ///< Zero where a sequence starts.
  Rows<const T> hidden;
  Rows<T> im2col;
};

/// QK norm and then a Rope, for rows that start with queries and go on with keys.
struct RopeParams {
  int query_columns = 0;
  int key_columns = 0;
  Rows<const float> table = {};
  const int32_t* positions = nullptr;          ///< Of each token.
  const int32_t* tokens = nullptr;             ///< Of each row; null if they are the same.
  NormWeights query_norm = {}, key_norm = {};  ///< RMSNorms with no shift, or empty.
};

/// A warp for each row's queries, and one for its keys.
template <class T>
struct RopeArguments {
  Rows<T> values;
  RopeParams params;
};

/// values = activation(values) · up. A warp for each row.
template <class T>
struct GateArguments {
  Rows<T> values;
  Rows<const T> up;
  Activation activation;
};

/// values = activation(values + bias). A warp for each row.
template <class T>
struct ActivateArguments {
  Rows<T> values;
  const float* bias;  ///< May be null.
  Activation activation;
};

/// The exact GELU, in place, of values that lie end to end. A thread for each kGeluPacks packs.
template <class T>
struct GeluArguments {
  T* values;
  int64_t packs;
};
inline constexpr int kGeluPacks = 4;

/// Consecutive queries of one segment, with all of its sequence's keys up to the segment's end.
struct AttentionTile {
  int32_t first_query;  ///< A row of the queries, and of the context.
  int32_t queries;
  int32_t first_key;  ///< A row of the keys and the values or, in a prefix tree, a position.
  int32_t keys;
  int32_t position;  ///< The first query's place in its sequence.
  int32_t segment;
};

/// A sequence of up to kShortSequence tokens has a tile for each kShortTile queries, for a kernel
/// with small blocks, of which many are in flight. A longer one has a tile for each kLongTile.
/// A segment that has a parent and up to kShortTile queries is one short tile, whatever its keys.
inline constexpr int kShortSequence = 64;
inline constexpr int kShortTile = 32;
inline constexpr int kLongTile = 128;
inline constexpr int kWarpQueries = 16;

inline constexpr int kWarpgroupRows = 64;

/// How a flash attention kernel divides its work.
struct FlashShape {
  int head_dim;
  int tile;     ///< kShortTile or kLongTile
  int queries;  ///< Of a block.
  int keys;     ///< Of a step.
  int stages;   ///< The steps whose keys and values shared memory holds.
  bool wgmma = false;
  bool distances = false;  ///< Whether the scores have terms by distance.

  constexpr int parts() const { return tile / queries; }
  constexpr int threads() const { return queries / kWarpQueries * kWarpThreads; }
  constexpr int shared_bytes() const {
    return (queries + 2 * stages * keys) * head_dim * 2 + (distances ? queries * 40 * 4 : 0);
  }
};

enum class FlashKind { kShort, kLong, kLongByWgmma };

/// Without wgmma, a block's shared memory is within the 64 KiB that sm_75 has.
constexpr FlashShape flash_shape(FlashKind kind, int head_dim, bool distances = false) {
  if (kind == FlashKind::kShort) {
    return {head_dim, kShortTile, 32, head_dim > 128 ? 16 : 32, 1, false, distances};
  }
  if (kind == FlashKind::kLongByWgmma)
    return {head_dim, kLongTile, 64, 64, head_dim > 64 ? 1 : 2, true};
  return {head_dim, kLongTile, 64, head_dim > 128 ? 32 : 64, 1, false, distances};
}

/// A CUtensorMap, which tells the copy engine of a tensor and of the boxes in which to read it.
struct alignas(128) TensorMap {
  std::array<uint64_t, 16> opaque;
};

/// The tile of our GEMM for sm_90, the inputs of one stage, and the stages in shared memory.
inline constexpr int kGemmRows = 192;
inline constexpr int kGemmColumns = 128;
inline constexpr int kGemmDepth = 64;
inline constexpr int kGemmStages = 5;
inline constexpr int kGemmThreads = 384;
inline constexpr int kGemmSharedBytes =
    kGemmStages * (kGemmRows + kGemmColumns) * kGemmDepth * 2 + 1024;

/// What it does with p = x · weightsᵀ + bias.
enum class GemmKind {
  kPlain,   ///< y = activation(p)
  kGated,   ///< y = activation(the first half of p) · the second
  kRope64,  ///< y = rope(p), for heads of 64
  kRope128,
};

/// The columns of y in a tile.
constexpr int gemm_outputs(GemmKind kind) {
  return kind == GemmKind::kGated ? kGemmColumns / 2 : kGemmColumns;
}

struct GemmArguments {
  TensorMap x;        ///< [rows, inputs]
  TensorMap weights;  ///< [1, or 2 if gated][outputs / 8][8][inputs]
  const float* bias;  ///< May be null.
  void* y;            ///< [rows, outputs]
  std::ptrdiff_t y_stride;
  int rows, inputs, outputs;
  RopeParams rope;
};

/// How a layer scores a pair of tokens: (q · k + q · distance key + k · distance query) · scale +
/// bias. Each table is empty, or starts at distance zero and is read at the query's place less the
/// key's, which can be negative.
template <class T>
struct AttentionParams {
  int heads = 0;
  float scale = 0;
  int window = kNoWindow;
  Rows<const float> bias = {};          ///< [heads, reach + 1]
  Rows<const T> distance_keys = {};     ///< [reach + 1, heads · head_dim]
  Rows<const T> distance_queries = {};  ///< Likewise, and empty only if the keys are.
  bool causal = false;
  int group = 1;  ///< The query heads in a row that share a head of keys and values.
};

/// context = softmax(scores) · v. A block for each tile and head.
template <class T>
struct AttentionArguments {
  const AttentionTile* tiles;
  Rows<const T> queries;
  Rows<const T> keys;
  Rows<const T> values;
  Rows<T> context;
  AttentionParams<T> params;
  const Segment* segments;  ///< For the kernels of a prefix tree.
};

/// to[row] = from[rows[row]], converted. A warp for each row.
template <class From, class To>
struct CopyArguments {
  Rows<const From> from;
  Rows<To> to;
  const int32_t* rows = nullptr;  ///< Null to take the rows in order.
};

/// Pools each sequence in any mode but kCls. A block for each kBlockThreads columns of each.
template <class T>
struct PoolArguments {
  Pooling mode;
  const int32_t* offsets;
  int unpooled_tokens;
  Rows<const T> hidden;
  Rows<float> pooled;
};

/// Scales rows to unit length. A warp for each row.
struct NormalizeArguments {
  Rows<float> values;
};

/// What is kept of a language model's logits.
struct ScoreState {
  const ScoredToken* targets;
  Rows<float> target_logits;  ///< [targets, 1]
  Rows<float> normalizers;    ///< [R, 2]: the largest logit so far, and Σ exp(logit - largest).
};

/// Takes a block of the logits into the state. A row's blocks come in the order of their ids. A
/// warp for each row.
struct AddLogitsArguments {
  Rows<const float> logits;
  int first_row, first_id;
  const float* bias;  ///< For the whole vocabulary. May be null.
  ScoreState state;
};

/// Sums the log-probabilities of each sequence's targets. A thread for each sequence.
struct SumScoresArguments {
  ScoreState state;
  const int32_t* target_offsets;
  Rows<float> scores;
};

}  // namespace stoker::cuda
