#pragma once

// A transformer for text or images and its head, as data: every supported architecture is one
// value of Transformer.
//
// Dimensions: H hidden size, V vocabulary, P positions.

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "stoker/model/transformer/layer.h"

namespace stoker {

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

/// Text: x = norm(scale · word + position + type), where a decoder has no norm.
/// Images: x = patches(bytes) + position.
struct Embeddings {
  Tensor words;      ///< [V, H]; absent for images
  Tensor positions;  ///< [P, H], or absent
  Tensor types;      ///< [token types, H], or absent
  std::optional<Norm> norm;

  /// Absent: positions count from 0. Present (RoBERTa, MPNet): they count from this id plus one,
  /// and a token with this id takes that position and is not counted.
  std::optional<int> padding_id;

  int max_tokens = 0;  ///< For a model without `positions`.

  /// [H, patch_size² · RGB], for patches in reading order; the class token's inputs are zeros. It
  /// has the ImageFormat folded in, and `positions` holds its bias and the class token.
  Linear patches = {};
  int patch_size = 0;

  float scale = 1;
};

/// After the first layer, x = norm(x + activation(linear(n))), where n is the embeddings of the
/// token before, the token and the one after, with zeros past a sequence's ends (DeBERTa-v2).
struct Convolution {
  Linear linear;  ///< [H, 3H]
  Activation activation = Activation::kTanh;
  Norm norm;
};

/// How a sequence's token vectors become one, as sentence-transformers defines each mode. The
/// last is for an image's patches, without its class token.
enum class Pooling { kCls, kMax, kMean, kMeanSqrtLength, kWeightedMean, kLast, kMeanOfPatches };

/// One step after pooling: a linear layer, its activation and its norm or, with no weight, scaling
/// to unit length.
struct HeadStep {
  Linear linear;
  Activation activation = Activation::kIdentity;
  std::optional<Norm> norm = {};

  bool normalizes() const { return !linear.weight; }
};

struct Transformer {
  std::optional<ImageFormat> image;  ///< Absent for a model of text.
  Embeddings embeddings;
  std::vector<TransformerLayer> layers;  ///< At least one, all of one shape.
  NormPlacement norm_placement = NormPlacement::kPost;
  std::optional<Norm> final_norm;  ///< After the last layer.
  std::optional<Convolution> convolution;

  /// Their vectors are concatenated. With none, the head is applied to every token.
  std::vector<Pooling> pooling;
  std::vector<HeadStep> head;

  /// [V, H], for a causal language model, whose `pooling` is kLast and whose `head` is empty. A
  /// sequence's result is one value, as TokenBatch::scored describes.
  Linear lm_head = {};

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

  int hidden_size() const { return (image ? embeddings.positions : embeddings.words).columns; }

  /// The first layer's, for the sizes that all layers share.
  const Attention& attention() const { return layers.front().attention; }
  const Mlp& mlp() const { return layers.front().mlp; }

  bool has_rms_norm() const {
    return !layers.empty() && layers.front().mlp_norm.kind == NormKind::kRms;
  }
  bool scores_tokens() const { return static_cast<bool>(lm_head.weight); }
  bool per_token() const { return pooling.empty(); }
  int pooled_width() const { return hidden_size() * std::max(1, static_cast<int>(pooling.size())); }

  /// The longest sequence that the model can serve. Every image has this length.
  int max_tokens() const {
    if (!embeddings.positions) return embeddings.max_tokens;
    return embeddings.positions.rows - (embeddings.padding_id.value_or(-1) + 1);
  }

  /// The number of values in a sequence's result or, if `per_token`, in a token's.
  int output_width() const {
    if (scores_tokens()) return 1;
    int width = pooled_width();
    for (const HeadStep& step : head) {
      if (!step.normalizes()) width = step.linear.outputs();
    }
    return width;
  }
};

}  // namespace stoker
