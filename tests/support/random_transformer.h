#pragma once

#include <cmath>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <utility>
#include <variant>
#include <vector>

#include "stoker/backend/token_batch.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::test {

/// The defaults are awkward on purpose: no width is a multiple of a vector.
struct TransformerShape {
  int hidden = 52;
  int heads = 2;
  int head_dim = hidden / heads;
  int kv_heads = heads;
  int intermediate = 70;
  int layers = 2;
  int vocabulary = 50;
  int positions = 80;
  bool relative_bias = false;
};

inline void set_activation(Transformer& transformer, Activation activation) {
  for (TransformerLayer& layer : transformer.layers) layer.mlp.activation = activation;
}

/// Makes seeded fp32 weights, large enough that attention is far from uniform.
class RandomWeights {
 public:
  Tensor tensor(int rows, int columns, float deviation, float mean = 0) {
    std::vector<float>& values = storage_->emplace_back(static_cast<size_t>(rows) * columns);
    const float reach = deviation * std::sqrt(3.0F);
    std::uniform_real_distribution<float> draw(mean - reach, mean + reach);
    for (float& value : values) value = draw(random_);
    return {reinterpret_cast<const std::byte*>(values.data()), ElementType::kFp32, rows, columns};
  }

  Linear linear(int outputs, int inputs) {
    return {tensor(outputs, inputs, 1 / std::sqrt(static_cast<float>(inputs))),
            tensor(1, outputs, 0.2F)};
  }

  Norm norm(int width) { return {tensor(1, width, 0.2F, 1), tensor(1, width, 0.2F), 1e-5F}; }

  Norm rms_norm(int width) { return {tensor(1, width, 0.2F, 1), {}, 1e-5F, NormKind::kRms}; }

  /// With mean pooling and no head. Its storage holds the tensors made later, too.
  Transformer transformer(const TransformerShape& shape) {
    const int h = shape.hidden;
    Transformer transformer;
    transformer.embeddings = {tensor(shape.vocabulary, h, 1), tensor(shape.positions, h, 1),
                              tensor(2, h, 1), norm(h), std::nullopt};
    const int q = shape.heads * shape.head_dim;
    const int k = shape.kv_heads * shape.head_dim;
    for (int i = 0; i < shape.layers; ++i) {
      transformer.layers.push_back(
          {{shape.heads, shape.kv_heads, shape.head_dim,
            1 / std::sqrt(static_cast<float>(shape.head_dim)), linear(q, h), linear(k, h),
            linear(k, h), linear(h, q)},
           norm(h),
           {{}, linear(shape.intermediate, h), linear(h, shape.intermediate)},
           norm(h)});
    }
    if (shape.relative_bias) {
      const RelativeBias bias{tensor(shape.heads, 2 * shape.positions - 1, 1)};
      for (TransformerLayer& layer : transformer.layers) layer.attention.positions = bias;
    }
    transformer.pooling = {Pooling::kMean};
    transformer.storage = storage_;
    return transformer;
  }

  /// With terms by distance, in buckets that grow wider, a convolution and no position table.
  Transformer like_deberta(const TransformerShape& shape) {
    Transformer result = without_positions(shape);
    result.convolution = {linear(shape.hidden, 3 * shape.hidden), Activation::kTanh,
                          norm(shape.hidden)};
    RelativeEmbeddings relative{tensor(2 * shape.positions, shape.hidden, 1), {}};
    for (int distance = 1 - shape.positions; distance < shape.positions; ++distance) {
      relative.buckets.push_back(shape.positions + (distance > 5 ? 3 + distance / 2 : distance));
    }
    for (TransformerLayer& layer : result.layers) {
      relative.key = layer.attention.key;
      relative.query = linear(layer.attention.query_size(), shape.hidden);
      layer.attention.positions = relative;
      layer.attention.scale /= std::sqrt(3.0F);
    }
    return result;
  }

  /// Each norm moves to the sublayer after its own. As in ModernBERT, the first then has none.
  static void make_pre_norm(Transformer& transformer) {
    transformer.norm_placement = NormPlacement::kPre;
    std::optional<Norm> next;
    for (TransformerLayer& layer : transformer.layers) {
      std::swap(layer.attention_norm, next);
      std::swap(layer.mlp_norm, next.value());
    }
    transformer.final_norm = next;
  }

  /// Pre-norm, with RoPE and a gated MLP. Every layer but the first has the window.
  Transformer like_modernbert(const TransformerShape& shape, int window) {
    Transformer result = without_positions(shape);
    make_pre_norm(result);
    for (TransformerLayer& layer : result.layers) {
      layer.attention.positions = Rope{tensor(shape.positions, shape.head_dim, 0.7F)};
      layer.mlp.gate = linear(shape.intermediate, shape.hidden);
      layer.mlp_norm.bias = layer.mlp.down.bias = {};
      if (&layer != &result.layers.front()) layer.attention.mask.window = window;
    }
    return result;
  }

  /// Post-norm, with token types, RoPE, SwiGLU and no biases but the norms'.
  Transformer like_nomic_bert(const TransformerShape& shape) {
    Transformer result = without_positions(shape);
    result.embeddings.types = tensor(2, shape.hidden, 1);
    set_activation(result, Activation::kSilu);
    for (TransformerLayer& layer : result.layers) {
      Attention& attention = layer.attention;
      attention.positions = Rope{tensor(shape.positions, shape.head_dim, 0.7F)};
      layer.mlp.gate = {linear(shape.intermediate, shape.hidden).weight, {}};
      attention.query.bias = attention.key.bias = attention.value.bias = {};
      attention.output.bias = layer.mlp.up.bias = layer.mlp.down.bias = {};
    }
    return result;
  }

  /// Causal and pre-norm, with RMSNorm, RoPE, a gated MLP, no biases and last-token pooling.
  Transformer like_llama(const TransformerShape& shape) {
    Transformer result = like_modernbert(shape, kNoWindow);
    result.embeddings.norm.reset();
    result.final_norm = rms_norm(shape.hidden);
    result.pooling = {Pooling::kLast};
    set_activation(result, Activation::kSilu);
    for (TransformerLayer& layer : result.layers) {
      Attention& attention = layer.attention;
      attention.mask.causal = true;
      attention.query.bias = attention.key.bias = attention.value.bias = {};
      attention.output.bias = layer.mlp.up.bias = layer.mlp.gate.value().bias = {};
      layer.attention_norm = rms_norm(shape.hidden);
      layer.mlp_norm = rms_norm(shape.hidden);
    }
    return result;
  }

  /// Also with scaled embeddings, QK norm and output norms. Every other layer has the window.
  Transformer like_gemma(const TransformerShape& shape, int window) {
    Transformer result = like_llama(shape);
    result.embeddings.scale = 2.5F;
    set_activation(result, Activation::kGeluTanh);
    for (size_t i = 0; i < result.layers.size(); ++i) {
      TransformerLayer& layer = result.layers[i];
      if (i % 2 == 0) layer.attention.mask.window = window;
      layer.attention.qk_norm = {rms_norm(shape.head_dim), rms_norm(shape.head_dim)};
      layer.attention_output_norm = rms_norm(shape.hidden);
      layer.mlp_output_norm = rms_norm(shape.hidden);
    }
    return result;
  }

  /// For images of 2 by 3 patches, and some pixels to spare.
  Transformer like_vit(const TransformerShape& shape, int patch_size = 5) {
    Transformer result = transformer(shape);
    result.norm_placement = NormPlacement::kPre;
    result.final_norm = norm(shape.hidden);
    result.image = {.height = 2 * patch_size + 1, .width = 3 * patch_size + 2};
    result.embeddings = {{}, tensor(7, shape.hidden, 1), {}, std::nullopt, std::nullopt};
    result.embeddings.patches.weight = linear(shape.hidden, 3 * patch_size * patch_size).weight;
    result.embeddings.patch_size = patch_size;
    return result;
  }

  TokenBatch images(const Transformer& transformer, int count) {
    TokenBatch batch;
    for (int i = 0; i < count; ++i)
      batch.add_image(transformer.max_tokens(), transformer.image->bytes());
    for (uint8_t& byte : batch.pixels) byte = static_cast<uint8_t>(random_());
    return batch;
  }

  TokenBatch batch(const Transformer& transformer, const std::vector<int>& lengths) {
    TokenBatch batch;
    std::uniform_int_distribution<int32_t> draw(0, transformer.embeddings.words.rows - 1);
    for (const int length : lengths) {
      for (int i = 0; i < length; ++i) batch.ids.push_back(draw(random_));
      batch.offsets.push_back(static_cast<int32_t>(batch.ids.size()));
    }
    return batch;
  }

  /// Sequences of up to `longest` tokens, most of which begin as the one before or as the batch's
  /// prefix does, for a random length. For a language model, some differ only in scored tokens.
  TokenBatch sharing_batch(const Transformer& transformer, int count, int longest) {
    const auto below = [&](int end) { return static_cast<int>(random_() % end); };
    TokenBatch result;
    result.prefix = std::make_shared<std::vector<int32_t>>(batch(transformer, {longest / 3}).ids);
    std::vector<int32_t> ids;
    int context = 0;
    for (int s = 0; s < count; ++s) {
      const int kind = s == 0 ? 0 : below(4);
      const bool keeps_context = transformer.scores_tokens() && kind >= 2;
      if (kind == 0) ids = *result.prefix;
      const int least = keeps_context ? context : 0;
      if (below(3) > 0) ids.resize(least + below(static_cast<int>(ids.size()) - least + 1));
      if (!keeps_context) context = 1 + below(longest - 3);
      ids.resize(context + (transformer.scores_tokens() ? 1 + below(3) : 0), -1);
      for (int32_t& id : ids) id = id < 0 ? below(transformer.embeddings.words.rows) : id;
      result.ids.insert(result.ids.end(), ids.begin(), ids.end());
      result.offsets.push_back(static_cast<int32_t>(result.ids.size()));
      if (transformer.scores_tokens()) result.scored.push_back(result.length(s) - context);
    }
    return result;
  }

 private:
  Transformer without_positions(const TransformerShape& shape) {
    Transformer result = transformer(shape);
    result.embeddings.positions = result.embeddings.types = {};
    result.embeddings.max_tokens = shape.positions;
    return result;
  }

  std::minstd_rand random_{7};
  std::shared_ptr<std::deque<std::vector<float>>> storage_ =
      std::make_shared<std::deque<std::vector<float>>>();
};

/// Those of a tensor that RandomWeights made, to be changed.
inline float* values_in(const Tensor& tensor) {
  return reinterpret_cast<float*>(const_cast<std::byte*>(tensor.data));
}

/// Of a layer that has them.
inline RelativeEmbeddings& relative_embeddings(TransformerLayer& layer) {
  return std::get<RelativeEmbeddings>(layer.attention.positions);
}

}  // namespace stoker::test
