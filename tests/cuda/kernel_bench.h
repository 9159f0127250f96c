#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <vector>

#include "stoker/backend/cuda/transfer.h"
#include "support/reference_transformer.h"

namespace stoker::test {

/// One GPU, on which to run single kernels. Each matrix is an allocation of its own, so that
/// AddressSanitizer sees an access past its end.
class KernelBench {
 public:
  explicit KernelBench(const cuda::Platform& platform) : machine_(platform) {}

  /// Multiples of 1/32 in [-2, 2], which every type holds exactly.
  Tensor random(int rows, int columns) {
    std::vector<float>& values = storage_.emplace_back(static_cast<size_t>(rows) * columns);
    for (float& value : values)
      value = static_cast<float>(static_cast<int>(random_() % 129) - 64) / 32;
    return cuda::as_tensor(values, rows);
  }

  /// Those of the tensor that `random` gave last, to be changed.
  std::vector<float>& last_values() { return storage_.back(); }

  template <class T>
  Rows<T> unwritten(int rows, int columns) {
    const Tensor tensor = random(rows, columns);
    std::ranges::fill(last_values(), NAN);
    return transfer.upload<T>(tensor);
  }

  cuda::NormWeights upload(const Norm& norm) {
    return {transfer.upload<float>(norm.weight).data,
            norm.bias ? transfer.upload<float>(norm.bias).data : nullptr, norm.epsilon, norm.kind};
  }

  /// The largest error in the rows from `first` on, relative to the value or to 1 if that is
  /// larger.
  template <class T>
  double error(Rows<T> actual, const reference::Matrix& expected, int first = 0) {
    const std::vector<float> values = transfer.download(actual.slice(first, expected.size()));
    double largest = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const double wanted = expected[i / actual.width][i % actual.width];
      const double error = std::abs(values[i] - wanted) / std::max(1.0, std::abs(wanted));
      largest = std::isnan(error) ? INFINITY : std::max(largest, error);
    }
    return largest;
  }

  /// Two units in the last place of a 16-bit type.
  template <class T>
  static constexpr double kTolerance = std::is_same_v<T, float>        ? 1e-5
                                       : std::is_same_v<T, cuda::Fp16> ? 0x1p-9
                                                                       : 0x1p-6;

 private:
  cuda::Machine machine_;
  std::deque<std::vector<float>> storage_;
  std::minstd_rand random_;

 public:
  cuda::Context context{machine_, machine_.gpus().front()};
  cuda::Context::Scope scope{context};
  cuda::Stream stream{context};
  cuda::DeviceArena arena{context};
  cuda::Transfer transfer{stream, arena};
  bool wgmma = true;  ///< As FastKernels has it.
};

using reference::matrix_of;

inline reference::Matrix matrix_of(const Tensor& tensor, int first, int rows) {
  return matrix_of(tensor.part(first, 0, rows, tensor.columns));
}

/// Runs attention on random sequences of these lengths, and gives the largest error. If `poisoned`
/// names a sequence, its keys and values are NaN and its results are left out. Extras of several
/// terms are given random tables by distance. The pooled token of causal attention is the last.
template <class T>
double attention_error(KernelBench& bench, bool fast, int heads, int head_dim,
                       const std::vector<int>& lengths, bool with_bias = false,
                       Queries which = Queries::kEveryToken, int poisoned = -1,
                       reference::ScoreExtras extras = {}) {
  TokenBatch batch;
  for (const int length : lengths) batch.offsets.push_back(batch.tokens() + length);
  batch.ids.resize(batch.tokens());
  batch.unpooled_tokens = 2;
  const int width = heads * head_dim;
  const int kv_width = width / extras.group;
  const std::vector pooling = {extras.causal ? Pooling::kLast : Pooling::kCls};
  const auto random_with_poison = [&] {
    const Tensor tensor = bench.random(batch.tokens(), kv_width);
    if (poisoned >= 0) {
      std::fill_n(&bench.last_values()[static_cast<size_t>(batch.offsets[poisoned]) * kv_width],
                  lengths[poisoned] * kv_width, NAN);
    }
    return tensor;
  };
  const bool pooled = which == Queries::kPooledToken;
  const Tensor queries = bench.random(pooled ? batch.sequences() : batch.tokens(), width);
  const Tensor keys = random_with_poison();
  const Tensor values = random_with_poison();

  RelativeBias bias;
  Rows<const float> device_bias;
  if (with_bias) {
    bias.table = bench.random(heads, 2 * std::ranges::max(lengths) - 1);
    device_bias = bench.transfer.upload<float>(bias.table).columns(bias.reach(), bias.reach() + 1);
  }

  cuda::AttentionParams<T> params{heads, 1 / std::sqrt(static_cast<float>(head_dim * extras.terms)),
                                  extras.window, device_bias};
  params.causal = extras.causal;
  params.group = extras.group;
  if (extras.terms > 1) {
    const int reach = std::ranges::max(lengths) - 1;
    const auto table = [&](reference::Matrix& on_host) {
      const Tensor tensor = bench.random(2 * reach + 1, width);
      on_host = reference::matrix_of(tensor);
      return bench.transfer.upload<T>(tensor).slice(reach, reach + 1);
    };
    params.distance_keys = table(extras.distance_keys);
    params.distance_queries = table(extras.distance_queries);
  }

  const cuda::DeviceBatch tiles = bench.transfer.upload(batch, pooling);
  const Rows<T> context = bench.unwritten<T>(queries.rows, width);
  cuda::Kernels<T>(
      bench.stream,
      {.attention = fast, .distance_attention = fast && extras.terms > 1, .wgmma = bench.wgmma},
      head_dim)
      .attend(pooled ? tiles.pooled_token : tiles.every_token, params,
              bench.transfer.upload<T>(queries), bench.transfer.upload<T>(keys),
              bench.transfer.upload<T>(values), context);

  double largest = 0;
  for (int s = 0; s < batch.sequences(); ++s) {
    if (s == poisoned) continue;
    const int start = batch.offsets[s];
    // The reference takes a query's place from its row, so the pooled token is repeated up to it.
    reference::Matrix expected =
        reference::attention(pooled ? reference::Matrix(pooled_token(pooling, batch, s) - start + 1,
                                                        reference::row_of(queries, s))
                                    : matrix_of(queries, start, lengths[s]),
                             matrix_of(keys, start, lengths[s]),
                             matrix_of(values, start, lengths[s]), heads, bias, extras);
    if (pooled) expected.erase(expected.begin(), expected.end() - 1);
    largest = std::max(largest, bench.error(context, expected, pooled ? s : start));
  }
  return largest;
}

}  // namespace stoker::test
