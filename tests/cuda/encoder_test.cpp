#include <thread>
#include <utility>

#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/gemm.h"
#include "stoker/backend/cuda/machine.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

struct GpuVariant {
  int architecture;
  Precision precision;
};

void PrintTo(const GpuVariant& variant, std::ostream* out) {
  *out << name_of(variant.precision) << "_sm" << variant.architecture;
}

class EncoderOnGpu : public GpuTest, public testing::WithParamInterface<GpuVariant> {
 protected:
  void SetUp() override {
    simulator.gpus = {{.architecture = GetParam().architecture}};
    options.device.ordinals = {0};
    options.precision = GetParam().precision;
    if (options.precision == Precision::kBf16 && !cuda::Machine(platform()).gpus()[0].has_bf16()) {
      GTEST_SKIP();
    }
  }
};

TEST_P(EncoderOnGpu, MatchesTheReferenceAtAwkwardWidths) {
  const Transformer transformer = random.transformer({.positions = 20});
  TokenBatch batch = random.batch(transformer, {1, 2, 17});
  batch.types.assign(batch.ids.size(), 0);
  std::fill(batch.types.end() - 10, batch.types.end(), 1);
  expect_reference(*load(transformer), transformer, batch);
}

TEST_P(EncoderOnGpu, UsesTheFastKernelsWhereTheyFit) {
  const Transformer transformer =
      random.transformer({.hidden = 64, .intermediate = 72, .positions = 40});
  const auto backend = load(transformer);
  simulator.calls.clear();
  expect_reference(*backend, transformer, random.batch(transformer, {3, 35, 9}));
  if (is_real || options.precision == Precision::kFp32) return;
  for (const auto& [name, count] : simulator.calls)
    EXPECT_THAT(name, Not(testing::HasSubstr("plain")));
}

TEST_P(EncoderOnGpu, IsRightWithoutEachOptimization) {
  const Transformer transformer = random.transformer(kFastShape);
  for (const cuda::NamedOptimization& off : cuda::kOptimizations) {
    SCOPED_TRACE(off.name);
    if (!off.changes_results) continue;
    optimizations = {};
    optimizations.*off.is_on = false;
    expect_reference(*load(transformer), transformer, random.batch(transformer, {3, 9}));
  }
}

TEST_P(EncoderOnGpu, ComputesOnlyTheClsTokenLastWithRelativeBiasAndPaddingIds) {
  TransformerShape shape = kFastShape;
  shape.layers = 2;
  shape.relative_bias = true;
  Transformer transformer = random.transformer(shape);
  transformer.pooling = {Pooling::kCls};
  transformer.embeddings.padding_id = 1;
  transformer.embeddings.types = {};
  TokenBatch batch = random.batch(transformer, {2, transformer.max_tokens(), 5});
  batch.ids[6] = 1;
  batch.unpooled_tokens = 3;
  expect_reference(*load(transformer), transformer, batch);
}

TEST_P(EncoderOnGpu, ConcatenatesPoolsAndRunsTheHead) {
  Transformer transformer = random.transformer({.hidden = 10, .layers = 1, .positions = 8});
  set_activation(transformer, Activation::kGeluTanh);
  transformer.pooling = {Pooling::kCls, Pooling::kMax, Pooling::kMean};
  transformer.head = {{random.linear(70, 30), Activation::kTanh},
                      {},
                      {{random.linear(1, 70).weight, {}}, Activation::kIdentity}};
  expect_reference(*load(transformer), transformer, random.batch(transformer, {4, 6}));
}

TEST_P(EncoderOnGpu, AppliesTheHeadToEveryTokenAcrossPiecesAndOverflows) {
  Transformer transformer =
      random.transformer({.hidden = 8, .heads = 1, .layers = 1, .positions = 21});
  transformer.pooling = {};
  transformer.head = {{random.linear(9, 8), Activation::kIdentity}};
  options.batch_tokens = 21;
  TokenBatch batch = random.batch(transformer, {4, 1, 21, 3});
  *reinterpret_cast<float*>(const_cast<std::byte*>(transformer.embeddings.words.data)) = 1e6;
  batch.ids[1] = batch.ids[27] = 0;
  expect_reference(*load(transformer), transformer, batch);
  EXPECT_EQ(take_notices().size(), options.precision == Precision::kFp16 ? 1 : 0);
}

TEST_P(EncoderOnGpu, ScoresByDistance) {
  for (const int hidden : {6, 64}) {
    Transformer transformer =
        random.like_deberta({.hidden = hidden, .heads = 1, .intermediate = 8, .positions = 12});
    relative_embeddings(transformer.layers[1]).key = {};
    transformer.pooling = {Pooling::kCls};
    expect_reference(*load(transformer), transformer, random.batch(transformer, {12, 3}));
  }
}

TEST_P(EncoderOnGpu, AppliesRopeGatesAndSlidingWindows) {
  for (const auto& [hidden, mlp] : {std::pair{12, 9}, {64, 264}}) {
    Transformer transformer =
        random.like_modernbert({.hidden = hidden, .intermediate = mlp, .positions = 12}, 2);
    TokenBatch batch = random.batch(transformer, {12, 3});
    if (hidden == 12) expect_reference(*load(transformer), transformer, batch);
    transformer.pooling = {Pooling::kCls};
    transformer.head = {{random.linear(10, hidden), Activation::kGelu, random.norm(10)}};
    batch.unpooled_tokens = 4;
    expect_reference(*load(transformer), transformer, batch);
  }
}

TEST_P(EncoderOnGpu, AppliesRopeAndGatesInPostNormLayers) {
  for (const auto& [hidden, pooling] : {std::pair{12, Pooling::kCls}, {64, Pooling::kMean}}) {
    Transformer transformer =
        random.like_nomic_bert({.hidden = hidden, .intermediate = 72, .positions = 12});
    transformer.pooling = {pooling};
    expect_reference(*load(transformer), transformer, random.batch(transformer, {12, 3}));
  }
}

// Heads of 32 and 64 take the fast kernels.
TEST_P(EncoderOnGpu, TakesHeadsThatAreWiderOrNarrowerThanTheHiddenState) {
  const auto shape = [](int heads, int head_dim) {
    return TransformerShape{
        .hidden = 16, .heads = heads, .head_dim = head_dim, .intermediate = 8, .positions = 6};
  };
  for (Transformer transformer :
       {random.transformer(shape(2, 32)), random.like_deberta(shape(3, 2)),
        random.like_deberta(shape(1, 64)), random.like_modernbert(shape(2, 32), 2)}) {
    transformer.pooling = {Pooling::kCls};
    expect_reference(*load(transformer), transformer, random.batch(transformer, {6, 3}));
  }
}

// The second shape takes the fast kernels, and the third the norms for wide rows.
TEST_P(EncoderOnGpu, RunsDecoders) {
  const auto shape = [](int hidden, int heads, int head_dim, int kv_heads) {
    return TransformerShape{.hidden = hidden,
                            .heads = heads,
                            .head_dim = head_dim,
                            .kv_heads = kv_heads,
                            .intermediate = 8,
                            .positions = 6};
  };
  for (Transformer transformer :
       {random.like_llama(shape(10, 4, 6, 2)), random.like_gemma(shape(16, 2, 32, 1), 2),
        random.like_gemma(shape(1032, 1, 2, 1), 2)}) {
    const TokenBatch batch = random.batch(transformer, {6, 1, 3});
    expect_reference(*load(transformer), transformer, batch);
    if (transformer.hidden_size() != 10) continue;
    transformer.pooling = {Pooling::kLast, Pooling::kCls};
    transformer.layers[0].attention.key.bias = random.tensor(1, 12, 1);
    expect_reference(*load(transformer), transformer, batch);
  }
}

TEST_P(EncoderOnGpu, ActivatesAnMlpThatHasNoBias) {
  Transformer transformer = random.transformer(kFastShape);
  set_activation(transformer, Activation::kGeluTanh);
  transformer.layers[0].mlp.up.bias = {};
  expect_reference(*load(transformer), transformer, random.batch(transformer, {3}));
}

TEST_P(EncoderOnGpu, PreNormResidualMayPassTheRangeOfFp16) {
  Transformer transformer =
      random.like_modernbert({.hidden = 16, .heads = 1, .intermediate = 8, .positions = 5}, 2);
  for (TransformerLayer& layer : transformer.layers)
    layer.attention.output.bias = random.tensor(1, 16, 1e5F);
  expect_reference(*load(transformer), transformer, random.batch(transformer, {5}));
}

TEST_P(EncoderOnGpu, EmbedsImagesInPiecesThatFitTheLanes) {
  Transformer transformer = random.like_vit({.hidden = 16, .intermediate = 8, .layers = 1});
  transformer.pooling = {Pooling::kCls, Pooling::kMeanOfPatches};
  options.batch_tokens = 2 * transformer.max_tokens() + 1;
  const auto backend = load(transformer);
  EXPECT_EQ(backend->info().batch_size, 2);
  expect_reference(*backend, transformer, random.images(transformer, 3));
}

TEST_P(EncoderOnGpu, TakesALongSequenceAndManyShortOnesPastTheBudget) {
  const Transformer transformer =
      random.transformer({.hidden = 8, .heads = 1, .layers = 1, .positions = 21});
  options.batch_tokens = 5;
  expect_reference(*load(transformer), transformer,
                   random.batch(transformer, {1, 1, 1, 1, 1, 1, 1, 21, 3}));
}

TEST_P(EncoderOnGpu, LanesRunAtOnceAndRepeatTheirResults) {
  const Transformer transformer = random.transformer({.hidden = 16, .layers = 1, .positions = 12});
  const auto backend = load(transformer);
  std::vector<std::jthread> threads;
  threads.reserve(backend->info().lanes);
  for (int lane = 0; lane < backend->info().lanes; ++lane) {
    threads.emplace_back([&, lane, batch = random.batch(transformer, {lane + 1, 12})] {
      const std::vector<float> first = run(*backend, batch, lane);
      EXPECT_LT(error_of(first, transformer, batch), tolerance(options.precision));
      for (int round = 0; round < (is_real ? 500 : 2); ++round) {
        ASSERT_EQ(run(*backend, batch, lane), first);
      }
    });
  }
}

// Only a full GPU shows a race between warps, or the kernels that cuBLASLt takes for large
// GEMMs.
TEST_P(EncoderOnGpu, EveryRowOfAFullBatchIsRight) {
  const TransformerShape shape =
      is_real ? TransformerShape{.hidden = 256, .heads = 4, .intermediate = 1024, .positions = 512}
              : kFastShape;
  std::vector<Transformer> transformers = {random.transformer(shape)};
  if (is_real) {
    transformers.insert(transformers.end(),
                        {random.like_deberta(shape), random.like_modernbert(shape, 64),
                         random.like_vit(shape, 14)});
    options.batch_tokens.reset();
    options.batch_size.reset();
  }
  for (const Transformer& transformer : transformers) {
    const auto backend = load(transformer);

    const TokenBatch rows = transformer.image
                                ? random.images(transformer, 3)
                                : random.batch(transformer, {25, 1, transformer.max_tokens(), 33});
    const int copies = std::max(2, backend->info().batch_tokens / rows.tokens());
    TokenBatch batch;
    for (int copy = 0; copy < copies; ++copy) batch.append(rows, 0, rows.sequences());
    const std::vector<float> results = run(*backend, batch);
    for (int row = 0; row < rows.sequences(); ++row) {
      const auto expected = reference::encode(transformer, rows, row);
      for (size_t s = row; std::cmp_less(s, batch.sequences()); s += rows.sequences()) {
        ASSERT_LT(reference::largest_error(&results[s * transformer.output_width()], expected),
                  tolerance(options.precision))
            << s;
      }
    }
  }
}

TEST_P(EncoderOnGpu, ARowThatOverflowsFp16IsRightAndLeavesTheOthersAlone) {
  const Transformer transformer = random.transformer(kFastShape);
  TokenBatch batch = random.batch(transformer, {5, 5, 5, 5});
  std::ranges::replace(batch.ids, 0, 1);
  *reinterpret_cast<float*>(const_cast<std::byte*>(transformer.embeddings.words.data)) = 1e6;
  batch.ids[7] = batch.ids[19] = 0;
  const auto backend = load(transformer);
  expect_reference(*backend, transformer, batch);
  expect_reference(*backend, transformer, batch);
  if (options.precision == Precision::kFp16) {
    EXPECT_THAT(take_notices(), one_notice("overflow fp16", "again in fp32"));
  }
}

INSTANTIATE_TEST_SUITE_P(All, EncoderOnGpu,
                         testing::Values(GpuVariant{75, Precision::kFp16},
                                         GpuVariant{90, Precision::kFp16},
                                         GpuVariant{86, Precision::kBf16},
                                         GpuVariant{90, Precision::kFp32}),
                         testing::PrintToStringParamName());

TEST_F(GpuTest, ABatchAllocatesNothingAsksNothingAndWaitsOnce) {
  const Transformer transformer = random.transformer(kFastShape);
  const auto backend = load(transformer);
  simulator.calls.clear();
  run(*backend, random.batch(transformer, {4, 20, 3}), 1);
  for (const char* function : {"cuMemAlloc_v2", "cuMemHostAlloc", "cuEventCreate",
                               "cuModuleGetFunction", "cublasLtMatmulAlgoGetHeuristic"}) {
    EXPECT_EQ(simulator.calls[function], 0) << function;
  }
  for (const char* function :
       {"cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuEventSynchronize"}) {
    EXPECT_EQ(simulator.calls[function], 1) << function;
  }
}

TEST_F(GpuTest, RefusesByNameWhatItHasNoKernelsFor) {
  Transformer transformer = random.transformer(kFastShape);
  transformer.layers.back().attention.qk_norm = {random.rms_norm(32), random.rms_norm(32)};
  EXPECT_THAT([&] { load(transformer); }, throws<ModelError>("QK norm but no RoPE"));
}

TEST_F(GpuTest, AModelWithOutputNormsDefaultsToBf16WhereThereIsAny) {
  const TransformerShape shape{.hidden = 8, .heads = 1, .intermediate = 8, .layers = 1};
  EXPECT_EQ(load(random.like_llama(shape))->info().precision, Precision::kFp16);
  EXPECT_EQ(load(random.like_gemma(shape, 2))->info().precision, Precision::kBf16);
  simulator.gpus.push_back({.architecture = 75});
  EXPECT_EQ(load(random.like_gemma(shape, 2))->info().precision, Precision::kFp16);
}

TEST_F(GpuTest, TheSelfCheckCoversTheKernelsOfDecoders) {
  options.precision = Precision::kFp16;
  const Transformer transformer = random.like_gemma(
      {.hidden = 1032, .heads = 2, .head_dim = 16, .kv_heads = 1, .intermediate = 8, .layers = 1},
      2);
  for (const std::string kernel : {"embed_norm_wide", "residual_norm_wide", "rope"}) {
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel + "_fp16"; };
    const auto backend = load(transformer);
    EXPECT_THAT(take_notices(), one_notice("failed its self-check")) << kernel;
    expect_reference(*backend, transformer, random.batch(transformer, {4}));
  }
}

TEST(GemmRows, AreFewAndWasteLittle) {
  constexpr int kMost = 132 * 256;
  std::set<int> shapes;
  for (int rows = 1; rows <= kMost; ++rows) {
    const int computed = cuda::gemm_rows(rows, kMost);
    ASSERT_GE(computed, std::max(rows, shapes.empty() ? 0 : *shapes.rbegin()));
    ASSERT_LE(computed, std::min(kMost, rows + std::max(15, rows / 4)));
    shapes.insert(computed);
  }
  EXPECT_LE(shapes.size(), 41);
}

TEST_F(GpuTest, AFastKernelThatFailsTheSelfCheckIsReplaced) {
  const Transformer transformer = random.transformer(kFastShape);
  for (const std::string kernel :
       {"embed_norm", "add_norm_narrow", "gelu", "attend_short_32", "attend_wgmma_32"}) {
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel + "_fp16"; };
    const auto backend = load(transformer);
    EXPECT_THAT(take_notices(), one_notice("cuda:0", "failed its self-check")) << kernel;
    EXPECT_EQ(backend->info().instruction_set, "sm_90 (fallback)");
    expect_reference(*backend, transformer, random.batch(transformer, {3, 33}));
  }
}

TEST_F(GpuTest, TheSelfCheckCoversTheKernelsOfNewerEncoders) {
  const TransformerShape shape{
      .hidden = 64, .heads = 1, .intermediate = 8, .layers = 1, .positions = 4};
  for (const std::string kernel :
       {"residual_norm", "gate", "rope", "attend_short_distances", "attend_long_distances"}) {
    const Transformer transformer = kernel.starts_with("attend") ? random.like_deberta(shape)
                                                                 : random.like_modernbert(shape, 1);
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel + "_fp16"; };
    const auto backend = load(transformer);
    EXPECT_THAT(take_notices(), one_notice("failed its self-check")) << kernel;
    expect_reference(*backend, transformer, random.batch(transformer, {4}));
  }
}

}  // namespace
}  // namespace stoker::test
