#pragma once

// The encoder's forward pass, written once for every device.
//
// Dimensions: T tokens and B sequences in the batch, H hidden width.
//
// A device supplies `Ops`, bound to one batch, with these types:
//   Value                               how token vectors are stored
//   Embeddings, Linear, Norm,           weights in the device's own form, made by its loader
//   FeedForward, Attention, HeadLinear
// and these operations, in which every matrix is a Rows:
//   embed(embeddings, hidden, sums)     hidden = the Embeddings of every token; starts the sums
//   project(x, linear, y)               y = linear(x)
//   rotate(attention, Queries, x)       applies the layer's rotation, if it has one, in place
//   attend(attention, queries, keys, values, Queries, context)
//                                       softmax(scores) · v in each sequence and window
//   project_add_norm(x, linear, norm, hidden, sums)
//                                       hidden = norm(hidden + linear(x)) or, if there are sums,
//                                       sums += linear(x) and hidden = norm(sums)
//   feed_forward_add_norm(feed_forward, norm, hidden, sums)    likewise, of feed_forward(hidden)
//   convolve(hidden, linear, activation, neighbours, y)
//                                       y = the Convolution's term; neighbours is scratch, [T, 3H]
//   add_norm(x, norm, hidden)           hidden = norm(hidden + x)
//   take_leading(x, leading)            copies each sequence's leading token (TokenBatch)
//   pool(Pooling, hidden, pooled)       one float row for each sequence
//   widen(leading, pooled)              copies Values to floats
//   project_head(x, head_linear, y)     y = norm(activation(linear(x))), in floats
//   normalize(x)                        scales float rows to unit length
//   checkpoint()                        between layers; may throw Cancelled
//
// `sums` is the residual stream of a pre-norm network, and otherwise has no data. It is floats on
// every device: nothing bounds it, and late layers add small steps to values in the thousands.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "stoker/backend/forward/rows.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// Which tokens attend: all, as rows of [T, H], or each sequence's leading one, as rows of [B, H].
enum class Queries { kEveryToken, kLeadingToken };

/// A network's weights in the form that `Ops` computes with.
template <class Ops>
struct EncoderWeights {
  struct Layer {
    /// Queries, keys and values side by side; keys and values alone if `leading_query` is set.
    typename Ops::Linear projection;
    /// Set in the last layer if only the leading token is pooled: no other token needs a result.
    std::optional<typename Ops::Linear> leading_query;
    typename Ops::Attention attention;
    typename Ops::Linear attention_out;
    typename Ops::Norm attention_norm;
    typename Ops::FeedForward feed_forward;
    typename Ops::Norm output_norm;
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
  template <class Loader>
  EncoderWeights(const Network& network, Loader&& loader)
      : embeddings(loader.embeddings(network)), pooling(network.pooling) {
    if (const auto& step = network.convolution) {
      convolution =
          Convolution{loader.linear({step->linear}), step->activation, loader.norm(step->norm)};
    }
    for (const EncoderLayer& layer : network.layers) {
      layers.push_back(load_layer(network, layer, loader));
    }
    for (const stoker::HeadStep& step : network.head) {
      head.emplace_back();
      if (step.normalizes()) continue;
      head.back() = {loader.head_linear(step), step.linear.outputs()};
    }
  }

  /// `layer` is one of the network's.
  template <class Loader>
  static Layer load_layer(const Network& network, const EncoderLayer& layer, Loader&& loader) {
    const bool ends_with_convolution = network.convolution && network.layers.size() == 1;
    const bool leading_only = &layer == &network.layers.back() && !ends_with_convolution &&
                              network.pooling == std::vector{Pooling::kFirst};
    return {
        leading_only ? loader.linear({layer.key, layer.value})
                     : loader.linear({layer.query, layer.key, layer.value}),
        leading_only ? std::optional(loader.linear({layer.query})) : std::nullopt,
        loader.attention(network, layer),
        loader.linear({layer.attention_out}),
        loader.norm(layer.attention_norm),
        loader.feed_forward(layer, network.activation),
        loader.norm(layer.output_norm),
    };
  }

  typename Ops::Embeddings embeddings;
  std::vector<Layer> layers;
  std::optional<Convolution> convolution;
  std::vector<Pooling> pooling;
  std::vector<HeadStep> head;
};

/// The matrices that a forward pass works in, sized once for the largest batch.
template <class Value>
struct Activations {
  /// `allocator.template rows<T>(count, width)` gives a matrix that outlives this.
  template <class Allocator>
  Activations(const Network& network, int max_tokens, int max_sequences, Allocator&& allocator) {
    const int width = network.hidden_width();
    hidden = allocator.template rows<Value>(max_tokens, width);
    projected = allocator.template rows<Value>(max_tokens, 3 * width);
    context = allocator.template rows<Value>(max_tokens, width);
    leading = allocator.template rows<Value>(max_sequences, width);
    leading_queries = allocator.template rows<Value>(max_sequences, width);
    if (network.convolution) convolved = allocator.template rows<Value>(max_tokens, width);
    if (network.pre_norm) {
      sums = allocator.template rows<float>(max_tokens, width);
      leading_sums = allocator.template rows<float>(max_sequences, width);
    }

    int head_width = network.pooled_width();
    for (const HeadStep& step : network.head) {
      head_width = std::max(head_width, step.linear.outputs());
    }
    const int results = network.per_token() ? max_tokens : max_sequences;
    for (Rows<float>& rows : head) rows = allocator.template rows<float>(results, head_width);
  }

  Rows<Value> hidden;               ///< [T, H]
  Rows<Value> projected;            ///< [T, 3H]
  Rows<Value> context;              ///< [T, H]
  Rows<Value> leading;              ///< [B, H]
  Rows<Value> leading_queries;      ///< [B, H]
  Rows<Value> convolved;            ///< [T, H], if there is a convolution
  Rows<float> sums;                 ///< [T, H], if pre-norm
  Rows<float> leading_sums;         ///< [B, H], likewise
  std::array<Rows<float>, 2> head;  ///< [B or T, the widest step]; the steps take turns
};

/// Runs the batch that `ops` is bound to, and returns its results, [B or T, output width], as a
/// view into `scratch`. `layers` is `weights.layers`, or a range that loads each as it is reached.
template <class Ops, class Layers>
Rows<float> run_encoder(Ops& ops, const EncoderWeights<Ops>& weights, const Layers& layers,
                        const Activations<typename Ops::Value>& scratch, int tokens,
                        int sequences) {
  const int width = scratch.hidden.width;
  auto hidden = scratch.hidden.slice(0, tokens);
  Rows<float> sums = scratch.sums.slice(0, tokens);
  ops.embed(weights.embeddings, hidden, sums);
  const auto& convolution = weights.convolution;
  if (convolution) {
    ops.convolve(hidden, convolution->linear, convolution->activation,
                 scratch.projected.slice(0, tokens), scratch.convolved.slice(0, tokens));
  }

  Queries which = Queries::kEveryToken;
  bool is_first_layer = true;
  for (const auto& layer : layers) {
    ops.checkpoint();
    const int query_columns = layer.leading_query ? 0 : width;
    const auto projected = scratch.projected.slice(0, tokens).columns(0, query_columns + 2 * width);
    ops.project(hidden, layer.projection, projected);

    auto queries = projected.columns(0, width);
    if (layer.leading_query) {
      which = Queries::kLeadingToken;
      const auto leading = scratch.leading.slice(0, sequences);
      ops.take_leading(hidden, leading);
      hidden = leading;
      if (sums.data != nullptr) {
        ops.take_leading(sums, scratch.leading_sums.slice(0, sequences));
        sums = scratch.leading_sums.slice(0, sequences);
      }
      queries = scratch.leading_queries.slice(0, sequences);
      ops.project(hidden, *layer.leading_query, queries);
    }

    const auto keys = projected.columns(query_columns, width);
    const auto values = projected.columns(query_columns + width, width);
    const auto context = scratch.context.slice(0, hidden.count);
    ops.rotate(layer.attention, which, queries);
    ops.rotate(layer.attention, Queries::kEveryToken, keys);
    ops.attend(layer.attention, queries, keys, values, which, context);
    ops.project_add_norm(context, layer.attention_out, layer.attention_norm, hidden, sums);
    ops.feed_forward_add_norm(layer.feed_forward, layer.output_norm, hidden, sums);
    if (convolution && std::exchange(is_first_layer, false)) {
      ops.add_norm(scratch.convolved.slice(0, tokens), convolution->norm, hidden);
    }
  }

  const int modes = static_cast<int>(weights.pooling.size());
  const int results = modes == 0 ? tokens : sequences;
  Rows<float> result = scratch.head[0].slice(0, results).columns(0, std::max(1, modes) * width);
  Rows<float> spare = scratch.head[1].slice(0, results);
  if (modes == 0 || which == Queries::kLeadingToken) {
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
