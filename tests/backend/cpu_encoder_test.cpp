// The forward pass of encoders, in every instruction set and precision.

#include <thread>

#include "backend/cpu_lanes.h"

namespace stoker::test {
namespace {

class CpuEncoder : public CpuVariantTest {};

TEST_P(CpuEncoder, MatchesTheReference) {
  const Transformer transformer = random.transformer({});
  TokenBatch batch = random.batch(transformer, {1, 2, 17, 33});
  batch.types.assign(batch.ids.size(), 0);
  std::fill(batch.types.end() - 10, batch.types.end(), 1);
  expect_reference(transformer, batch);
}

TEST_P(CpuEncoder, SpansSeveralRowBlocksAndMlpSlices) {
  const Transformer transformer =
      random.transformer({.hidden = 8, .intermediate = 400, .layers = 1});
  expect_reference(transformer, random.batch(transformer, std::vector(40, 11)));
}

TEST_P(CpuEncoder, TakesOneSequenceLongerThanTheTokenBudget) {
  const Transformer transformer = random.transformer({.hidden = 8});
  expect_reference(transformer, random.batch(transformer, {transformer.max_tokens()}), 4);
}

TEST_P(CpuEncoder, RunsWithOtherLanesAndLargerBatchesOnTheSameWeights) {
  const Transformer transformer = random.transformer({.hidden = 8, .layers = 1});
  const TokenBatch batch = random.batch(transformer, std::vector(40, 11));
  BackendOptions options;
  options.lanes = 3;
  options.batch_tokens = 1000;
  const auto first = backend(transformer, 4);
  const auto other = first->rearranged(options);
  EXPECT_EQ(other->info().lanes, 3);
  EXPECT_EQ(other->info().precision, GetParam().precision);
  EXPECT_EQ(run_lane(*other->open_lane(2), transformer, batch),
            run_lane(*backend(transformer)->open_lane(0), transformer, batch));
}

TEST_P(CpuEncoder, PoolsInEveryModeWithoutThePrompt) {
  using enum Pooling;
  Transformer transformer = random.transformer({.hidden = 10, .layers = 1});
  transformer.pooling = {kCls, kMax, kMean, kMeanSqrtLength, kWeightedMean, kLast};
  TokenBatch batch = random.batch(transformer, {3, 9});
  expect_reference(transformer, batch);
  batch.unpooled_tokens = 2;
  expect_reference(transformer, batch);
}

TEST_P(CpuEncoder, ComputesOnlyTheClsTokenLastWithRelativeBiasAndPaddingIds) {
  Transformer transformer = random.transformer({.hidden = 20, .relative_bias = true});
  transformer.pooling = {Pooling::kCls};
  transformer.embeddings.padding_id = 1;
  transformer.embeddings.types = {};
  TokenBatch batch = random.batch(transformer, {2, transformer.max_tokens(), 5});
  batch.ids[6] = 1;
  expect_reference(transformer, batch);
  batch.unpooled_tokens = 3;
  expect_reference(transformer, batch);
}

TEST_P(CpuEncoder, RunsTheHead) {
  Transformer transformer = random.transformer({.hidden = 20, .layers = 1});
  set_activation(transformer, Activation::kGeluTanh);
  transformer.head = {{random.linear(70, 20), Activation::kTanh},
                      {{random.linear(3, 70).weight, {}}, Activation::kIdentity},
                      {}};
  expect_reference(transformer, random.batch(transformer, {4, 6}));
}

TEST_P(CpuEncoder, AppliesTheHeadToEveryTokenWithoutPooling) {
  Transformer transformer = random.transformer({.hidden = 20, .layers = 1});
  transformer.pooling = {};
  transformer.head = {{random.linear(9, 20), Activation::kIdentity}};
  expect_reference(transformer, random.batch(transformer, {40, 1, 6}), 47);
}

TEST_P(CpuEncoder, ScoresByDistance) {
  Transformer transformer = random.like_deberta({.hidden = 20, .positions = 45});
  TokenBatch batch = random.batch(transformer, {1, 45, 6});
  expect_reference(transformer, batch);
  relative_embeddings(transformer.layers[0]).key =
      relative_embeddings(transformer.layers[1]).query = {};
  transformer.pooling = {Pooling::kCls};
  batch.unpooled_tokens = 3;
  expect_reference(transformer, batch);
  transformer.layers.pop_back();
  expect_reference(transformer, batch);
}

TEST_P(CpuEncoder, AppliesRopeGatesAndSlidingWindows) {
  Transformer transformer = random.like_modernbert({.hidden = 20}, 5);
  TokenBatch batch = random.batch(transformer, {1, 6, 7, 70});
  expect_reference(transformer, batch);
  transformer.pooling = {Pooling::kCls};
  transformer.head = {{random.linear(20, 20), Activation::kGelu, random.norm(20)}};
  batch.unpooled_tokens = 8;
  expect_reference(transformer, batch);
}

TEST_P(CpuEncoder, AppliesRopeAndGatesInPostNormLayers) {
  Transformer transformer = random.like_nomic_bert({.hidden = 20});
  const TokenBatch batch = random.batch(transformer, {1, 6, 40});
  expect_reference(transformer, batch);
  transformer.pooling = {Pooling::kCls};
  expect_reference(transformer, batch);
}

TEST_P(CpuEncoder, TakesHeadsThatAreWiderOrNarrowerThanTheHiddenState) {
  for (const int head_dim : {2, 70}) {
    SCOPED_TRACE(head_dim);
    const TransformerShape shape{.hidden = 20, .heads = 3, .head_dim = head_dim, .positions = 12};
    for (Transformer transformer : {random.transformer(shape), random.like_deberta(shape),
                                    random.like_modernbert(shape, 3)}) {
      const TokenBatch batch = random.batch(transformer, {12, 1, 5});
      expect_reference(transformer, batch);
      transformer.pooling = {Pooling::kCls};
      expect_reference(transformer, batch);
    }
  }
}

TEST_P(CpuEncoder, GatesSeveralMlpSlices) {
  const Transformer transformer =
      random.like_modernbert({.hidden = 8, .intermediate = 400, .layers = 1}, 0);
  expect_reference(transformer, random.batch(transformer, {9}));
}

TEST_P(CpuEncoder, MakesRoomForASequenceOfSeveralBlocksOfKeys) {
  if (GetParam().precision != Precision::kFp32) GTEST_SKIP() << "attention is always in fp32";
  TransformerShape shape{.hidden = 4, .heads = 1, .intermediate = 4, .positions = 1030};
  Transformer transformer = random.like_modernbert(shape, 40);
  transformer.pooling = {};
  expect_reference(transformer, random.batch(transformer, {1030}), 10);
  shape.layers = 1;
  transformer = random.like_deberta(shape);
  expect_reference(transformer, random.batch(transformer, {530}), 10);
  shape = {.hidden = 4, .head_dim = 2, .kv_heads = 1, .intermediate = 4, .positions = 550};
  transformer = random.like_llama(shape);
  expect_reference(transformer, random.batch(transformer, {550}), 10);
  transformer.pooling = {Pooling::kCls};
  expect_reference(transformer, random.batch(transformer, {513}), 10);
}

TEST_P(CpuEncoder, EmbedsImages) {
  Transformer transformer = random.like_vit({.hidden = 12, .intermediate = 20});
  transformer.pooling = {Pooling::kCls};
  expect_reference(transformer, random.images(transformer, 2));
  transformer.pooling.push_back(Pooling::kMeanOfPatches);
  expect_reference(transformer, random.images(transformer, 60));
}

TEST_P(CpuEncoder, NeighboursAndEarlierBatchesDoNotChangeARow) {
  std::vector transformers = {random.transformer({})};
  if (GetParam().precision != Precision::kInt8)
    transformers.push_back(random.like_gemma({.kv_heads = 1}, 3));
  for (const Transformer& transformer : transformers) {
    const TokenBatch crowd = random.batch(transformer, {80, 80, 80, 80, 80, 3, 5});
    TokenBatch alone;
    alone.append(crowd, 6, 1);
    const auto loaded = backend(transformer);
    const auto lane = loaded->open_lane(0);
    const std::vector<float> together = run_lane(*lane, transformer, crowd);
    const std::vector<float> single = run_lane(*lane, transformer, alone);

    // Our kernels sum in one order whatever the batch; oneDNN picks its blocking by the row count.
    const double allowed = GetParam().precision == Precision::kBf16 ? GetParam().tolerance() : 0;
    EXPECT_LE(reference::largest_error(&together[together.size() - single.size()],
                                       {single.begin(), single.end()}),
              allowed);
  }
}

TEST_P(CpuEncoder, ANonFiniteRowLeavesTheOthersAlone) {
  Transformer transformer = random.transformer({});
  TokenBatch batch = random.batch(transformer, {5, 5, 5});
  std::replace(batch.ids.begin(), batch.ids.end(), 0, 1);
  const auto clean = run_lane(*backend(transformer)->open_lane(0), transformer, batch);

  auto* first_word =
      reinterpret_cast<float*>(const_cast<std::byte*>(transformer.embeddings.words.data));
  *first_word = std::numeric_limits<float>::infinity();
  batch.ids[7] = 0;
  const auto results = run_lane(*backend(transformer)->open_lane(0), transformer, batch);
  const size_t width = transformer.output_width();
  for (size_t i = 0; i < results.size(); ++i) {
    ASSERT_TRUE(i / width == 1 ? std::isnan(results[i]) : results[i] == clean[i]) << i;
  }
}

TEST_P(CpuEncoder, LanesShareTheWeightsAtOnce) {
  const Transformer transformer = random.transformer({});
  const TokenBatch batch = random.batch(transformer, {20, 30});
  const auto loaded = backend(transformer);
  std::vector<float> other;
  std::thread thread([&] { other = run_lane(*loaded->open_lane(1), transformer, batch); });
  const std::vector<float> own = run_lane(*loaded->open_lane(0), transformer, batch);
  thread.join();
  EXPECT_EQ(own, other);
}

INSTANTIATE_TEST_SUITE_P(Host, CpuEncoder, testing::ValuesIn(cpu_variants()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace stoker::test
