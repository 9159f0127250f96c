#pragma once

// The vector kernels, compiled once for each instruction set.
//
// Kernels work in whole vectors. Every row and array given to one must therefore be followed by
// kLineWords values that it may read and, in an output, overwrite; what they hold never affects a
// result. Arena allocates that way.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "stoker/backend/cpu/processor.h"
#include "stoker/backend/forward/rows.h"
#include "stoker/backend/quant/quantization.h"
#include "stoker/model/transformer/layer.h"
#include "stoker/options/options.h"

namespace stoker::cpu {

/// A word is 32 bits: one float, or neighbouring columns' two int16 or four int8. A cache line
/// has 16.
inline constexpr int kLineWords = 16;

/// The left side of a matmul, as [tile][line][tile_rows][kLineWords] words. A tile's rows then
/// arrive as one stream, and no transposition is needed to get there.
struct PackedRows {
  const uint32_t* words = nullptr;
  const Quantization* quantizations = nullptr;
  int count = 0;
};

/// The right side of a matmul, as [panel][lines · kLineWords][panel_columns] words.
struct PackedWeights {
  const uint32_t* words = nullptr;
  const float* scales = nullptr;  ///< Of each output's Quantization, as are the terms.
  const int32_t* terms = nullptr;
  int lines = 0;  ///< Of words along the inputs, padded with zeros.
};

/// What a matmul's results do to the values that are in their place.
enum class Merge { kReplace, kAdd, kMultiply };

/// What happens to a matmul's accumulators on their way out.
struct Epilogue {
  const float* bias = nullptr;  ///< `apply_epilogue` can do without.
  Activation activation = Activation::kIdentity;
  Merge merge = Merge::kReplace;
};

/// GEMMs in one number format.
struct MatmulKernels {
  int tile_rows;
  int panel_columns;
  int values_per_word;

  /// Converts rows to the words and quantizations of PackedRows.
  void (*pack_inputs)(Rows<const float> x, Smoothing smoothing, uint32_t* words,
                      Quantization* quantizations);

  /// Converts one output's weights to whole lines of words.
  Quantization (*quantize_weights)(const float* row, int width, uint32_t* words);

  /// out = epilogue(x · weightsᵀ).
  void (*multiply)(const PackedRows& x, const PackedWeights& weights, const Epilogue& epilogue,
                   Rows<float> out);
};

/// How a layer scores a query at position i and a key at j. Each table is null, or points at
/// its column for distance zero, and is read at column i - j.
struct AttentionParams {
  int heads = 0;
  float scale = 0;
  int window = kNoWindow;
  Rows<const float> bias = {};  ///< [heads, distances], added after scaling.

  /// [heads · head_dim, distances] each: the score gains query · distance key + key · distance
  /// query.
  Rows<const float> distance_keys = {};
  Rows<const float> distance_queries = {};

  bool causal = false;

  /// The query heads in a row that share a head of keys and values. With a table, it is 1.
  int group = 1;
};

/// One sequence's attention, for all heads.
struct AttentionProblem {
  Rows<const float> queries;  ///< [queries, heads · head_dim]
  Rows<const float> keys;     ///< [tokens, heads / group · head_dim]
  Rows<const float> values;   ///< [tokens, heads / group · head_dim]
  Rows<float> context;        ///< [queries, heads · head_dim]

  /// The first query's position among the keys.
  int position = 0;

  AttentionParams params;
  float* scratch = nullptr;  ///< Room for `attention_scratch_floats`.
};

/// The most queries that attention takes at a time.
inline constexpr int kAttentionColumns = 2 * kLineWords;

/// It takes a longer sequence's keys this many at a time, so that they stay in the second-level
/// cache while every query passes them. Results depend on this number.
inline constexpr int kAttentionKeys = 512;

inline size_t attention_scratch_floats(int tokens, int head_dim, int group = 1) {
  // A tile's queries, its scores, and its terms by distance or weighted values; then the softmax's
  // state.
  const size_t tile_rows = head_dim + tokens + (std::max(tokens, head_dim) + kAttentionColumns);
  return (tile_rows + 2) * kAttentionColumns + 2 * static_cast<size_t>(tokens) * group;
}

struct NormWeights {
  const float* scale = nullptr;
  const float* shift = nullptr;
  float epsilon = 0;
  NormKind kind = NormKind::kLayer;
};

/// The values x so far have log Σ exp x = largest + log sum.
struct LogSumExp {
  float largest = -std::numeric_limits<float>::infinity();
  float sum = 0;
};

struct Kernels {
  MatmulKernels fp32;
  MatmulKernels int16;
  MatmulKernels int8;

  /// For a matmul computed elsewhere: its input rounded to bf16, and its accumulators sent on their
  /// way.
  void (*round_to_bf16)(Rows<const float> x, Rows<uint16_t> out);
  void (*apply_epilogue)(const Rows<const float>& acc, const Epilogue& epilogue,
                         const Rows<float>& out);

  void (*attend)(const AttentionProblem& problem);

  /// `out` may be `x`.
  void (*norm)(const NormWeights& weights, Rows<const float> x, Rows<float> out);

  /// In place, on one token's [heads, head_dim], which may lie end to end: an RMSNorm with no
  /// shift, if `norm` has a scale, and then the turn that a row of Rope::table gives.
  void (*rope)(const NormWeights& norm, const float* turn, Rows<float> heads);

  /// Adds each row's values to its own entry of `totals`.
  void (*add_exponentials)(Rows<const float> x, LogSumExp* totals);
};

/// The caller has checked that the processor supports `instruction_set`, which is not kAuto.
/// `idle_adders` chooses between two int16 kernels for VNNI, which give the same bits.
const Kernels& kernels_for(InstructionSet instruction_set, bool idle_adders = has_idle_adders());

}  // namespace stoker::cpu
