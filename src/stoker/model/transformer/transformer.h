#pragma once

// An encoder of text or images and its head, as data: every supported architecture is one value
// of Transformer.
//
// Dimensions: H hidden size, F intermediate size, V vocabulary, P positions.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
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

struct LayerNorm {
  Tensor scale;  ///< [1, H]
  Tensor shift;  ///< [1, H], or absent
  float epsilon = 0;
};

/// The images that a model is given: 8-bit RGB of one size. It sees each value as
/// (byte · rescale - mean) / deviation.
struct ImageFormat {
  int height = 0;
  int width = 0;
  float rescale = 1.0F / 255;
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};

  size_t bytes() const { return size_t{3} * height * width; }
};

/// A patch's bytes enter a transformer as byte / kMiddleByte - 1, which every number format holds
/// exactly.
inline constexpr float kMiddleByte = 128;

/// Text: x = norm(word + position + type). Images: x = norm(patches(bytes) + position).
struct Embeddings {
  Tensor words;      ///< [V, H]; absent for images
  Tensor positions;  ///< [P, H], or absent
  Tensor types;      ///< [token types, H], or absent
  LayerNorm norm;

  /// Absent: positions count from 0. Present (RoBERTa, MPNet): they count from this id plus one,
  /// and a token with this id takes that position and is not counted.
  std::optional<int> padding_id;

  int max_tokens = 0;  ///< For a model without `positions`.

  /// [H, patch_size² · RGB], for patches in reading order; the class token's inputs are zeros. It
  /// has the ImageFormat folded in, and `positions` holds its bias and the class token.
  Linear patches = {};
  int patch_size = 0;
};

/// Farther than any two tokens are apart.
inline constexpr int kNoWindow = 1 << 24;

/// x = attention_norm(x + attention_out(attend(x))); x = output_norm(x + down(activation(up(x)))).
struct TransformerLayer {
  Linear query, key, value;  ///< [H, H] each
  Linear attention_out;      ///< [H, H]
  LayerNorm attention_norm;
  Linear up;    ///< [F, H]
  Linear down;  ///< [H, F]
  LayerNorm output_norm;

  Linear gate = {};  ///< [F, H], or absent. It multiplies the activation's result.

  int window = kNoWindow;  ///< A token attends to those at most this far away.

  /// [P, head_dim], or absent: a position's cosines, then its sines. In each head of the queries
  /// and keys, angle i turns value i of the first half towards value i of the second.
  Tensor rope = {};

  /// [H, H] each, or absent. With d the RelativeEmbeddings' row for a pair of tokens, their score
  /// gains query · distance_key(d) + key · distance_query(d).
  Linear distance_key = {}, distance_query = {};
};

/// A vector for each distance between two tokens, shared by all layers (DeBERTa).
struct RelativeEmbeddings {
  Tensor table;  ///< [buckets, H], or absent
  /// The table's row for each query index less key index, from -reach to reach.
  std::vector<int> rows;

  int reach() const { return static_cast<int>(rows.size()) / 2; }
};

/// After the first layer, x = norm(x + activation(linear(n))), where n is the embeddings of the
/// token before, the token and the one after, with zeros past a sequence's ends (DeBERTa-v2).
struct Convolution {
  Linear linear;  ///< [H, 3H]
  Activation activation = Activation::kTanh;
  LayerNorm norm;
};

/// A term added to every layer's attention scores that depends on the distance alone (MPNet).
struct RelativeBias {
  int reach = 0;  ///< The longest distance: the longest sequence less one.
  /// [heads, 2 · reach + 1]; the column of a pair of tokens is reach + query index - key index.
  /// Empty if the model has none.
  std::vector<float> table;
};

/// How a sequence's token vectors become one, as sentence-transformers defines each mode. The
/// last is for an image's patches, without its class token.
enum class Pooling { kCls, kMax, kMean, kMeanSqrtLength, kWeightedMean, kLast, kMeanOfPatches };

/// One step after pooling: a linear layer, its activation and its norm or, with no weight, scaling
/// to unit length.
struct HeadStep {
  Linear linear;
  Activation activation = Activation::kIdentity;
  LayerNorm norm = {};  ///< May be absent.

  bool normalizes() const { return !linear.weight; }
};

struct Transformer {
  std::optional<ImageFormat> image;  ///< Absent for a model of text.
  Embeddings embeddings;
  std::vector<TransformerLayer> layers;  ///< At least one, all of one shape.
  int heads = 0;                         ///< Divides H.
  Activation activation = Activation::kGelu;
  RelativeBias relative_bias;
  RelativeEmbeddings distances;
  std::optional<Convolution> convolution;
  int score_terms = 1;  ///< Scores are divided by √(score_terms · head_dim).

  /// Whether each step adds to the sum that the norm before it was given, and not to that norm's
  /// result. So a norm belongs here to the step before it, though it is saved with the one after.
  /// For text the first sum is the embeddings' norm's result; for images, its input.
  bool pre_norm = false;

  /// Their vectors are concatenated. With none, the head is applied to every token.
  std::vector<Pooling> pooling;
  std::vector<HeadStep> head;

  /// Keeps the tensors' memory alive.
  std::shared_ptr<const void> storage;
  std::vector<std::shared_ptr<const std::vector<float>>> derived;

  /// A tensor of weights that were computed, and not read.
  Tensor keep(std::vector<float> values, int rows) {
    const auto& kept =
        *derived.emplace_back(std::make_shared<const std::vector<float>>(std::move(values)));
    return {reinterpret_cast<const std::byte*>(kept.data()), ElementType::kFp32, rows,
            static_cast<int>(kept.size() / rows)};
  }

  int hidden_size() const { return embeddings.norm.scale.columns; }
  int head_dim() const { return hidden_size() / heads; }
  float score_scale() const { return 1 / std::sqrt(static_cast<float>(score_terms * head_dim())); }
  int intermediate_size() const { return layers.front().up.outputs(); }

  /// The values that a MLP computes for a token: F, or 2F with a gate.
  int gate_up_size() const { return intermediate_size() + layers.front().gate.outputs(); }

  bool per_token() const { return pooling.empty(); }
  int pooled_width() const { return hidden_size() * std::max(1, static_cast<int>(pooling.size())); }

  /// The longest sequence that the model can serve. Every image has this length.
  int max_tokens() const {
    if (!embeddings.positions) return embeddings.max_tokens;
    return embeddings.positions.rows - (embeddings.padding_id.value_or(-1) + 1);
  }

  /// The number of values in a sequence's result or, if `per_token`, in a token's.
  int output_width() const {
    int width = pooled_width();
    for (const HeadStep& step : head) {
      if (!step.normalizes()) width = step.linear.outputs();
    }
    return width;
  }
};

}  // namespace stoker
