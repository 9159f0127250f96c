#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <memory>
#include <random>
#include <tuple>

#include "stoker/backend/cuda/kernels.h"
#include "stoker/backend/cuda/transfer.h"

namespace stoker::cuda {
namespace {

/// Each function runs one operation with the kernels that it is given, and downloads the result.
/// Two of one shape draw the same inputs.
template <class T>
class KernelRuns {
 public:
  KernelRuns(const Stream& stream, Transfer& transfer, const KernelShape& shape, FastKernels fast)
      : shape_(shape), kernels_(stream, fast, shape.head_dim), transfer_(transfer) {}

  std::vector<float> embed_norm() {
    TokenBatch batch{{3, 0, 4, 4, 1}, {0, 1, 0, 1, 1}, {0, 2, kRows}};
    const DeviceBatch tokens = transfer_.upload(batch);
    const Rows<T> hidden = random<T>(kRows, shape_.hidden);
    const Rows<float> residual = random<float>(kRows, hidden.width);
    kernels_.embed_norm({tokens.ids, tokens.positions, tokens.types, random<T>(kRows, hidden.width),
                         random<T>(kRows, hidden.width), random<T>(2, hidden.width), norm(), hidden,
                         1.5F, residual});
    return download_both(hidden, residual);
  }

  std::vector<float> add_norm() {
    const Rows<T> hidden = random<T>(kRows, shape_.hidden);
    kernels_.add_norm({random<T>(kRows, hidden.width), bias(), norm(), hidden});
    return transfer_.download(hidden);
  }

  std::vector<float> residual_norm() {
    const Rows<T> hidden = random<T>(kRows, shape_.hidden);
    const Rows<float> residual = random<float>(kRows, hidden.width);
    kernels_.residual_norm({random<T>(kRows, hidden.width), bias(), norm(), hidden, residual,
                            rms_norm_if(shape_.output_norms, hidden.width)});
    return download_both(hidden, residual);
  }

  std::vector<float> gate() {
    const Rows<T> values = random<T>(kRows, shape_.intermediate);
    kernels_.gate({values, random<T>(kRows, values.width), shape_.activation});
    return transfer_.download(values);
  }

  std::vector<float> rope() {
    const TokenBatch batch{std::vector<int32_t>(kRows), {}, {0, 2, kRows}};
    const int queries = shape_.heads * shape_.head_dim;
    const Rows<T> values = random<T>(kRows, queries + queries / shape_.group);
    kernels_.rope(
        {values,
         {queries, values.width - queries, random<float>(kRows, shape_.head_dim),
          transfer_.upload(batch).positions, nullptr, rms_norm_if(shape_.qk_norm, shape_.head_dim),
          rms_norm_if(shape_.qk_norm, shape_.head_dim)}});
    return transfer_.download(values);
  }

  std::vector<float> gelu() {
    const Rows<T> values = random<T>(kRows, shape_.intermediate);
    kernels_.activate({values, nullptr, Activation::kGelu});
    return transfer_.download(values);
  }

  /// A short sequence and a long one, each of two tiles. A window cuts the keys of both of the long
  /// one's.
  std::vector<float> attention() {
    const TokenBatch batch{std::vector<int32_t>(kShort + kLong), {}, {0, kShort, kShort + kLong}};
    return attend(transfer_.upload(batch), kLongTile - 2);
  }

  /// A long tile that follows a cached prefix, and a short one that branches from it. Each has a
  /// step of keys from several segments.
  std::vector<float> tree_attention() {
    if (!shape_.shares_prefixes) return {};
    constexpr int kFirst = 2 * kShort;
    constexpr int kBoth = 2 * kFirst;
    TokenBatch batch{std::vector<int32_t>(kBoth), {}, {0, kFirst, kBoth}};
    batch.ids[kBoth - kRows] = 1;
    batch.prefix = std::make_shared<std::vector<int32_t>>(kShort);
    return attend(transfer_.upload(batch, {Pooling::kLast}, /*causal=*/true), kFirst - kRows);
  }

 private:
  static constexpr int kRows = 5;
  static constexpr int kShort = kShortTile + 3;
  static constexpr int kLong = kLongTile + 3;

  /// With one head, or two groups of them.
  std::vector<float> attend(const DeviceBatch& batch, int window) {
    const int kv_heads = shape_.group > 1 ? 2 : 1;
    const auto heads = [&](int count, int cached_tokens = 0) {
      return random<T>(batch.shape.tokens + cached_tokens, count * shape_.head_dim);
    };
    AttentionParams<T> params{.heads = kv_heads * shape_.group,
                              .scale = 1 / std::sqrt(static_cast<float>(shape_.head_dim)),
                              .window = shape_.windowed ? window : kNoWindow,
                              .causal = shape_.causal,
                              .group = shape_.group};
    if (!shape_.rope && batch.every_token.segments == nullptr) {
      params.bias = random<float>(params.heads, 2 * kLong).columns(kLong, kLong);
    }
    if (shape_.distances) {
      params.distance_keys = random<T>(2 * kLong, shape_.head_dim).slice(kLong, kLong);
      params.distance_queries = random<T>(2 * kLong, shape_.head_dim).slice(kLong, kLong);
    }
    const Rows<T> queries = heads(params.heads);
    const Rows<T> keys = heads(kv_heads, batch.shape.cached_tokens);
    const Rows<T> values = heads(kv_heads, batch.shape.cached_tokens);
    const Rows<T> context = heads(params.heads);
    kernels_.attend(batch.every_token, params, queries, keys, values, context);
    return transfer_.download(context);
  }

  template <class U>
  Rows<U> random(int rows, int width) {
    std::vector<float> values(static_cast<size_t>(rows) * width);
    std::uniform_real_distribution<float> draw(-2, 2);
    for (float& value : values) value = draw(random_);
    return transfer_.upload<U>(as_tensor(values, rows));
  }

  /// Models with RMSNorm seldom have any.
  const float* bias() {
    return shape_.norm == NormKind::kRms ? nullptr : random<float>(1, shape_.hidden).data;
  }

  NormWeights norm() { return {random<float>(1, shape_.hidden).data, bias(), 1e-5F, shape_.norm}; }

  NormWeights rms_norm_if(bool is_present, int width) {
    return {is_present ? random<float>(1, width).data : nullptr, nullptr, 1e-5F, NormKind::kRms};
  }

  template <class U>
  std::vector<float> download_both(Rows<T> first, Rows<U> second) {
    std::vector<float> values = transfer_.download(first);
    std::ranges::copy(transfer_.download(second), std::back_inserter(values));
    return values;
  }

  const KernelShape& shape_;
  Kernels<T> kernels_;
  Transfer& transfer_;
  std::minstd_rand random_;
};

/// Within four units in the last place, where no value counts as smaller than 1. False for a NaN.
template <class T>
bool agree(const std::vector<float>& fast, const std::vector<float>& plain) {
  const float tolerance = std::is_same_v<T, Fp16> ? 0x1p-8F : 0x1p-5F;
  return std::ranges::equal(fast, plain, [&](float a, float b) {
    return std::abs(a - b) <= tolerance * std::max(1.0F, std::abs(b));
  });
}

}  // namespace

template <class T>
FastKernels check_fast_kernels(const Stream& stream, const KernelShape& shape,
                               const Notify& notify) {
  FastKernels usable = FastKernels::for_shape(shape);
  DeviceArena arena(stream.context(), kMiB);
  Transfer transfer(stream, arena);
  KernelRuns<T> fast(stream, transfer, shape, usable);
  KernelRuns<T> plain(stream, transfer, shape, {});
  const std::array checks = {
      std::tuple(&usable.embed_norm, &KernelRuns<T>::embed_norm, "embedding"),
      std::tuple(&usable.add_norm, &KernelRuns<T>::add_norm, "layer norm"),
      std::tuple(&usable.gelu, &KernelRuns<T>::gelu, "GELU"),
      std::tuple(&usable.attention, &KernelRuns<T>::attention, "attention"),
      std::tuple(&usable.attention, &KernelRuns<T>::tree_attention, "shared-prefix attention"),
      std::tuple(&usable.residual_norm, &KernelRuns<T>::residual_norm, "pre-norm"),
      std::tuple(&usable.gate, &KernelRuns<T>::gate, "gate"),
      std::tuple(&usable.rope, &KernelRuns<T>::rope, "RoPE"),
      std::tuple(&usable.distance_attention, &KernelRuns<T>::attention, "relative attention"),
  };
  for (const auto& [is_usable, run, name] : checks) {
    if (!*is_usable || agree<T>((fast.*run)(), (plain.*run)())) continue;
    *is_usable = false;
    notify(fmt::format(
        "{}: the fast {} kernel failed its self-check, so the slower plain one runs; please report "
        "this, with the output of stoker devices",
        stream.context().gpu().label(), name));
  }
  return usable;
}

template FastKernels check_fast_kernels<Fp16>(const Stream&, const KernelShape&, const Notify&);
template FastKernels check_fast_kernels<Bf16>(const Stream&, const KernelShape&, const Notify&);

}  // namespace stoker::cuda
