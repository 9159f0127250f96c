#pragma once

// A Transformer as the formulas state it: one sequence at a time, in double precision, with nothing
// fused or shared with the product's code. It is the oracle for every back end's kernels.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "stoker/backend/token_batch.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::test::reference {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;

inline Vector row_of(const Tensor& tensor, int row) {
  std::vector<float> values(tensor.columns);
  tensor.read_row(row, values.data());
  return {values.begin(), values.end()};
}

inline Vector add(Vector a, const Vector& b, double factor = 1) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += factor * b[i];
  return a;
}

inline double dot(const double* a, const double* b, size_t size) {
  double sum = 0;
  for (size_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

inline double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kGelu:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kIdentity:
      break;
  }
  return x;
}

inline Matrix linear(const Linear& layer, const Matrix& x,
                     Activation activation = Activation::kIdentity) {
  const Vector bias = layer.bias ? row_of(layer.bias, 0) : Vector(layer.outputs());
  Matrix y(x.size(), bias);
  for (int output = 0; output < layer.outputs(); ++output) {
    const Vector weights = row_of(layer.weight, output);
    for (size_t t = 0; t < x.size(); ++t) {
      y[t][output] =
          activate(activation, bias[output] + dot(x[t].data(), weights.data(), weights.size()));
    }
  }
  return y;
}

inline Vector apply_norm(const Norm& norm, Vector x) {
  const auto width = static_cast<double>(x.size());
  double mean = 0;
  if (norm.kind == NormKind::kLayer) {
    for (const double value : x) mean += value / width;
  }
  double variance = 0;
  for (const double value : x) variance += (value - mean) * (value - mean) / width;
  const Vector scale = row_of(norm.weight, 0);
  const Vector shift = norm.bias ? row_of(norm.bias, 0) : Vector(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = (x[i] - mean) / std::sqrt(variance + norm.epsilon) * scale[i] + shift[i];
  }
  return x;
}

inline Matrix apply_norm(const std::optional<Norm>& norm, Matrix x) {
  for (Vector& token : x) token = norm ? apply_norm(*norm, token) : token;
  return x;
}

/// The norm of each head by itself.
inline Matrix norm_heads(const Norm& norm, Matrix x) {
  const int width = norm.weight.columns;
  for (Vector& token : x) {
    for (auto head = token.begin(); head != token.end(); head += width) {
      std::ranges::copy(apply_norm(norm, Vector(head, head + width)), head);
    }
  }
  return x;
}

inline Matrix matrix_of(const Tensor& tensor) {
  Matrix matrix;
  for (int row = 0; row < tensor.rows; ++row) matrix.push_back(row_of(tensor, row));
  return matrix;
}

/// Row t is at position t.
inline Matrix apply_rope(const Rope& rope, Matrix x) {
  const size_t half = rope.table.columns / 2;
  for (size_t t = 0; t < x.size(); ++t) {
    const Vector turn = row_of(rope.table, static_cast<int>(t));
    for (size_t head = 0; head < x[t].size(); head += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        const auto turned = std::complex(x[t][head + i], x[t][head + half + i]) *
                            std::complex(turn[i], turn[half + i]);
        x[t][head + i] = turned.real();
        x[t][head + half + i] = turned.imag();
      }
    }
  }
  return x;
}

/// What a score has besides query · key.
struct ScoreExtras {
  int window = kNoWindow;
  int terms = 1;
  /// Empty, or a row for each query index less key index, from -reach to reach.
  Matrix distance_keys = {}, distance_queries = {};
  std::optional<double> scale = {};  ///< By default, 1 / √(terms · head_dim).
  bool causal = false;
  int group = 1;  ///< The query heads in a row that share a head of keys and values.
};

inline Matrix attention(const Matrix& queries, const Matrix& keys, const Matrix& values, int heads,
                        const RelativeBias& bias = {}, const ScoreExtras& extras = {}) {
  const size_t width = queries[0].size() / heads;
  const Matrix biases = matrix_of(bias.table);
  Matrix context(queries.size(), Vector(queries[0].size()));
  Vector scores(keys.size());
  for (size_t head = 0; head < static_cast<size_t>(heads); ++head) {
    const size_t offset = head * width;
    const size_t kv_offset = head / extras.group * width;
    for (size_t q = 0; q < queries.size(); ++q) {
      for (size_t k = 0; k < keys.size(); ++k) {
        const auto with_distance = [&](const Vector& token, const Matrix& table) {
          if (table.empty()) return 0.0;
          return dot(&token[offset], &table[table.size() / 2 + q - k][offset], width);
        };
        scores[k] = (dot(&queries[q][offset], &keys[k][kv_offset], width) +
                     with_distance(queries[q], extras.distance_keys) +
                     with_distance(keys[k], extras.distance_queries)) *
                    extras.scale.value_or(1 / std::sqrt(width * extras.terms));
        if (std::cmp_greater(std::max(q, k) - std::min(q, k), extras.window) ||
            (extras.causal && k > q)) {
          scores[k] = -std::numeric_limits<double>::infinity();
        }
        if (bias.table) scores[k] += biases[head][bias.reach() + q - k];
      }
      const double largest = *std::max_element(scores.begin(), scores.end());
      double total = 0;
      for (double& score : scores) total += score = std::exp(score - largest);
      double* out = &context[q][offset];
      for (size_t k = 0; k < keys.size(); ++k) {
        const double weight = scores[k] / total;
        const double* value = &values[k][kv_offset];
        for (size_t i = 0; i < width; ++i) out[i] += weight * value[i];
      }
    }
  }
  return context;
}

inline Vector pool(Pooling mode, const Matrix& tokens, size_t skipped) {
  if (mode == Pooling::kCls) return tokens[skipped < tokens.size() ? skipped : 0];
  if (mode == Pooling::kLast) return tokens.back();
  if (mode == Pooling::kMeanOfPatches) skipped = 1;
  Vector result = mode == Pooling::kMax ? tokens.back() : Vector(tokens[0].size());
  double total = 0;
  for (size_t t = skipped; t < tokens.size(); ++t) {
    const double weight = mode == Pooling::kWeightedMean ? static_cast<double>(t + 1) : 1;
    total += weight;
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = mode == Pooling::kMax ? std::max(result[i], tokens[t][i])
                                        : result[i] + weight * tokens[t][i];
    }
  }
  if (mode == Pooling::kMax) return result;
  return add(Vector(result.size()), result,
             1 / (mode == Pooling::kMeanSqrtLength ? std::sqrt(total) : total));
}

inline Matrix embed(const Embeddings& tables, const TokenBatch& batch, int sequence) {
  Matrix x;
  int counted = 0;
  for (int token = batch.offsets[sequence]; token < batch.offsets[sequence + 1]; ++token) {
    const int id = batch.ids[token];
    int position = static_cast<int>(x.size());
    if (tables.padding_id)
      position = *tables.padding_id + (id == *tables.padding_id ? 0 : ++counted);
    Vector sum = add(Vector(tables.words.columns), row_of(tables.words, id), tables.scale);
    if (tables.positions) sum = add(sum, row_of(tables.positions, position));
    if (tables.types)
      sum = add(sum, row_of(tables.types, batch.types.empty() ? 0 : batch.types[token]));
    x.push_back(sum);
  }
  return x;
}

inline Matrix embed_image(const Transformer& transformer, const TokenBatch& batch, int sequence) {
  const ImageFormat& format = *transformer.image;
  const int side = transformer.embeddings.patch_size;
  const int across = format.width / side;
  Matrix patches(1 + format.height / side * across);
  patches[0].resize(transformer.embeddings.patches.inputs());
  const uint8_t* byte = &batch.pixels[sequence * format.bytes()];
  for (int y = 0; y < format.height / side * side; ++y) {
    for (int x = 0; x < 3 * format.width; ++x, ++byte) {
      if (x / 3 / side < across)
        patches[1 + y / side * across + x / 3 / side].push_back(*byte / 128.0 - 1);
    }
  }
  Matrix x = linear(transformer.embeddings.patches, patches);
  for (size_t t = 0; t < x.size(); ++t) {
    x[t] = add(x[t], row_of(transformer.embeddings.positions, static_cast<int>(t)));
  }
  return x;
}

inline Matrix attention(const Attention& layer, const Matrix& x) {
  Matrix queries = linear(layer.query, x);
  Matrix keys = linear(layer.key, x);
  RelativeBias bias;
  ScoreExtras extras{.window = layer.mask.window,
                     .scale = layer.scale,
                     .causal = layer.mask.causal,
                     .group = layer.heads / layer.kv_heads};
  if (layer.qk_norm) {
    queries = norm_heads(layer.qk_norm->query, queries);
    keys = norm_heads(layer.qk_norm->key, keys);
  }
  if (const auto* rope = std::get_if<Rope>(&layer.positions)) {
    queries = apply_rope(*rope, queries);
    keys = apply_rope(*rope, keys);
  } else if (const auto* own = std::get_if<RelativeBias>(&layer.positions)) {
    bias = *own;
  } else if (const auto* relative = std::get_if<RelativeEmbeddings>(&layer.positions)) {
    const auto by_distance = [&](const std::optional<Linear>& projection) {
      Matrix vectors;
      if (!projection) return vectors;
      const Matrix buckets = linear(*projection, matrix_of(relative->table));
      for (const int bucket : relative->buckets) vectors.push_back(buckets[bucket]);
      return vectors;
    };
    extras.distance_keys = by_distance(relative->key);
    extras.distance_queries = by_distance(relative->query);
  }
  return linear(layer.output,
                attention(queries, keys, linear(layer.value, x), layer.heads, bias, extras));
}

inline Matrix mlp(const Mlp& layer, const Matrix& x) {
  if (!layer.gate) return linear(layer.down, linear(layer.up, x, layer.activation));
  Matrix inner = linear(*layer.gate, x, layer.activation);
  const Matrix up = linear(layer.up, x);
  for (size_t t = 0; t < x.size(); ++t) {
    for (size_t i = 0; i < up[t].size(); ++i) inner[t][i] *= up[t][i];
  }
  return linear(layer.down, inner);
}

inline Matrix add_rows(Matrix x, const Matrix& y) {
  for (size_t t = 0; t < x.size(); ++t) x[t] = add(x[t], y[t]);
  return x;
}

inline Vector joined(const Matrix& rows) {
  Vector all;
  for (const Vector& row : rows) all.insert(all.end(), row.begin(), row.end());
  return all;
}

inline Matrix convolve(const Convolution& convolution, Matrix x) {
  const Vector zeros(x[0].size());
  x.insert(x.begin(), zeros);
  x.push_back(zeros);
  Matrix neighbours;
  for (size_t t = 1; t + 1 < x.size(); ++t)
    neighbours.push_back(joined({x[t - 1], x[t], x[t + 1]}));
  return linear(convolution.linear, neighbours, convolution.activation);
}

inline Vector run_step(const HeadStep& step, const Vector& x) {
  if (step.normalizes()) {
    return add(Vector(x.size()), x, 1 / std::sqrt(dot(x.data(), x.data(), x.size())));
  }
  const Vector y = linear(step.linear, {x}, step.activation)[0];
  return step.norm ? apply_norm(*step.norm, y) : y;
}

/// The summed log-probability of a sequence's scored tokens, from the last states of all its
/// tokens.
inline double score(const Linear& lm_head, const Matrix& x, const TokenBatch& batch, int sequence) {
  double sum = 0;
  for (size_t t = x.size() - batch.scored[sequence]; t < x.size(); ++t) {
    const Vector logits = linear(lm_head, {x[t - 1]})[0];
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    sum += logits[batch.ids[batch.offsets[sequence] + t]] - std::log(total);
  }
  return sum;
}

/// The result of one sequence of the batch, or those of its tokens end to end.
inline Vector encode(const Transformer& transformer, const TokenBatch& batch, int sequence) {
  const Matrix embedded =
      apply_norm(transformer.embeddings.norm, transformer.image
                                                  ? embed_image(transformer, batch, sequence)
                                                  : embed(transformer.embeddings, batch, sequence));
  Matrix x = embedded;
  for (const TransformerLayer& layer : transformer.layers) {
    if (transformer.norm_placement == NormPlacement::kPre) {
      x = add_rows(x, apply_norm(layer.attention_output_norm,
                                 attention(layer.attention, apply_norm(layer.attention_norm, x))));
      x = add_rows(
          x, apply_norm(layer.mlp_output_norm, mlp(layer.mlp, apply_norm(layer.mlp_norm, x))));
    } else {
      x = apply_norm(layer.attention_norm, add_rows(x, attention(layer.attention, x)));
      x = apply_norm(layer.mlp_norm, add_rows(x, mlp(layer.mlp, x)));
    }
    if (const auto& step = transformer.convolution; step && &layer == &transformer.layers.front()) {
      x = apply_norm(step->norm, add_rows(x, convolve(*step, embedded)));
    }
  }
  x = apply_norm(transformer.final_norm, x);
  if (transformer.scores_tokens()) return {score(transformer.lm_head, x, batch, sequence)};

  Matrix pooled;
  for (const Pooling mode : transformer.pooling)
    pooled.push_back(pool(mode, x, batch.unpooled_tokens));
  Matrix results = pooled.empty() ? x : Matrix{joined(pooled)};
  for (Vector& result : results) {
    for (const HeadStep& step : transformer.head) result = run_step(step, result);
  }
  return joined(results);
}

inline double cosine(const float* actual, const Vector& expected) {
  const Vector x(actual, actual + expected.size());
  const auto product = [](const Vector& a, const Vector& b) {
    return dot(a.data(), b.data(), a.size());
  };
  return product(x, expected) / std::sqrt(product(x, x) * product(expected, expected));
}

/// The largest difference between `actual` and `expected`; infinite if either holds a NaN.
inline double largest_error(const float* actual, const Vector& expected) {
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]);
    if (std::isnan(error)) return std::numeric_limits<double>::infinity();
    largest = std::max(largest, error);
  }
  return largest;
}

}  // namespace stoker::test::reference
