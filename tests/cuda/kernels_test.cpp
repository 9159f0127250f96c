#include "cuda/emulator/formats.h"
#include "cuda/gpu_test.h"
#include "cuda/kernel_bench.h"

namespace stoker::test {
namespace {

template <class Value, int kSm>
struct KernelVariant {
  using T = Value;
  static constexpr int kArchitecture = kSm;
};

template <class Variant>
class KernelsOnGpu : public GpuTest {
 protected:
  using T = typename Variant::T;
  static constexpr double kTolerance = KernelBench::kTolerance<T>;

  void SetUp() override {
    simulator.gpus = {{.architecture = Variant::kArchitecture}};
    bench = std::make_unique<KernelBench>(platform());
    if (std::is_same_v<T, cuda::Bf16> && !bench->context.gpu().has_bf16()) GTEST_SKIP();
  }

  /// Whether to use the fast kernel: no, and then yes if it can serve.
  static std::vector<bool> forms(bool can_be_fast) {
    return can_be_fast && !std::is_same_v<T, float> ? std::vector{false, true} : std::vector{false};
  }

  Rows<T> upload(const Tensor& tensor) { return bench->transfer.upload<T>(tensor); }

  std::unique_ptr<KernelBench> bench;
};

using KernelVariants = testing::Types<KernelVariant<cuda::Fp16, 75>, KernelVariant<cuda::Fp16, 90>,
                                      KernelVariant<cuda::Bf16, 80>, KernelVariant<float, 75>>;
TYPED_TEST_SUITE(KernelsOnGpu, KernelVariants);

TYPED_TEST(KernelsOnGpu, EmbedAndNorm) {
  using T = typename TypeParam::T;
  KernelBench& bench = *this->bench;
  for (const int width : {8, 37, 264, 1024, 1032}) {
    const Embeddings tables{bench.random(4, width), bench.random(3, width),
                            width == 8 ? Tensor() : bench.random(2, width),
                            Norm{bench.random(1, width), bench.random(1, width), 1e-5F},
                            std::nullopt};
    TokenBatch batch{{3, 0, 1, 3, 2}, {0, 1, 1, 0, 1}, {0, 2, 5}};
    if (width == 264) batch.types.clear();
    const cuda::DeviceBatch tokens = bench.transfer.upload(batch);
    for (const bool fast : this->forms(width % 8 == 0)) {
      const Rows<T> hidden = bench.unwritten<T>(5, width);
      cuda::Kernels<T>(bench.stream, {.embed_norm = fast})
          .embed_norm({tokens.ids, tokens.positions, tokens.types, this->upload(tables.words),
                       this->upload(tables.positions),
                       tables.types ? this->upload(tables.types) : Rows<T>(),
                       bench.upload(*tables.norm), hidden});
      EXPECT_LT(
          std::max(bench.error(hidden, reference::apply_norm(tables.norm,
                                                             reference::embed(tables, batch, 0))),
                   bench.error(
                       hidden,
                       reference::apply_norm(tables.norm, reference::embed(tables, batch, 1)), 2)),
          this->kTolerance)
          << width << " " << fast;
    }
  }
}

TYPED_TEST(KernelsOnGpu, AddAndNormEvenWithALargeOffset) {
  using T = typename TypeParam::T;
  KernelBench& bench = *this->bench;
  for (const int width : {3, 248, 384, 1024, 1032}) {
    const Tensor residual = bench.random(5, width);
    const Tensor gemm_out = bench.random(5, width);
    const Tensor bias = bench.random(1, width);
    for (float& value : bench.last_values()) value += width == 1024 ? 256 : 0;
    const Norm norm{bench.random(1, width), bench.random(1, width), 1e-2F};
    reference::Matrix expected = matrix_of(residual);
    for (int row = 0; row < 5; ++row) {
      const auto sum = reference::add(reference::row_of(gemm_out, row), reference::row_of(bias, 0));
      expected[row] = reference::apply_norm(norm, reference::add(expected[row], sum));
    }
    for (const bool fast : this->forms(width % 8 == 0)) {
      const Rows<T> hidden = this->upload(residual);
      cuda::Kernels<T>(bench.stream, {.add_norm = fast})
          .add_norm({this->upload(gemm_out), bench.transfer.upload<float>(bias).data,
                     bench.upload(norm), hidden});
      EXPECT_LT(bench.error(hidden, expected), this->kTolerance) << width << " " << fast;
    }
  }
}

TYPED_TEST(KernelsOnGpu, AddToTheResidualAndNorm) {
  using T = typename TypeParam::T;
  KernelBench& bench = *this->bench;
  for (const int width : {5, 640, 1152, 8192}) {
    const bool is_rms = width != 1152;
    const Tensor before = bench.random(2, width);
    const Tensor gemm_out = bench.random(2, width);
    const Tensor bias = is_rms ? Tensor() : bench.random(1, width);
    const Norm norm{bench.random(1, width), bias, 1e-2F,
                    is_rms ? NormKind::kRms : NormKind::kLayer};
    const Norm output_norm{bench.random(1, width), {}, 0.5F, NormKind::kRms};
    reference::Matrix added = matrix_of(gemm_out);
    if (bias) added = reference::add_rows(added, reference::Matrix(2, reference::row_of(bias, 0)));
    for (const bool norms_output : {false, true}) {
      const reference::Matrix sum = reference::add_rows(
          matrix_of(before), norms_output ? reference::apply_norm(output_norm, added) : added);
      for (const bool fast : this->forms(width % 8 == 0)) {
        const Rows<T> hidden = bench.unwritten<T>(2, width);
        const Rows<float> residual = bench.transfer.upload<float>(before);
        const cuda::NormWeights weights = bench.upload(norm);
        cuda::Kernels<T>(bench.stream, {.residual_norm = fast})
            .residual_norm({this->upload(gemm_out), weights.shift, weights, hidden, residual,
                            norms_output ? bench.upload(output_norm) : cuda::NormWeights{}});
        EXPECT_LT(bench.error(residual, sum), 1e-5) << width << " " << fast;
        EXPECT_LT(bench.error(hidden, reference::apply_norm(norm, sum)), this->kTolerance)
            << width << " " << fast;
      }
    }
  }
}

TYPED_TEST(KernelsOnGpu, NormAndTurnQueriesAndKeys) {
  using T = typename TypeParam::T;
  KernelBench& bench = *this->bench;
  const TokenBatch batch{std::vector<int32_t>(3), {}, {0, 3}};
  const cuda::DeviceBatch tokens = bench.transfer.upload(batch, {Pooling::kLast});
  // Nine heads of 256 take the fast kernel a second round, and those of 80 leave lanes idle.
  for (const int head_dim : {6, 16, 80, 128, 256}) {
    const Tensor both = bench.random(3, 12 * head_dim);
    const int query_columns = 9 * head_dim;
    const int key_columns = 3 * head_dim;
    reference::Matrix queries, keys;
    for (int row = 0; row < 3; ++row) {
      queries.push_back(reference::row_of(both.part(row, 0, 1, query_columns), 0));
      keys.push_back(reference::row_of(both.part(row, query_columns, 1, key_columns), 0));
    }
    const Rope rope{bench.random(3, head_dim)};
    const QkNorm norms{{bench.random(1, head_dim), {}, 0.5F, NormKind::kRms},
                       {bench.random(1, head_dim), {}, 1e-5F, NormKind::kRms}};
    for (const bool fast : this->forms(head_dim % 16 == 0)) {
      SCOPED_TRACE(testing::Message() << head_dim << " " << fast);
      const cuda::Kernels<T> kernels(bench.stream, {.rope = fast});
      cuda::RopeArguments<T> a{
          this->upload(both),
          {query_columns, key_columns, bench.transfer.upload<float>(rope.table), tokens.positions}};
      const auto error = [&](const reference::Matrix& of_queries,
                             const reference::Matrix& of_keys) {
        kernels.rope(a);
        return std::max(bench.error(a.values.columns(0, query_columns), of_queries),
                        bench.error(a.values.columns(query_columns, key_columns), of_keys));
      };
      EXPECT_LT(error(reference::apply_rope(rope, queries), reference::apply_rope(rope, keys)),
                this->kTolerance);

      a.values = this->upload(both).slice(2, 1);
      a.params.tokens = tokens.pooled_tokens;
      a.params.query_norm = bench.upload(norms.query);
      a.params.key_norm = bench.upload(norms.key);
      const auto last = [&](const Norm& norm, const reference::Matrix& x) {
        return reference::apply_rope(rope, reference::norm_heads(norm, x)).back();
      };
      EXPECT_LT(error({last(norms.query, queries)}, {last(norms.key, keys)}), this->kTolerance);
    }
  }
}

TYPED_TEST(KernelsOnGpu, TheFastGateIsRightForEverySixteenBitValue) {
  using T = typename TypeParam::T;
  using enum Activation;
  if constexpr (!std::is_same_v<T, float>) {
    KernelBench& bench = *this->bench;
    const Tensor ones = bench.random(1, 1 << 16);
    std::ranges::fill(bench.last_values(), 1);
    const Tensor input = bench.random(1, 1 << 16);
    std::vector<float>& x = bench.last_values();
    for (size_t bits = 0; bits < x.size(); ++bits)
      x[bits] = cuda::to_float(T{static_cast<uint16_t>(bits)});
    for (const Activation activation : {kSilu, kGeluTanh}) {
      const Rows<T> values = this->upload(input);
      cuda::Kernels<T>(bench.stream, {.gate = true}).gate({values, this->upload(ones), activation});
      const std::vector<float> y = bench.transfer.download(values);
      for (size_t i = 0; i < x.size(); ++i) {
        ASSERT_EQ(std::isfinite(y[i]), std::isfinite(x[i])) << x[i];
        if (!std::isfinite(x[i])) continue;
        const double exact = reference::activate(activation, x[i]);
        ASSERT_NEAR(y[i], exact, this->kTolerance / 4 * std::abs(exact) + 1e-6) << x[i];
      }
    }
  }
}

TYPED_TEST(KernelsOnGpu, ActivateAndKeepNan) {
  using T = typename TypeParam::T;
  using enum Activation;
  KernelBench& bench = *this->bench;
  for (const Activation activation : {kIdentity, kGelu, kGeluTanh, kRelu, kSilu, kTanh, kSigmoid}) {
    // For the fast kernel, one block and a part of the next.
    const Tensor input = bench.random(6, activation == kGelu ? 904 : 35);
    for (float& value : bench.last_values()) value *= 4;
    bench.last_values().back() = NAN;
    reference::Matrix expected = matrix_of(input, 0, 5);
    for (reference::Vector& row : expected) {
      for (double& value : row) value = reference::activate(activation, value);
    }
    for (const bool fast : this->forms(activation == kGelu)) {
      const Rows<T> values = this->upload(input);
      cuda::Kernels<T>(bench.stream, {.gelu = fast}).activate({values, nullptr, activation});
      EXPECT_LT(bench.error(values, expected), this->kTolerance) << static_cast<int>(activation);
      EXPECT_TRUE(std::isnan(bench.transfer.download(values).back()));
    }
  }
}

// The tanh form is up to 5e-4 away, which the tolerance above would let pass.
TYPED_TEST(KernelsOnGpu, TheFastGeluIsTheExactOneForEverySixteenBitValue) {
  using T = typename TypeParam::T;
  if constexpr (!std::is_same_v<T, float>) {
    KernelBench& bench = *this->bench;
    const Tensor input = bench.random(1, 1 << 16);
    std::vector<float>& x = bench.last_values();
    for (size_t bits = 0; bits < x.size(); ++bits)
      x[bits] = cuda::to_float(T{static_cast<uint16_t>(bits)});
    const Rows<T> values = this->upload(input);
    cuda::Kernels<T>(bench.stream, {.gelu = true}).activate({values, nullptr, Activation::kGelu});
    const std::vector<float> y = bench.transfer.download(values);

    const double rounding = this->kTolerance / 4;
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_EQ(std::isfinite(y[i]), std::isfinite(x[i])) << x[i];
      if (!std::isfinite(x[i])) continue;
      const double exact = reference::activate(Activation::kGelu, x[i]);
      ASSERT_NEAR(y[i], exact, rounding * std::abs(exact) + 1e-6) << x[i];
    }
  }
}

TYPED_TEST(KernelsOnGpu, PoolAndKeepNan) {
  using T = typename TypeParam::T;
  using enum Pooling;
  KernelBench& bench = *this->bench;
  const TokenBatch batch{std::vector<int32_t>(15), {}, {0, 3, 10, 15}};
  const Tensor hidden = bench.random(15, 131);
  bench.last_values()[bench.last_values().size() - 1 - 131] = NAN;
  for (const Pooling mode : {kMax, kMean, kMeanSqrtLength, kWeightedMean, kLast}) {
    const Rows<float> pooled = bench.unwritten<float>(3, 131);
    cuda::Kernels<T>(bench.stream)
        .pool({mode, bench.transfer.upload(batch).offsets, 2, this->upload(hidden), pooled});
    EXPECT_LT(bench.error(pooled, {reference::pool(mode, matrix_of(hidden, 0, 3), 2),
                                   reference::pool(mode, matrix_of(hidden, 3, 7), 2)}),
              1e-5);
    EXPECT_EQ(std::isnan(bench.transfer.download(pooled).back()), mode != kLast);
  }
}

TYPED_TEST(KernelsOnGpu, PlainAttention) {
  using T = typename TypeParam::T;
  KernelBench& bench = *this->bench;
  EXPECT_LT(attention_error<T>(bench, false, 3, 5, {1, 7, 2}), this->kTolerance);
  EXPECT_LT(attention_error<T>(bench, false, 2, 70, {5}, true), this->kTolerance);
  EXPECT_LT(attention_error<T>(bench, false, 2, 8, {2, 70}, true, Queries::kPooledToken),
            this->kTolerance);
  if (std::is_same_v<T, float>) {
    EXPECT_LT(attention_error<T>(bench, false, 1, 4, {66}, true), this->kTolerance);
  }
}

TYPED_TEST(KernelsOnGpu, PlainAttentionIsCausalAndGrouped) {
  using T = typename TypeParam::T;
  for (const Queries which : {Queries::kEveryToken, Queries::kPooledToken}) {
    for (const int window : {kNoWindow, 2}) {
      EXPECT_LT(attention_error<T>(*this->bench, false, 6, 5, {1, 3, window == 2 ? 66 : 7}, false,
                                   which, 1, {.window = window, .causal = true, .group = 3}),
                this->kTolerance);
    }
  }
}

TYPED_TEST(KernelsOnGpu, FlashAttention) {
  using T = typename TypeParam::T;
  if (std::is_same_v<T, float>) return;
  KernelBench& bench = *this->bench;
  const double tolerance = this->kTolerance;
  for (const int width : {32, 64}) {
    EXPECT_LT(attention_error<T>(bench, true, 2, width, {1, 16, 17, 32, 33}), tolerance);
    EXPECT_LT(attention_error<T>(bench, true, 1, width, {64, 25, 129}, true), tolerance);
    EXPECT_LT(attention_error<T>(bench, true, 2, width, {2, 128, 9}, true, Queries::kPooledToken),
              tolerance);
    EXPECT_LT(attention_error<T>(bench, true, 1, width, {5, 3, 40}, false, Queries::kEveryToken, 1),
              tolerance);
    if (this->is_real) {
      EXPECT_LT(attention_error<T>(bench, true, 3, width, {512, 65, 511}, true), tolerance);
    }
  }
}

TYPED_TEST(KernelsOnGpu, AttentionKeepsToItsWindow) {
  using T = typename TypeParam::T;
  using enum Queries;
  const bool fast = !std::is_same_v<T, float>;
  for (const int window : fast ? std::vector{0, 5, 64} : std::vector{0, 5}) {
    const std::vector<int> lengths = {7, 30, window == 64 ? 200 : 70};
    for (const Queries which : {kEveryToken, kPooledToken}) {
      EXPECT_LT(
          attention_error<T>(*this->bench, fast, 1, 32, lengths, window == 5, which, -1, {window}),
          this->kTolerance)
          << window;
    }
  }
}

TYPED_TEST(KernelsOnGpu, AttentionScoresByDistance) {
  using T = typename TypeParam::T;
  using enum Queries;
  const auto error = [&](bool fast, int heads, const std::vector<int>& lengths, Queries which) {
    return attention_error<T>(*this->bench, fast, heads, fast ? 64 : 5, lengths, false, which, 1,
                              {.terms = 3});
  };
  EXPECT_LT(error(false, 2, {1, 2, 9}, kEveryToken), this->kTolerance);
  if (std::is_same_v<T, float>) return;
  EXPECT_LT(error(true, 2, {1, 3, 17, 32}, kEveryToken), this->kTolerance);
  EXPECT_LT(error(true, 1, {33, 3, 83}, kEveryToken), this->kTolerance);
  EXPECT_LT(error(true, 2, {2, 3, 70}, kPooledToken), this->kTolerance);
}

TEST_F(GpuTest, ATensorLargerThanTheStagingBufferArrivesWhole) {
  KernelBench bench(platform());
  constexpr int kColumns = 50'001;
  const int rows = cuda::Transfer::kStagingBytes / sizeof(float) / kColumns + 2;
  const Tensor tensor = bench.random(rows, kColumns);
  const Rows<float> uploaded = bench.transfer.upload<float>(tensor);
  EXPECT_EQ(bench.error(uploaded, matrix_of(tensor, 0, 1)), 0);
  EXPECT_EQ(bench.error(uploaded, matrix_of(tensor, rows - 3, 3), rows - 3), 0);
}

}  // namespace
}  // namespace stoker::test
