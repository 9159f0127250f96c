#include <thread>
#include <utility>

#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/gemm.h"
#include "stoker/backend/cuda/machine.h"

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
  const Network network = random.network({.positions = 20});
  TokenBatch batch = random.batch(network, {1, 2, 17});
  batch.types.assign(batch.ids.size(), 0);
  std::fill(batch.types.end() - 10, batch.types.end(), 1);
  expect_reference(*load(network), network, batch);
}

TEST_P(EncoderOnGpu, UsesTheFastKernelsWhereTheyFit) {
  const Network network = random.network({.hidden = 64, .feed_forward = 72, .positions = 40});
  const auto backend = load(network);
  simulator.calls.clear();
  expect_reference(*backend, network, random.batch(network, {3, 35, 9}));
  if (is_real || options.precision == Precision::kFp32) return;
  for (const auto& [name, count] : simulator.calls)
    EXPECT_THAT(name, Not(testing::HasSubstr("plain")));
}

TEST_P(EncoderOnGpu, IsRightWithoutEachOptimization) {
  const Network network = random.network(kFastShape);
  for (const cuda::NamedOptimization& off : cuda::kOptimizations) {
    SCOPED_TRACE(off.name);
    if (!off.changes_results) continue;
    optimizations = {};
    optimizations.*off.is_on = false;
    expect_reference(*load(network), network, random.batch(network, {3, 9}));
  }
}

TEST_P(EncoderOnGpu, ComputesOnlyTheLeadingTokenLastWithRelativeBiasAndPaddingIds) {
  NetworkShape shape = kFastShape;
  shape.layers = 2;
  shape.relative_bias = true;
  Network network = random.network(shape);
  network.pooling = {Pooling::kFirst};
  network.embeddings.padding_id = 1;
  network.embeddings.types = {};
  TokenBatch batch = random.batch(network, {2, network.max_tokens(), 5});
  batch.ids[6] = 1;
  batch.unpooled_tokens = 3;
  expect_reference(*load(network), network, batch);
}

TEST_P(EncoderOnGpu, ConcatenatesPoolsAndRunsTheHead) {
  Network network = random.network({.hidden = 10, .layers = 1, .positions = 8});
  network.activation = Activation::kGeluTanh;
  network.pooling = {Pooling::kFirst, Pooling::kMax, Pooling::kMean};
  network.head = {{random.linear(70, 30), Activation::kTanh},
                  {},
                  {{random.linear(1, 70).weight, {}}, Activation::kIdentity}};
  expect_reference(*load(network), network, random.batch(network, {4, 6}));
}

TEST_P(EncoderOnGpu, AppliesTheHeadToEveryTokenAcrossPiecesAndOverflows) {
  Network network = random.network({.hidden = 8, .heads = 1, .layers = 1, .positions = 21});
  network.pooling = {};
  network.head = {{random.linear(9, 8), Activation::kIdentity}};
  options.batch_tokens = 21;
  TokenBatch batch = random.batch(network, {4, 1, 21, 3});
  *reinterpret_cast<float*>(const_cast<std::byte*>(network.embeddings.words.data)) = 1e6;
  batch.ids[1] = batch.ids[27] = 0;
  expect_reference(*load(network), network, batch);
  EXPECT_EQ(take_notices().size(), options.precision == Precision::kFp16 ? 1 : 0);
}

TEST_P(EncoderOnGpu, ScoresByDistance) {
  for (const int hidden : {6, 64}) {
    Network network =
        random.like_deberta({.hidden = hidden, .heads = 1, .feed_forward = 8, .positions = 12});
    network.layers[1].distance_key = {};
    network.pooling = {Pooling::kFirst};
    expect_reference(*load(network), network, random.batch(network, {12, 3}));
  }
}

TEST_P(EncoderOnGpu, RotatesGatesAndKeepsToWindows) {
  for (const auto& [hidden, feed_forward] : {std::pair{12, 9}, {64, 264}}) {
    Network network = random.like_modernbert(
        {.hidden = hidden, .feed_forward = feed_forward, .positions = 12}, 2);
    TokenBatch batch = random.batch(network, {12, 3});
    if (hidden == 12) expect_reference(*load(network), network, batch);
    network.pooling = {Pooling::kFirst};
    network.head = {{random.linear(10, hidden), Activation::kGelu, random.norm(10)}};
    batch.unpooled_tokens = 4;
    expect_reference(*load(network), network, batch);
  }
}

TEST_P(EncoderOnGpu, PreNormSumsMayPassTheRangeOfFp16) {
  Network network =
      random.like_modernbert({.hidden = 16, .heads = 1, .feed_forward = 8, .positions = 5}, 2);
  for (EncoderLayer& layer : network.layers) layer.attention_out.bias = random.tensor(1, 16, 1e5F);
  expect_reference(*load(network), network, random.batch(network, {5}));
}

TEST_P(EncoderOnGpu, EmbedsImagesInPiecesThatFitTheLanes) {
  Network network = random.like_vit({.hidden = 16, .feed_forward = 8, .layers = 1});
  network.pooling = {Pooling::kFirst, Pooling::kMeanAfterFirst};
  options.batch_tokens = 2 * network.max_tokens() + 1;
  const auto backend = load(network);
  EXPECT_EQ(backend->info().batch_size, 2);
  expect_reference(*backend, network, random.images(network, 3));
}

TEST_P(EncoderOnGpu, TakesALongSequenceAndManyShortOnesPastTheBudget) {
  const Network network = random.network({.hidden = 8, .heads = 1, .layers = 1, .positions = 21});
  options.batch_tokens = 5;
  expect_reference(*load(network), network, random.batch(network, {1, 1, 1, 1, 1, 1, 1, 21, 3}));
}

TEST_P(EncoderOnGpu, LanesRunAtOnceAndRepeatTheirResults) {
  const Network network = random.network({.hidden = 16, .layers = 1, .positions = 12});
  const auto backend = load(network);
  std::vector<std::jthread> threads;
  threads.reserve(backend->info().lanes);
  for (int lane = 0; lane < backend->info().lanes; ++lane) {
    threads.emplace_back([&, lane, batch = random.batch(network, {lane + 1, 12})] {
      const std::vector<float> first = run(*backend, batch, lane);
      EXPECT_LT(error_of(first, network, batch), tolerance(options.precision));
      for (int round = 0; round < (is_real ? 500 : 2); ++round) {
        ASSERT_EQ(run(*backend, batch, lane), first);
      }
    });
  }
}

// Only a full GPU shows a race between warps, or the kernels that cuBLASLt takes for large
// products.
TEST_P(EncoderOnGpu, EveryRowOfAFullBatchIsRight) {
  const NetworkShape shape =
      is_real ? NetworkShape{.hidden = 256, .heads = 4, .feed_forward = 1024, .positions = 512}
              : kFastShape;
  std::vector<Network> networks = {random.network(shape)};
  if (is_real) {
    networks.insert(networks.end(), {random.like_deberta(shape), random.like_modernbert(shape, 64),
                                     random.like_vit(shape, 14)});
    options.batch_tokens.reset();
    options.batch_size.reset();
  }
  for (const Network& network : networks) {
    const auto backend = load(network);

    const TokenBatch rows = network.image
                                ? random.images(network, 3)
                                : random.batch(network, {25, 1, network.max_tokens(), 33});
    const int copies = std::max(2, backend->info().batch_tokens / rows.tokens());
    TokenBatch batch;
    for (int copy = 0; copy < copies; ++copy) batch.append(rows, 0, rows.sequences());
    const std::vector<float> results = run(*backend, batch);
    for (int row = 0; row < rows.sequences(); ++row) {
      const auto expected = reference::encode(network, rows, row);
      for (size_t s = row; std::cmp_less(s, batch.sequences()); s += rows.sequences()) {
        ASSERT_LT(reference::largest_error(&results[s * network.output_width()], expected),
                  tolerance(options.precision))
            << s;
      }
    }
  }
}

TEST_P(EncoderOnGpu, ARowThatOverflowsFp16IsRightAndLeavesTheOthersAlone) {
  const Network network = random.network(kFastShape);
  TokenBatch batch = random.batch(network, {5, 5, 5, 5});
  std::ranges::replace(batch.ids, 0, 1);
  *reinterpret_cast<float*>(const_cast<std::byte*>(network.embeddings.words.data)) = 1e6;
  batch.ids[7] = batch.ids[19] = 0;
  const auto backend = load(network);
  expect_reference(*backend, network, batch);
  expect_reference(*backend, network, batch);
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
  const Network network = random.network(kFastShape);
  const auto backend = load(network);
  simulator.calls.clear();
  run(*backend, random.batch(network, {4, 20, 3}), 1);
  for (const char* function : {"cuMemAlloc_v2", "cuMemHostAlloc", "cuEventCreate",
                               "cuModuleGetFunction", "cublasLtMatmulAlgoGetHeuristic"}) {
    EXPECT_EQ(simulator.calls[function], 0) << function;
  }
  for (const char* function :
       {"cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuEventSynchronize"}) {
    EXPECT_EQ(simulator.calls[function], 1) << function;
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
  const Network network = random.network(kFastShape);
  for (const std::string kernel :
       {"embed_norm", "add_norm", "gelu", "attend_short_32", "attend_long_32"}) {
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel + "_fp16"; };
    const auto backend = load(network);
    EXPECT_THAT(take_notices(), one_notice("cuda:0", "failed its self-check")) << kernel;
    EXPECT_EQ(backend->info().instruction_set, "sm_90 (fallback)");
    expect_reference(*backend, network, random.batch(network, {3, 33}));
  }
}

TEST_F(GpuTest, TheSelfCheckCoversTheKernelsOfNewerEncoders) {
  const NetworkShape shape{
      .hidden = 64, .heads = 1, .feed_forward = 8, .layers = 1, .positions = 4};
  for (const std::string kernel :
       {"sum_norm", "gate", "rotate", "attend_short_distances", "attend_long_distances"}) {
    const Network network = kernel.starts_with("attend") ? random.like_deberta(shape)
                                                         : random.like_modernbert(shape, 1);
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel + "_fp16"; };
    const auto backend = load(network);
    EXPECT_THAT(take_notices(), one_notice("failed its self-check")) << kernel;
    expect_reference(*backend, network, random.batch(network, {4}));
  }
}

}  // namespace
}  // namespace stoker::test
