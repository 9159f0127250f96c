// The forward pass of decoders, with shared prefixes and a language model's scores.

#include "backend/cpu_lanes.h"

namespace stoker::test {
namespace {

class CpuDecoder : public CpuVariantTest {};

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

INSTANTIATE_TEST_SUITE_P(Host, CpuDecoder,
                         testing::ValuesIn(cpu_variants({Precision::kFp32, Precision::kInt16,
                                                         Precision::kBf16})),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace stoker::test
