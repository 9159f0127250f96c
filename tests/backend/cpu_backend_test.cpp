#include "stoker/backend/cpu/cpu_backend.h"

#include <thread>

#include "backend/cpu_variants.h"
#include "support/error_matchers.h"
#include "support/random_transformer.h"
#include "support/reference_transformer.h"

namespace stoker::test {
namespace {

std::shared_ptr<const Backend> cpu_backend_for(const Transformer& transformer,
                                               const BackendOptions& options) {
  RandomWeights random;
  const int length = std::min(20, transformer.max_tokens());
  TokenBatch calibration = transformer.image ? random.images(transformer, 8)
                                             : random.batch(transformer, std::vector(8, length));
  std::ranges::replace(calibration.ids, 0, 1);  // Tests are free to damage the first word.
  return cpu::make_backend(
      transformer, transformer.max_tokens(), options, [](std::string_view) {}, calibration);
}

std::vector<float> run_lane(Lane& lane, const Transformer& transformer, const TokenBatch& batch) {
  std::vector<float> results(static_cast<size_t>(batch.result_rows(transformer.per_token())) *
                             transformer.output_width());
  lane.run(batch, results, Cancellation());
  return results;
}

TEST(RunOnce, MatchesTheReferenceWithOneLayerLoadedAtATime) {
  RandomWeights random;
  const TransformerShape shape{.hidden = 12, .layers = 3, .positions = 9, .relative_bias = true};
  for (Transformer transformer : {random.like_deberta(shape), random.like_modernbert(shape, 2),
                                  random.like_gemma(shape, 2)}) {
    transformer.pooling = {Pooling::kCls};
    const TokenBatch batch = random.batch(transformer, {9, 2});
    const std::vector<float> results = cpu::run_once(transformer, batch);
    ASSERT_EQ(results.size(), 2 * shape.hidden);
    EXPECT_LT(reference::largest_error(&results[0], reference::encode(transformer, batch, 0)),
              1e-4);
    EXPECT_LT(
        reference::largest_error(&results[shape.hidden], reference::encode(transformer, batch, 1)),
        1e-4);
  }
}

TEST(RunOnce, ScoresWithOneSliceOfTheVocabularyLoadedAtATime) {
  RandomWeights random;
  Transformer transformer = random.like_llama({.hidden = 8, .layers = 1, .vocabulary = 401});
  transformer.lm_head = random.linear(401, 8);
  const TokenBatch batch = random.sharing_batch(transformer, 6, 9);
  const std::vector<float> results = cpu::run_once(transformer, batch);
  for (int s = 0; s < batch.sequences(); ++s) {
    EXPECT_NEAR(results.at(s), reference::encode(transformer, batch, s)[0], 1e-4);
  }
}

class CpuEncoder : public testing::TestWithParam<CpuVariant> {
 protected:
  std::shared_ptr<const Backend> backend(const Transformer& transformer,
                                         int batch_tokens = 1000) const {
    BackendOptions options;
    options.instruction_set = GetParam().instruction_set;
    options.precision = GetParam().precision;
    options.batch_tokens = batch_tokens;
    return cpu_backend_for(transformer, options);
  }

  void expect_reference(const Transformer& transformer, const TokenBatch& batch,
                        int batch_tokens = 1000) {
    const auto loaded = backend(transformer, batch_tokens);
    const std::vector<float> results = run_lane(*loaded->open_lane(0), transformer, batch);
    const size_t width = transformer.output_width();
    for (int s = 0; s < batch.sequences(); ++s) {
      const float* own = &results[batch.first_result_row(s, transformer.per_token()) * width];
      EXPECT_LT(reference::largest_error(own, reference::encode(transformer, batch, s)),
                3 * GetParam().tolerance())
          << "sequence " << s;
    }
  }

  RandomWeights random;
};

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

class CpuDecoder : public CpuEncoder {};

TEST_P(CpuDecoder, MatchesTheReference) {
  const TransformerShape shape{
      .hidden = 20, .heads = 6, .head_dim = 6, .kv_heads = 2, .intermediate = 30};
  for (Transformer transformer : {random.like_llama(shape), random.like_gemma(shape, 5)}) {
    const TokenBatch batch = random.batch(transformer, {1, 6, 7, 40});
    expect_reference(transformer, batch);
    transformer.pooling = {Pooling::kLast, Pooling::kMean};
    transformer.layers[0].attention.key.bias = random.tensor(1, 12, 1);
    expect_reference(transformer, batch);
    for (TransformerLayer& layer : transformer.layers) layer.attention.mask.causal = false;
    transformer.pooling = {Pooling::kLast};
    expect_reference(transformer, batch);
  }
}

TEST_P(CpuDecoder, EmbedsAndScoresSequencesThatBeginAlike) {
  const TransformerShape shape{
      .hidden = 12, .heads = 6, .head_dim = 4, .kv_heads = 2, .intermediate = 9, .vocabulary = 401};
  for (Transformer transformer : {random.like_llama(shape), random.like_gemma(shape, 5)}) {
    expect_reference(transformer, random.sharing_batch(transformer, 8, 40));
    transformer.lm_head = {random.linear(shape.vocabulary, shape.hidden).weight, {}};
    expect_reference(transformer, random.sharing_batch(transformer, 16, 24), 8);
  }
}

TEST_P(CpuDecoder, SharingChangesNoBitOfAResult) {
  const TransformerShape shape{
      .hidden = 4, .head_dim = 2, .kv_heads = 1, .intermediate = 4, .positions = 600};
  for (Transformer transformer : {random.like_llama(shape), random.like_gemma(shape, 40)}) {
    transformer.lm_head = random.linear(shape.vocabulary, shape.hidden);
    TokenBatch batch = random.sharing_batch(transformer, 12, 50);
    // The second one's tiles of queries lie across the end of a block of keys.
    const std::vector<int32_t> ids = random.batch(transformer, {540}).ids;
    for (const int length : {500, 540}) {
      batch.ids.insert(batch.ids.end(), ids.begin(), ids.begin() + length);
      batch.offsets.push_back(batch.tokens() + length);
      batch.scored.push_back(2);
    }
    const auto loaded = backend(transformer);
    const auto lane = loaded->open_lane(0);
    const std::vector<float> together = run_lane(*lane, transformer, batch);
    for (int s = 0; s < batch.sequences(); ++s) {
      TokenBatch alone;
      alone.append(batch, s, 1);
      alone.prefix.reset();
      EXPECT_NEAR(run_lane(*lane, transformer, alone)[0], together[s],
                  GetParam().precision == Precision::kBf16 ? GetParam().tolerance() : 0);
    }
  }
}

TEST_P(CpuDecoder, JobsWithOtherPrefixesTakeTurnsOnALane) {
  const Transformer transformer = random.like_llama({.hidden = 8, .intermediate = 4});
  const auto loaded = backend(transformer);
  const auto lane = loaded->open_lane(0);
  for (const int longest : {9, 30, 9}) {
    const TokenBatch batch = random.sharing_batch(transformer, 3, longest);
    EXPECT_EQ(run_lane(*lane, transformer, batch),
              run_lane(*backend(transformer)->open_lane(0), transformer, batch));
  }
}

TEST_P(CpuDecoder, ANonFiniteRowLeavesThoseThatShareItsStartAlone) {
  const Transformer transformer = random.like_llama({.hidden = 8, .intermediate = 4});
  values_in(transformer.embeddings.words)[0] = NAN;
  const TokenBatch batch{.ids = {5, 6, 0, 5, 6, 7}, .types = {}, .offsets = {0, 3, 6}};
  const auto results = run_lane(*backend(transformer)->open_lane(0), transformer, batch);
  EXPECT_TRUE(std::isnan(results[0]));
  EXPECT_LT(reference::largest_error(&results[8], reference::encode(transformer, batch, 1)),
            3 * GetParam().tolerance());
}

TEST_P(CpuDecoder, TakesWideHeadsRowsAndMlps) {
  for (const TransformerShape& shape :
       {TransformerShape{
            .hidden = 8, .head_dim = 256, .kv_heads = 1, .intermediate = 400, .positions = 4},
        TransformerShape{.hidden = 8192,
                         .heads = 1,
                         .head_dim = 2,
                         .intermediate = 2,
                         .layers = 1,
                         .vocabulary = 3}}) {
    const Transformer transformer = random.like_gemma(shape, 2);
    expect_reference(transformer, random.batch(transformer, {4}));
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
INSTANTIATE_TEST_SUITE_P(Host, CpuDecoder,
                         testing::ValuesIn(cpu_variants({Precision::kFp32, Precision::kInt16,
                                                         Precision::kBf16})),
                         testing::PrintToStringParamName());

TEST(CpuBackend, StopsWhenCancelled) {
  RandomWeights random;
  const Transformer transformer = random.transformer({});
  const auto backend = cpu_backend_for(transformer, {});
  std::vector<float> results(transformer.output_width());
  Cancellation cancellation;
  cancellation.request();
  EXPECT_THROW(backend->open_lane(0)->run(random.batch(transformer, {3}), results, cancellation),
               Cancelled);
}

TEST(CpuBackend, DefaultsToSixteenBitsWhereTheyAreFast) {
  const Transformer transformer = RandomWeights().transformer({});
  BackendOptions options;
  options.instruction_set = InstructionSet::kPortable;
  EXPECT_EQ(cpu_backend_for(transformer, options)->info().precision, Precision::kFp32);
  if (!cpu::supports(InstructionSet::kAvx2)) return;
  options.instruction_set = InstructionSet::kAvx2;
  EXPECT_EQ(cpu_backend_for(transformer, options)->info().precision, Precision::kInt16);
  EXPECT_EQ(cpu_backend_for(transformer, {})->info().precision,
            cpu::has_amx() ? Precision::kBf16 : Precision::kInt16);
}

TEST(CpuBackend, Int8IsNotSpoiledByAChannelWithLargeValues) {
  RandomWeights random;
  Transformer transformer = random.transformer({.layers = 1});
  const TokenBatch batch = random.batch(transformer, {20});
  // As in trained models, the layer's weights for that channel are small.
  TransformerLayer& layer = transformer.layers[0];
  RandomWeights::make_pre_norm(transformer);
  values_in(layer.mlp_norm.weight)[0] = 300;
  for (int row = 0; row < layer.mlp.up.outputs(); ++row) {
    values_in(layer.mlp.up.weight.part(row, 0, 1, 1))[0] /= 300;
  }
  transformer.pooling = {};

  BackendOptions options;
  options.precision = Precision::kInt8;
  const auto backend = cpu_backend_for(transformer, options);
  const auto expected = reference::encode(transformer, batch, 0);
  EXPECT_LT(reference::largest_error(run_lane(*backend->open_lane(0), transformer, batch).data(),
                                     expected),
            0.1);
  EXPECT_LT(reference::largest_error(
                run_lane(*backend->open_reference_lane(), transformer, batch).data(), expected),
            0.05);
}

// As in trained decoders, one token's MLP has an inner value in the thousands, which leaves such
// values in its residual, and every token's norms have a channel that is far above the rest.
TEST(CpuBackend, SixteenBitsKeepTheirBoundWithADecodersOutliers) {
  constexpr int kHidden = 64;
  RandomWeights random;
  Transformer transformer =
      random.like_llama({.hidden = kHidden, .kv_heads = 1, .layers = 3, .vocabulary = 20});
  transformer.pooling = {};
  const Tensor& words = transformer.embeddings.words;
  for (int word = 0; word < words.rows; ++word)
    values_in(words.part(word, 0, 1, 1))[0] = word == 0 ? 30 : 0;
  const Mlp& first = transformer.mlp();
  values_in(first.gate.value().weight)[0] = values_in(first.up.weight)[0] = 8;
  values_in(first.down.weight.part(5, 0, 1, 1))[0] = 2;
  for (const TransformerLayer& layer : transformer.layers) {
    values_in(layer.mlp_norm.weight)[1] = 100;
    for (const Linear& part : {layer.mlp.gate.value(), layer.mlp.up}) {
      for (int row = 0; row < part.outputs(); ++row)
        values_in(part.weight.part(row, 1, 1, 1))[0] /= 100;
    }
  }
  TokenBatch batch = random.batch(transformer, {12});
  batch.ids[0] = 0;
  const reference::Matrix start = {
      reference::apply_norm(transformer.layers[0].mlp_norm, reference::row_of(words, 0))};
  ASSERT_GT(reference::mlp(first, start)[0][5], 2000);

  const reference::Vector expected = reference::encode(transformer, batch, 0);
  for (const CpuVariant& variant : cpu_variants({Precision::kInt16, Precision::kBf16})) {
    BackendOptions options;
    options.instruction_set = variant.instruction_set;
    options.precision = variant.precision;
    const auto results =
        run_lane(*cpu_backend_for(transformer, options)->open_lane(0), transformer, batch);
    for (int at = 0; at < std::ssize(results); at += kHidden) {
      const auto own = expected.begin() + at;
      EXPECT_GT(reference::cosine(&results[at], {own, own + kHidden}), 0.999)
          << variant << " " << at;
    }
  }
}

TEST(CpuBackend, RefusesByNameWhatItHasNoKernelsFor) {
  const auto expect_refused = [](const char* feature, const auto& change) {
    Transformer transformer = RandomWeights().like_gemma({.hidden = 8}, 2);
    change(transformer.layers.front(), transformer);
    EXPECT_THAT([&] { cpu_backend_for(transformer, {}); }, throws<ModelError>(feature));
  };
  expect_refused("no RoPE", [](auto& layer, auto&) { layer.attention.positions = {}; });
  expect_refused("grouped-query", [](auto& layer, auto&) {
    layer.attention.kv_heads = 1;
    layer.attention.positions = RelativeEmbeddings{};
  });
  expect_refused("QK norm other", [](auto& layer, auto&) { layer.attention.qk_norm = QkNorm{}; });
  expect_refused("output norm other", [](auto& layer, auto&) { layer.mlp_output_norm = Norm{}; });
  expect_refused("post-norm", [](auto&, auto& all) { all.norm_placement = NormPlacement::kPost; });
  expect_refused("several shapes", [](auto& layer, auto&) { layer.attention.kv_heads = 1; });
  expect_refused("several shapes", [](auto& layer, auto&) { layer.mlp.gate.reset(); });
  expect_refused("convolution", [](auto&, auto& all) { all.convolution = Convolution{}; });
  expect_refused("norms placed", [](auto& layer, auto&) { layer.attention_norm.reset(); });
  expect_refused("norms placed", [](auto&, auto& all) { all.final_norm.reset(); });
  expect_refused("norms placed",
                 [](auto& layer, auto& all) { all.embeddings.norm = layer.mlp_norm; });
}

TEST(CpuBackend, RefusesAPrecisionThatItLacks) {
  const Transformer transformer = RandomWeights().transformer({});
  BackendOptions options;
  options.instruction_set = InstructionSet::kPortable;
  options.precision = Precision::kFp16;
  EXPECT_THAT([&] { cpu_backend_for(transformer, options); },
              throws<UsageError>("--precision fp16"));
  options.precision = Precision::kBf16;
  EXPECT_THAT([&] { cpu_backend_for(transformer, options); }, throws<UsageError>("needs AVX-512"));
  options.precision = Precision::kInt8;
  EXPECT_THAT([&] { cpu_backend_for(RandomWeights().like_llama({}), options); },
              throws<UsageError>("--precision int8", "RMSNorm"));
}

}  // namespace
}  // namespace stoker::test
