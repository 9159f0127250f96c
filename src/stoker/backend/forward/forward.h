#pragma once

// The forward pass, written once for every device.
//
// Dimensions: T computed tokens, R pooled tokens, C cached tokens and B sequences, as in
// batch_layout.h; H hidden size; Q and K as in layer.h.
//
// A device supplies `Ops`, bound to one BatchLayout, with these types:
//   Value                               how token vectors are stored
//   Embeddings, Linear, Norm,           weights in the device's own form, made by its loader
//   Mlp, Attention, HeadLinear, LmHead
// and these operations, in which every matrix is a Rows:
//   embed(embeddings, hidden, residual) hidden = the Embeddings of every token; starts the residual
//   project_heads(x, linear, attention, Queries, y, query_columns)
//                                       y = linear(x): queries and then, in halves, any keys and
//                                       values; with the layer's QK norm and RoPE, if it has them
//   attend(attention, queries, keys, values, Queries, context)
//                                       softmax(scores) · v over each token's own sequence,
//                                       under the mask; keys and values have T + C rows
//   copy(x, y)                          copies Values
//   project_add_norm(x, linear, norms, hidden, residual)
//                                       hidden = norm(hidden + linear(x)) or, with a residual,
//                                       residual += output_norm(linear(x)) and
//                                       hidden = norm(residual)
//   mlp_add_norm(mlp, norms, hidden, residual)   likewise, of mlp(hidden)
//   convolve(hidden, linear, activation, im2col, y)
//                                       y = the Convolution's term; im2col is scratch, [T, 3H]
//   add_norm(x, norm, hidden)           hidden = norm(hidden + x)
//   take_pooled(x, y)                   copies the `pooled_tokens`
//   pool(Pooling, hidden, pooled)       one float row for each sequence
//   widen(x, y)                         copies Values to floats
//   project_head(x, head_linear, y)     y = norm(activation(linear(x))), in floats
//   normalize(x)                        scales float rows to unit length
//   score(x, lm_head, y)                for each sequence, the summed log-softmax of lm_head(x) at
//                                       its `targets`
//   checkpoint()                        between layers; may throw Cancelled
//
// The norm that ends a step is the one that fusion.h names.

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "stoker/backend/forward/batch_layout.h"
#include "stoker/backend/forward/fusion.h"
#include "stoker/backend/forward/rows.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// Which tokens attend: all, as rows of [T, Q], or the `pooled_tokens`, as rows of [R, Q].
enum class Queries { kEveryToken, kPooledToken };

/// The residual stream of a pre-norm transformer; that of a post-norm one is `hidden` itself. It is
/// floats on every device: nothing bounds it, and late layers add small steps to values in the
/// thousands.
using Residual = std::optional<Rows<float>>;

/// The norms around the addition that ends a sublayer.
template <class Norm>
struct SublayerNorms {
  Norm sum;
  std::optional<Norm> output = {};  ///< Of what is added; only with a residual.
};

/// A transformer's weights in the form that `Ops` computes with.
template <class Ops>
struct TransformerWeights {
  using Norms = SublayerNorms<typename Ops::Norm>;

  struct Layer {
    int query_size;
    int kv_size;
    /// Queries, keys and values side by side; keys and values alone if `pooled_query` is set.
    typename Ops::Linear qkv;
    /// Set if the layer `computes_pooled_token_only`.
    std::optional<typename Ops::Linear> pooled_query;
    typename Ops::Attention attention;
    typename Ops::Linear attention_out;
    Norms after_attention;
    typename Ops::Mlp mlp;
    Norms after_mlp;
  };

  struct Convolution {
    typename Ops::Linear linear;
    Activation activation;
    typename Ops::Norm norm;
  };

  struct HeadStep {
    std::optional<typename Ops::HeadLinear> linear;  ///< Absent: scale to unit length.
    int outputs = 0;
  };

  /// `loader` has a function for each kind of weight. `linear` stacks the outputs of its layers.
  /// Without `with_layers`, the caller loads each when it is needed. Throws ModelError for a
  /// transformer that is not supported.
  template <class Loader>
  TransformerWeights(const Transformer& transformer, Loader&& loader, bool with_layers = true)
      : pooling(transformer.pooling) {
    refuse_unsupported(transformer);
    embeddings = loader.embeddings(transformer, norm_after_embeddings(transformer));
    if (const auto& step = transformer.convolution) {
      convolution =
          Convolution{loader.linear({step->linear}), step->activation, loader.norm(step->norm)};
    }
    for (size_t layer = 0; with_layers && layer < transformer.layers.size(); ++layer) {
      layers.push_back(load_layer(transformer, layer, loader));
    }
    for (const stoker::HeadStep& step : transformer.head) {
      head.emplace_back();
      if (step.normalizes()) continue;
      head.back() = {loader.head_linear(step), step.linear.outputs()};
    }
    if (transformer.scores_tokens()) lm_head = loader.lm_head(transformer.lm_head);
  }

  template <class Loader>
  static Layer load_layer(const Transformer& transformer, size_t layer, Loader&& loader) {
    const TransformerLayer& own = transformer.layers[layer];
    const Attention& attention = own.attention;
    const auto norms = [&](const Norm& sum, const std::optional<Norm>& output) {
      return Norms{loader.norm(sum), output ? std::optional(loader.norm(*output)) : std::nullopt};
    };
    const bool pooled_only = computes_pooled_token_only(transformer, layer);
    return {
        attention.query_size(),
        attention.kv_size(),
        pooled_only ? loader.linear({attention.key, attention.value})
                    : loader.linear({attention.query, attention.key, attention.value}),
        pooled_only ? std::optional(loader.linear({attention.query})) : std::nullopt,
        loader.attention(attention),
        loader.linear({attention.output}),
        norms(norm_after_attention(transformer, layer), own.attention_output_norm),
        loader.mlp(own.mlp),
        norms(norm_after_mlp(transformer, layer), own.mlp_output_norm),
    };
  }

  typename Ops::Embeddings embeddings;
  std::vector<Layer> layers;
  std::optional<Convolution> convolution;
  std::vector<Pooling> pooling;
  std::vector<HeadStep> head;
  std::optional<typename Ops::LmHead> lm_head;
};

/// The matrices that a forward pass works in, sized once for the largest batch.
template <class Value>
struct Activations {
  /// `allocator.template rows<T>(count, width)` gives a matrix that outlives this.
  template <class Allocator>
  Activations(const Transformer& transformer, BatchShape most, Allocator&& allocator) {
    const auto [max_tokens, max_sequences, max_pooled, max_cached] = most;
    const int width = transformer.hidden_size();
    const Attention& attention = transformer.attention();
    const int im2col = transformer.convolution ? transformer.convolution->linear.inputs() : 0;
    hidden = allocator.template rows<Value>(max_tokens, width);
    projected = allocator.template rows<Value>(max_tokens + max_cached,
                                               std::max(attention.qkv_size(), im2col));
    context = allocator.template rows<Value>(max_tokens, attention.query_size());
    pooled = allocator.template rows<Value>(max_pooled, width);
    pooled_queries = allocator.template rows<Value>(max_pooled, attention.query_size());
    if (transformer.convolution) convolved = allocator.template rows<Value>(max_tokens, width);
    if (transformer.norm_placement == NormPlacement::kPre) {
      residual = allocator.template rows<float>(max_tokens, width);
      pooled_residual = allocator.template rows<float>(max_pooled, width);
    }

    int widest_step = transformer.scores_tokens() ? 1 : transformer.pooled_width();
    for (const HeadStep& step : transformer.head) {
      widest_step = std::max(widest_step, step.linear.outputs());
    }
    const int results = transformer.per_token() ? max_tokens : max_sequences;
    for (Rows<float>& rows : head) rows = allocator.template rows<float>(results, widest_step);
  }

  Rows<Value> hidden;               ///< [T, H]
  Rows<Value> projected;            ///< [T + C, Q + 2K], or 3H wide if a convolution needs more
  Rows<Value> context;              ///< [T, Q]
  Rows<Value> pooled;               ///< [R, H]
  Rows<Value> pooled_queries;       ///< [R, Q]
  Rows<Value> convolved;            ///< [T, H], if there is a convolution
  Residual residual;                ///< [T, H]
  Rows<float> pooled_residual;      ///< [R, H], with a residual
  std::array<Rows<float>, 2> head;  ///< [B or T, the widest step]; the steps take turns
};

/// Runs the batch that `ops` is bound to, and returns its results, [B or T, output width], as a
/// view into `scratch`. `layers` is `weights.layers`, or a range that loads each as it is reached.
///
/// `cache` has a prefix's keys and values, [layers · its tokens, 2K]. A batch of no sequences is
/// that prefix, and fills it.
template <class Ops, class Layers>
Rows<float> forward(Ops& ops, const TransformerWeights<Ops>& weights, const Layers& layers,
                    const Activations<typename Ops::Value>& scratch, BatchShape batch,
                    Rows<typename Ops::Value> cache = {}) {
  const auto [tokens, sequences, pooled_tokens, cached_tokens] = batch;
  const int cache_rows = cache.count / static_cast<int>(std::ranges::size(layers));
  const int width = scratch.hidden.width;
  auto hidden = scratch.hidden.slice(0, tokens);
  Residual residual = scratch.residual;
  if (residual) residual->count = tokens;
  ops.embed(weights.embeddings, hidden, residual);
  const auto& convolution = weights.convolution;
  if (convolution) {
    ops.convolve(hidden, convolution->linear, convolution->activation,
                 scratch.projected.slice(0, tokens).columns(0, 3 * width),
                 scratch.convolved.slice(0, tokens));
  }

  Queries which = Queries::kEveryToken;
  int index = 0;
  for (const auto& layer : layers) {
    ops.checkpoint();
    const int query_columns = layer.pooled_query ? 0 : layer.query_size;
    const auto projected =
        scratch.projected.slice(0, tokens).columns(0, query_columns + 2 * layer.kv_size);
    ops.project_heads(hidden, layer.qkv, layer.attention, which, projected, query_columns);

    const auto keys_values = scratch.projected.slice(0, tokens + cached_tokens)
                                 .columns(query_columns, 2 * layer.kv_size);
    if (sequences == 0) {
      ops.copy(keys_values, cache.slice(index * cache_rows, tokens));
      if (layer.pooled_query) return {};
    } else if (cached_tokens > 0) {
      ops.copy(cache.slice(index * cache_rows, cached_tokens),
               keys_values.slice(tokens, cached_tokens));
    }

    auto queries = projected.columns(0, query_columns);
    if (layer.pooled_query) {
      which = Queries::kPooledToken;
      const auto pooled = scratch.pooled.slice(0, pooled_tokens);
      ops.take_pooled(hidden, pooled);
      hidden = pooled;
      if (residual) {
        ops.take_pooled(*residual, scratch.pooled_residual.slice(0, pooled_tokens));
        residual = scratch.pooled_residual.slice(0, pooled_tokens);
      }
      queries = scratch.pooled_queries.slice(0, pooled_tokens);
      ops.project_heads(hidden, *layer.pooled_query, layer.attention, which, queries,
                        queries.width);
    }

    const auto keys = keys_values.columns(0, layer.kv_size);
    const auto values = keys_values.columns(layer.kv_size, layer.kv_size);
    const auto context = scratch.context.slice(0, hidden.count);
    ops.attend(layer.attention, queries, keys, values, which, context);
    ops.project_add_norm(context, layer.attention_out, layer.after_attention, hidden, residual);
    ops.mlp_add_norm(layer.mlp, layer.after_mlp, hidden, residual);
    if (convolution && index == 0) {
      ops.add_norm(scratch.convolved.slice(0, tokens), convolution->norm, hidden);
    }
    ++index;
  }

  if (weights.lm_head) {
    const Rows<float> scores = scratch.head[0].slice(0, sequences);
    ops.score(hidden, *weights.lm_head, scores);
    return scores;
  }

  const int modes = static_cast<int>(weights.pooling.size());
  const int results = modes == 0 ? tokens : sequences;
  Rows<float> result = scratch.head[0].slice(0, results).columns(0, std::max(1, modes) * width);
  Rows<float> spare = scratch.head[1].slice(0, results);
  if (modes == 0 || which == Queries::kPooledToken) {
    ops.widen(hidden, result);
  } else {
    for (int mode = 0; mode < modes; ++mode) {
      ops.pool(weights.pooling[mode], hidden, result.columns(mode * width, width));
    }
  }

  for (const auto& step : weights.head) {
    if (step.linear) {
      spare.width = step.outputs;
      ops.project_head(result, *step.linear, spare);
      std::swap(result, spare);
    } else {
      ops.normalize(result);
    }
  }
  return result;
}

}  // namespace stoker
