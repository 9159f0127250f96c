#include <algorithm>
#include <array>
#include <cmath>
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
    kernels_.embed_norm({tokens.ids, tokens.positions, tokens.types, random<T>(kRows, hidden.width),
                         random<T>(kRows, hidden.width), random<T>(2, hidden.width), norm(),
                         hidden});
    return transfer_.download(hidden);
  }

  std::vector<float> add_norm() {
    const Rows<T> hidden = random<T>(kRows, shape_.hidden);
    kernels_.add_norm(
        {random<T>(kRows, hidden.width), random<float>(1, hidden.width).data, norm(), hidden});
    return transfer_.download(hidden);
  }

  /// Twice, so that the residual that it stores shows too.
  std::vector<float> residual_norm() {
    const Rows<T> hidden = random<T>(kRows, shape_.hidden);
    const ResidualNormArguments<T> arguments{random<T>(kRows, hidden.width),
                                             random<float>(1, hidden.width).data, norm(), hidden,
                                             random<float>(kRows, hidden.width)};
    kernels_.residual_norm(arguments);
    kernels_.residual_norm(arguments);
    return transfer_.download(hidden);
  }

  std::vector<float> gate() {
    const Rows<T> values = random<T>(kRows, shape_.intermediate);
    kernels_.gate({values, random<T>(kRows, values.width), shape_.activation});
    return transfer_.download(values);
  }

  std::vector<float> rope() {
    const TokenBatch batch{std::vector<int32_t>(kRows), {}, {0, 2, kRows}};
    const Rows<T> values = random<T>(kRows, shape_.heads * shape_.head_dim);
    kernels_.rope({values, random<float>(kRows, shape_.head_dim), transfer_.upload(batch).positions,
                   nullptr});
    return transfer_.download(values);
  }

  std::vector<float> gelu() {
    const Rows<T> values = random<T>(kRows, shape_.intermediate);
    kernels_.activate({values, nullptr, Activation::kGelu});
    return transfer_.download(values);
  }

  /// One head of a short sequence, and of one that takes two tiles of queries and of keys. With
  /// RoPE it has a window, which cuts the keys of both tiles.
  std::vector<float> attention() {
    constexpr int kShort = kWarpQueries + 3;
    constexpr int kLong = kLongTile + 3;
    const TokenBatch batch{std::vector<int32_t>(kShort + kLong), {}, {0, kShort, kShort + kLong}};
    const auto head = [&] { return random<T>(batch.tokens(), shape_.head_dim); };
    AttentionParams<T> params{1, 1 / std::sqrt(static_cast<float>(shape_.head_dim))};
    params.bias = random<float>(1, 2 * kLong).columns(kLong, kLong);
    if (shape_.rope) params.window = 2;
    if (shape_.distances) {
      params.distance_keys = random<T>(2 * kLong, shape_.head_dim).slice(kLong, kLong);
      params.distance_queries = random<T>(2 * kLong, shape_.head_dim).slice(kLong, kLong);
    }
    const Rows<T> queries = head();
    const Rows<T> keys = head();
    const Rows<T> values = head();
    const Rows<T> context = head();
    kernels_.attend(transfer_.upload(batch).every_token, params, queries, keys, values, context);
    return transfer_.download(context);
  }

 private:
  static constexpr int kRows = 5;

  template <class U>
  Rows<U> random(int rows, int width) {
    std::vector<float> values(static_cast<size_t>(rows) * width);
    std::uniform_real_distribution<float> draw(-2, 2);
    for (float& value : values) value = draw(random_);
    return transfer_.upload<U>(as_tensor(values, rows));
  }

  NormWeights norm() {
    return {random<float>(1, shape_.hidden).data, random<float>(1, shape_.hidden).data, 1e-5F};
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
