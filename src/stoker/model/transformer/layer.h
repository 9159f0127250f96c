#pragma once

// One layer of a transformer, as data.
//
// Dimensions: H hidden size, F intermediate size, P positions, Q = heads · head_dim and
// K = kv_heads · head_dim. A distance is a query's position less a key's, from -reach to reach.

#include <optional>
#include <variant>
#include <vector>

#include "stoker/model/transformer/tensor.h"

namespace stoker {

enum class Activation {
  kIdentity,
  kGelu,      ///< The exact form, with erf.
  kGeluTanh,  ///< The tanh approximation: "gelu_new".
  kRelu,
  kSilu,
  kTanh,
  kSigmoid,
};

/// y = x · weightᵀ + bias.
struct Linear {
  Tensor weight;  ///< [outputs, inputs]
  Tensor bias;    ///< [1, outputs], or absent

  int inputs() const { return weight.columns; }
  int outputs() const { return weight.rows; }

  /// The layer that gives `count` of these outputs, from `first` on.
  Linear slice(int first, int count) const {
    return {weight.part(first, 0, count, inputs()), bias ? bias.part(0, first, 1, count) : bias};
  }
};

/// LayerNorm subtracts a row's mean before it divides by the root mean square; RMSNorm does not.
enum class NormKind { kLayer, kRms };

struct Norm {
  Tensor weight;  ///< [1, width]
  Tensor bias;    ///< [1, width], or absent
  float epsilon = 0;
  NormKind kind = NormKind::kLayer;
};

/// Attention sees no positions but those that the embeddings added (BERT, ViT).
struct AbsolutePositions {};

/// Rotary position embeddings (ModernBERT). In each head of the queries and keys, angle i turns
/// value i of the first half towards value i of the second.
struct Rope {
  Tensor table;  ///< [P, head_dim]: a position's cosines, then its sines.
};

/// A term by distance that is added to the scores after they are scaled (MPNet).
struct RelativeBias {
  Tensor table;  ///< [heads, 2 · reach + 1]

  int reach() const { return table.columns / 2; }
};

/// Disentangled attention (DeBERTa). With e the embedding of a pair of tokens' distance, their
/// score gains query · key(e) + key · query(e) before it is scaled.
struct RelativeEmbeddings {
  Tensor table;                      ///< [buckets, H]
  std::vector<int> buckets;          ///< Of each distance.
  std::optional<Linear> key = {};    ///< [Q, H], for the content-to-position term.
  std::optional<Linear> query = {};  ///< [Q, H], for the position-to-content term.

  int reach() const { return static_cast<int>(buckets.size()) / 2; }
};

using PositionScheme = std::variant<AbsolutePositions, Rope, RelativeBias, RelativeEmbeddings>;

/// Farther than any two tokens are apart.
inline constexpr int kNoWindow = 1 << 24;

/// Which tokens of its sequence a token attends to.
struct AttentionMask {
  bool causal = false;     ///< None after it.
  int window = kNoWindow;  ///< None that is more than this far away.
};

/// Applied to each head of the queries and keys, before RoPE.
struct QkNorm {
  Norm query, key;
};

/// output(softmax(scale · query(x) · key(x)ᵀ) · value(x)), for each head.
struct Attention {
  int heads = 0;
  int kv_heads = 0;  ///< Divides `heads`. Each serves that many query heads in a row.
  int head_dim = 0;
  float scale = 0;
  Linear query = {};            ///< [Q, H]
  Linear key = {}, value = {};  ///< [K, H] each
  Linear output = {};           ///< [H, Q]
  AttentionMask mask = {};
  PositionScheme positions = {};
  std::optional<QkNorm> qk_norm = {};

  int query_size() const { return heads * head_dim; }
  int kv_size() const { return kv_heads * head_dim; }
  int qkv_size() const { return query_size() + 2 * kv_size(); }
};

/// down(activation(up(x))) or, with a gate, down(activation(gate(x)) · up(x)).
struct Mlp {
  std::optional<Linear> gate;  ///< [F, H]
  Linear up;                   ///< [F, H]
  Linear down;                 ///< [H, F]
  Activation activation = Activation::kGelu;

  int intermediate_size() const { return up.outputs(); }
  int gate_up_size() const { return (gate ? 2 : 1) * intermediate_size(); }
};

/// Where the norm of a sublayer f, which is the attention or the MLP, stands.
enum class NormPlacement {
  kPost,  ///< x = norm(x + f(x))
  kPre,   ///< x = x + f(norm(x))
};

struct TransformerLayer {
  Attention attention;
  std::optional<Norm> attention_norm;  ///< ModernBERT's first layer has none.
  Mlp mlp;
  Norm mlp_norm;

  /// With these, a pre-norm sublayer is x = x + output_norm(f(norm(x))) (Gemma 3).
  std::optional<Norm> attention_output_norm = {}, mlp_output_norm = {};
};

}  // namespace stoker
