#include "stoker/backend/cpu/cpu_backend.h"

#include "backend/cpu_lanes.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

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
