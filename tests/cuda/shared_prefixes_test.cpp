// Prefix trees, the cache of a job's prefix, and a language model's scores.

#include <thread>

#include "cuda/gpu_test.h"
#include "cuda/kernel_bench.h"
#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/device_transformer.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

/// Each sequence is the first `shared` tokens of the one before it, or of the prefix for the first,
/// and then `own` new ones.
struct Branching {
  int shared, own;
};

TokenBatch branching_batch(int prefix_tokens, const std::vector<Branching>& sequences) {
  TokenBatch batch;
  std::vector<int32_t> ids(prefix_tokens);
  batch.prefix = std::make_shared<std::vector<int32_t>>(ids);
  for (const auto& [shared, own] : sequences) {
    ids.resize(shared);
    ids.resize(shared + own, batch.sequences() + 1);
    batch.ids.insert(batch.ids.end(), ids.begin(), ids.end());
    batch.offsets.push_back(static_cast<int32_t>(batch.ids.size()));
  }
  return batch;
}

/// Of causal attention with two heads in a group. The rows of a token are found without a
/// BatchLayout: the sequences' own tokens lie end to end, and the prefix follows them.
template <class T>
double tree_attention_error(KernelBench& bench, bool fast, int head_dim, int window, Queries which,
                            const std::vector<Branching>& sequences) {
  const int cached = sequences.front().shared;
  const cuda::DeviceBatch batch =
      bench.transfer.upload(branching_batch(cached, sequences), {Pooling::kLast}, /*causal=*/true);
  const int tokens = batch.shape.tokens;
  const bool pooled = which == Queries::kPooledToken;
  const Tensor queries = bench.random(pooled ? batch.shape.sequences : tokens, 2 * head_dim);
  const Tensor keys = bench.random(tokens + cached, head_dim);
  const Tensor values = bench.random(tokens + cached, head_dim);
  const Rows<T> context = bench.unwritten<T>(queries.rows, queries.columns);
  const float scale = 1 / std::sqrt(static_cast<float>(head_dim));
  cuda::Kernels<T>(bench.stream, {.attention = fast, .wgmma = bench.wgmma}, head_dim)
      .attend(pooled ? batch.pooled_token : batch.every_token,
              {.heads = 2, .scale = scale, .window = window, .causal = true, .group = 2},
              bench.transfer.upload<T>(queries), bench.transfer.upload<T>(keys),
              bench.transfer.upload<T>(values), context);

  double largest = 0;
  reference::Matrix own_keys = matrix_of(keys, tokens, cached);
  reference::Matrix own_values = matrix_of(values, tokens, cached);
  for (int s = 0, row = 0; s < std::ssize(sequences); row += sequences[s++].own) {
    const auto [shared, own] = sequences[s];
    const auto extend = [&](reference::Matrix& rows, const Tensor& source) {
      rows.resize(sequences[s].shared);
      std::ranges::copy(matrix_of(source, row, sequences[s].own), std::back_inserter(rows));
    };
    extend(own_keys, keys);
    extend(own_values, values);
    // The reference takes a query's place from its row, so others come before those that count.
    reference::Matrix own_queries(shared + own, reference::row_of(queries, s));
    if (!pooled) extend(own_queries, queries);
    reference::Matrix expected = reference::attention(
        own_queries, own_keys, own_values, 2, {}, {.window = window, .causal = true, .group = 2});
    expected.erase(expected.begin(), expected.end() - (pooled ? 1 : own));
    largest = std::max(largest, bench.error(context, expected, pooled ? s : row));
  }
  return largest;
}

class TreeAttentionOnGpu : public GpuTest {};

TEST_F(TreeAttentionOnGpu, FindsKeysAmongTheAncestorsAtEveryHeadSize) {
  std::vector<Branching> sequences = {{37, 34}, {70, 2}, {71, 1}, {5, 3}, {0, 2}};
  if (is_real) sequences.insert(sequences.end(), {{1, 700}, {333, 300}, {600, 32}, {631, 33}});
  for (const int architecture : {75, 80, 90}) {
    simulator.gpus = {{.architecture = architecture}};
    KernelBench bench(platform());
    bench.wgmma = architecture == 90;
    for (const int width : {32, 64, 128, 256}) {
      if (is_real && architecture == 75) continue;
      EXPECT_LT(tree_attention_error<cuda::Fp16>(bench, true, width, kNoWindow,
                                                 Queries::kEveryToken, sequences),
                KernelBench::kTolerance<cuda::Fp16>)
          << architecture << " " << width;
    }
  }
  if (is_real) return;
  for (const char* kind : {"short", "long", "wgmma"}) {
    EXPECT_GT(simulator.calls[fmt::format("attend_{}_256_tree_fp16", kind)], 0) << kind;
  }
}

TEST_F(TreeAttentionOnGpu, KeepsToAWindowForEveryTokenOrTheLast) {
  KernelBench bench(platform());
  if (!bench.context.gpu().has_bf16()) GTEST_SKIP();
  const std::vector<Branching> sequences = {{9, 131}, {133, 5}, {135, 1}, {3, 2}};
  for (const Queries which : {Queries::kEveryToken, Queries::kPooledToken}) {
    EXPECT_LT(tree_attention_error<cuda::Bf16>(bench, true, 32, 11, which, sequences),
              KernelBench::kTolerance<cuda::Bf16>);
    EXPECT_LT(tree_attention_error<float>(bench, false, 6, 11, which, sequences),
              KernelBench::kTolerance<float>);
  }
}

TEST_F(GpuTest, AFewQueriesWithManyKeysAreAShortTileAndTheCacheIsNone) {
  KernelBench bench(platform());
  const cuda::DeviceBatch batch = bench.transfer.upload(
      branching_batch(100, {{100, 33}, {130, 32}, {0, 65}}), {Pooling::kLast}, /*causal=*/true);
  EXPECT_EQ(batch.every_token.short_tiles.size(), 1);
  EXPECT_EQ(batch.every_token.long_tiles.size(), 2);
  EXPECT_EQ(batch.pooled_token.short_tiles.size(), 2);
  EXPECT_EQ(batch.pooled_token.long_tiles.size(), 1);
}

/// Its models take the plain kernels, whose self-check would be most of a test's time.
class Sharing : public GpuTest {
 protected:
  Sharing() { options.device.ordinals = {0}; }

  Transformer language_model(int vocabulary = 50) {
    Transformer model = random.like_llama({.hidden = 8,
                                           .heads = 2,
                                           .head_dim = 4,
                                           .kv_heads = 1,
                                           .intermediate = 8,
                                           .vocabulary = vocabulary,
                                           .positions = 24});
    model.lm_head = random.linear(vocabulary, 8);
    return model;
  }

  /// Of the passes that one batch takes.
  int passes_for(const Backend& backend, const Transformer& model, const TokenBatch& batch,
                 int lane = 0) {
    simulator.calls.clear();
    expect_reference(backend, model, batch, lane);
    return simulator.calls["cuMemcpyHtoDAsync_v2"];
  }

  /// Token 0 then has this value.
  static void poison(const Transformer& model, float value) {
    *reinterpret_cast<float*>(const_cast<std::byte*>(model.embeddings.words.data)) = value;
  }
};

class SharingOnGpu : public Sharing, public testing::WithParamInterface<Precision> {
 protected:
  void SetUp() override {
    options.precision = GetParam();
    if (GetParam() == Precision::kBf16 && !cuda::Machine(platform()).gpus()[0].has_bf16()) {
      GTEST_SKIP();
    }
  }

  /// The errors of a sum's terms are independent.
  static void expect_scores(const Backend& backend, const Transformer& model,
                            const TokenBatch& batch) {
    const std::vector<float> scores = run(backend, batch);
    for (int s = 0; s < batch.sequences(); ++s) {
      EXPECT_NEAR(scores[s], reference::encode(model, batch, s)[0],
                  tolerance(GetParam()) * std::sqrt(batch.scored[s]))
          << s;
    }
  }
};

TEST_P(SharingOnGpu, EmbedsAndScoresSequencesThatBeginAlike) {
  Transformer model = language_model();
  const auto scorer = load(model);
  EXPECT_TRUE(scorer->info().shares_prefixes);
  expect_reference(*scorer, model, random.sharing_batch(model, 20, 24));
  model.lm_head = {};
  expect_reference(*load(model), model, random.sharing_batch(model, 10, 24));
}

TEST_P(SharingOnGpu, ScoresWithTheFastKernelsAndATiedHead) {
  Transformer model = random.like_gemma({.hidden = 8,
                                         .heads = 1,
                                         .head_dim = is_real ? 128 : 32,
                                         .intermediate = 8,
                                         .positions = 300},
                                        5);
  model.lm_head = {model.embeddings.words, {}};
  if (is_real) options.batch_tokens = options.batch_size = 8192;
  const auto backend = load(model);
  expect_scores(*backend, model, random.sharing_batch(model, is_real ? 60 : 6, is_real ? 300 : 15));

  // The last layer has a long tile, and two short ones of one segment.
  TokenBatch batch = branching_batch(5, {{5, 45}, {30, 40}});
  batch.scored = {40, 35};
  expect_scores(*backend, model, batch);
}

// A block of logits has 16 rows here, and the vocabulary has two slices.
TEST_P(SharingOnGpu, TakesTheLogitsInBlocks) {
  const Transformer model = language_model(4099);
  TokenBatch batch = random.batch(model, {21, 4});
  batch.scored = {20, 3};
  batch.ids[2] = batch.ids[19] = 4098;
  batch.ids[3] = 4096;
  batch.ids[20] = 4095;
  expect_scores(*load(model), model, batch);
}

TEST_P(SharingOnGpu, ANonFiniteRowLeavesThoseThatShareItsStartAlone) {
  Transformer model = random.like_llama(
      {.hidden = 8, .heads = 1, .head_dim = 32, .intermediate = 8, .positions = 8});
  poison(model, NAN);
  const auto backend = load(model);
  TokenBatch batch{{5, 6, 0, 7, 5, 6, 7}, {}, {0, 4, 7}};
  for (const bool is_in_the_prefix : {false, true}) {
    if (is_in_the_prefix)
      batch.prefix = std::make_shared<std::vector<int32_t>>(std::vector{5, 6, 0});
    const std::vector<float> results = run(*backend, batch);
    EXPECT_TRUE(std::isnan(results[0]));
    EXPECT_LT(reference::largest_error(&results[8], reference::encode(model, batch, 1)),
              tolerance(GetParam()));
  }
  EXPECT_EQ(take_notices().size(), GetParam() == Precision::kFp16 ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(All, SharingOnGpu,
                         testing::Values(Precision::kFp16, Precision::kBf16, Precision::kFp32),
                         [](const auto& one) { return std::string(name_of(one.param)); });

TEST_F(Sharing, APrefixThatOverflowsFp16IsComputedInFp32WithItsRows) {
  const Transformer model = language_model();
  poison(model, 1e6);
  TokenBatch batch = branching_batch(3, {{3, 4}, {5, 3}, {0, 3}});
  batch.scored = {2, 1, 1};
  expect_reference(*load(model), model, batch);
  EXPECT_THAT(take_notices(), one_notice("overflow fp16"));
}

TEST_F(Sharing, APrefixIsComputedOnceForAllLanesAndTakesNoRoomOfABatch) {
  const Transformer model = language_model();
  options.batch_tokens = 24;
  const auto backend = load(model);
  // They compute 24 tokens, and the last sequence none.
  TokenBatch batch = branching_batch(15, {{15, 9}, {15, 9}, {15, 9}, {23, 1}});
  batch.scored = {1, 2, 1, 1};
  EXPECT_EQ(passes_for(*backend, model, batch), 2);
  EXPECT_EQ(passes_for(*backend, model, batch, 1), 1);
  EXPECT_EQ(simulator.calls["cuMemAlloc_v2"], 0);
  EXPECT_EQ(simulator.calls["cublasLtMatmulAlgoGetHeuristic"], 0);

  // Another job takes a turn on one of the lanes.
  expect_reference(*backend, model, random.sharing_batch(model, 2, 12));
  EXPECT_EQ(passes_for(*backend, model, batch), 1);
}

TEST_F(Sharing, LanesRunJobsWithOtherPrefixesAtOnce) {
  const Transformer model = language_model();
  const auto backend = load(model);
  const std::array batches = {random.sharing_batch(model, 3, 9),
                              random.sharing_batch(model, 3, 15)};
  std::vector<std::jthread> threads;
  threads.reserve(backend->info().lanes);
  for (int lane = 0; lane < backend->info().lanes; ++lane) {
    threads.emplace_back([&, lane] {
      for (int turn = lane; turn < lane + 3; ++turn) {
        expect_reference(*backend, model, batches[turn % 2], lane);
      }
    });
  }
}

TEST_F(Sharing, ABatchIsCutByComputedTokensSequencesOrTargets) {
  const Transformer model = language_model();
  TokenBatch batch = branching_batch(4, {{4, 6}, {9, 1}, {9, 1}, {6, 4}});
  batch.scored = {3, 3, 3, 1};
  const auto fit = [&](int first, cuda::Capacity capacity, bool uses_cache = true) {
    return cuda::sequences_that_fit(model, batch, first, capacity, uses_cache);
  };
  EXPECT_EQ(fit(0, {8, 4, 10}), 4);
  EXPECT_EQ(fit(0, {7, 4, 10}), 3);
  EXPECT_EQ(fit(0, {8, 2, 10}), 2);
  EXPECT_EQ(fit(0, {8, 4, 5}), 1);
  EXPECT_EQ(fit(1, {4, 4, 10}), 0);
  EXPECT_EQ(fit(0, {9, 4, 10}, false), 3);

  // Long answers with one context, in batches that hold 24 tokens, 8 sequences and 56 targets.
  options.batch_tokens = 4;
  options.batch_size = 8;
  std::vector<Branching> answers(9, {23, 1});
  answers.front() = {0, 24};
  batch = branching_batch(0, answers);
  batch.scored.assign(9, 14);
  options.precision = Precision::kFp32;
  EXPECT_EQ(passes_for(*load(model), model, batch), 3);
}

TEST_F(Sharing, WithoutMemoryForTheCacheEachBatchComputesThePrefix) {
  const Transformer model = language_model();
  TokenBatch batch = branching_batch(20, {{20, 4}, {21, 3}});
  batch.scored = {1, 2};
  // The keys and values come first, and then the scratch memory with room for them.
  for (const int failing : {0, 1}) {
    const auto backend = load(model);
    simulator.intercept = [failing, seen = 0](const std::string& function) mutable {
      return function == "cuMemAlloc_v2" && seen++ == failing ? cuda::Driver::kErrorOutOfMemory : 0;
    };
    expect_reference(*backend, model, batch);
    EXPECT_THAT(take_notices(), one_notice("short of memory", "instruction with each batch"));
    EXPECT_EQ(passes_for(*backend, model, batch, 1), 1);
  }
}

TEST_F(Sharing, MemoryHoldsATiedHeadOnceAndOneBlockOfLogits) {
  Transformer model = language_model(20'000);
  const size_t untied = cuda::bytes_to_load(model, Precision::kFp16);
  model.lm_head.weight = model.embeddings.words;
  EXPECT_EQ(untied - cuda::bytes_to_load(model, Precision::kFp16), 20'000 * 8 * 2);

  cuda::GpuInfo h100;
  h100.architecture = 90;
  h100.multiprocessors = 132;
  const cuda::Budget budget({{model, 24, {}}}, std::nullopt, h100);
  EXPECT_EQ(budget.capacity(0).sequences, 132 * 128);
  EXPECT_LT(budget.buffers().scratch, 32 << 20);
}

TEST_F(Sharing, TheStartUpCheckCoversTheTreeAndTheScores) {
  const Transformer model = language_model();
  options.precision = Precision::kFp32;
  for (const std::string kernel : {"attend_plain_tree", "add_logits", "sum_scores"}) {
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel + "_fp32"; };
    EXPECT_THAT([&] { load(model); }, throws<DeviceError>("start-up check")) << kernel;
  }
  simulator.is_idle = [](const std::string&, unsigned) { return false; };
  options.precision = Precision::kFp16;
  simulator.gemm_factor = [](const SimulatedGemm& gemm) {
    return gemm.type == cuda::Cublas::kTypeFp16 ? 1.2F : 1;
  };
  EXPECT_TRUE(load(model)->info().widened);
  EXPECT_THAT(take_notices(), one_notice("where 0.1 is allowed"));
}

TEST_F(Sharing, TheChecksFullBatchIsFullOfComputedTokens) {
  const Transformer model = language_model();
  TokenBatch sample = random.batch(model, {20, 12});
  sample.scored = {4, 4};
  const cuda::StartupCheck check(model, sample);
  const BatchLayout few(model, check.batch(), /*uses_cache=*/true);
  EXPECT_EQ(few.cached_tokens, 6);
  EXPECT_LT(std::ssize(few.segments), few.sequences);
  const BatchLayout full(model, check.full_batch(model, {500, 250, 1500}), /*uses_cache=*/true);
  EXPECT_THAT(full.shape().tokens, testing::AllOf(testing::Gt(480), testing::Le(500)));
}

TEST_F(Sharing, TheSelfCheckCoversBothKernelsOfATree) {
  const Transformer model = random.like_llama(
      {.hidden = 8, .heads = 1, .head_dim = 32, .intermediate = 8, .layers = 1, .positions = 12});
  for (const std::string kernel : {"attend_short_32_tree_fp16", "attend_wgmma_32_tree_fp16"}) {
    simulator.is_idle = [=](const std::string& name, unsigned) { return name == kernel; };
    const auto backend = load(model);
    EXPECT_THAT(take_notices(), one_notice("shared-prefix attention", "self-check")) << kernel;
    expect_reference(*backend, model, random.sharing_batch(model, 3, 12));
  }
}

}  // namespace
}  // namespace stoker::test
