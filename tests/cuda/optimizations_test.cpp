// Each optimization is in use by default, and its switch takes it out.

#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/budget.h"
#include "stoker/base/sizes.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

class GpuOptimizations : public GpuTest {
 protected:
  /// Where all GEMMs are cuBLASLt's.
  GpuOptimizations() { simulator.gpus = {{.architecture = 80}}; }

  /// Those of a full batch, whose results must be right.
  std::vector<SimulatedGemm> gemms_of_a_batch() {
    const auto backend = load(transformer);
    std::vector<SimulatedGemm> seen;
    simulator.gemm_factor = [&](const SimulatedGemm& gemm) { return seen.push_back(gemm), 1; };
    expect_reference(*backend, transformer, random.batch(transformer, {30, 30}));
    simulator.gemm_factor = [](const SimulatedGemm&) { return 1; };
    return seen;
  }

  int gelu_epilogues() {
    return std::ranges::count(gemms_of_a_batch(), cuda::Cublas::kEpilogueGeluBias,
                              &SimulatedGemm::epilogue);
  }

  Transformer transformer = random.transformer(kFastShape);
};

TEST_F(GpuOptimizations, OurOwnGemmsRunOnSm90InSixteenBits) {
  simulator.gpus = {{.architecture = 90}};
  EXPECT_THAT(gemms_of_a_batch(),
              AllOf(testing::SizeIs(2), Each(testing::Field(&SimulatedGemm::beta, 1))));
  optimizations.fused_gemm = false;
  EXPECT_THAT(gemms_of_a_batch(), testing::SizeIs(4));
  optimizations = {};
  options.precision = Precision::kFp32;
  EXPECT_THAT(gemms_of_a_batch(), testing::SizeIs(4));
}

TEST_F(GpuOptimizations, LaunchesAreDependentOnlyOnSm90) {
  const auto dependent_launches = [&](int architecture) {
    simulator.gpus = {{.architecture = architecture}};
    simulator.calls.clear();
    load(transformer);
    return simulator.calls["dependent launch"];
  };
  EXPECT_GT(dependent_launches(90), 0);
  EXPECT_EQ(dependent_launches(120), 0);
  optimizations.dependent_launch = false;
  EXPECT_EQ(dependent_launches(90), 0);
}

TEST_F(GpuOptimizations, CublasAppliesGeluOnlyWhereThePrecisionHasRoomForItsForm) {
  EXPECT_EQ(gelu_epilogues(), 1);
  options.precision = Precision::kBf16;
  EXPECT_EQ(gelu_epilogues(), 0);
  set_activation(transformer, Activation::kGeluTanh);
  EXPECT_EQ(gelu_epilogues(), 1);
  optimizations.gelu_epilogue = false;
  EXPECT_EQ(gelu_epilogues(), 0);
  optimizations = {};
  options.precision = Precision::kFp32;
  EXPECT_EQ(gelu_epilogues(), 0);
}

TEST_F(GpuOptimizations, GemmsAddTheResidual) {
  EXPECT_EQ(std::ranges::count(gemms_of_a_batch(), 1, &SimulatedGemm::beta), 2);
  optimizations.beta_residual = false;
  EXPECT_EQ(std::ranges::count(gemms_of_a_batch(), 1, &SimulatedGemm::beta), 0);
}

TEST_F(GpuOptimizations, AFullBatchTakesTheFastestOfEightAlgorithmsThatLaunch) {
  const auto all_take = [](size_t algorithm) {
    return AllOf(testing::SizeIs(4), Each(testing::Field(&SimulatedGemm::algorithm, algorithm)));
  };
  simulator.algorithm_times = {1, 1.5, 0, 0.9, 1, 1, 1, 0.8, 0.1};
  EXPECT_THAT(gemms_of_a_batch(), all_take(7));
  optimizations.gemm_autotuning = false;
  EXPECT_THAT(gemms_of_a_batch(), all_take(0));
  optimizations = {};
  simulator.algorithm_times = {1, 0.99};
  EXPECT_THAT(gemms_of_a_batch(), all_take(0));
}

TEST_F(GpuOptimizations, AutotuningStopsWhenItsTimeIsUp) {
  // The first of the four GEMMs then takes longer than all of them may.
  simulator.algorithm_times = {1, 0.5, 1e5};
  int slow_launches = 0;
  simulator.gemm_factor = [&](const SimulatedGemm& gemm) {
    slow_launches += gemm.algorithm == 2;
    return 1;
  };
  load(transformer);
  EXPECT_EQ(slow_launches, 3);  // Its rounds.
}

TEST_F(GpuOptimizations, BatchesFitTheL2CacheWhereTheyStillFillTheGpu) {
  options = {};
  const auto tokens = [&](int width, int multiprocessors, int64_t l2_mib, int longest = 512,
                          int architecture = 89) {
    transformer.embeddings.words.columns = width;
    transformer.layers[0].attention.head_dim = width / transformer.attention().heads;
    transformer.layers[0].mlp.up.weight.rows = 4 * width;
    cuda::GpuInfo gpu;
    gpu.architecture = architecture;
    gpu.multiprocessors = multiprocessors;
    gpu.l2_cache_bytes = l2_mib * kMiB;
    return cuda::Budget({{transformer, longest, part_of<ComputeOptions>(options)}}, options.lanes,
                        gpu, optimizations)
        .batch_tokens(0);
  };
  EXPECT_EQ(tokens(768, 58, 48), 64 * 58);  // An L4, with BERT-base and with MiniLM.
  EXPECT_EQ(tokens(384, 58, 48), 128 * 58);
  EXPECT_EQ(tokens(768, 58, 48, 8192), 256 * 58);
  EXPECT_EQ(tokens(768, 132, 50), 256 * 132);
  EXPECT_EQ(tokens(384, 132, 50), 64 * 132);
  EXPECT_EQ(tokens(384, 132, 50, 512, 90), 256 * 132);  // An H100.
  EXPECT_EQ(tokens(384, 40, 4), 256 * 40);              // A T4.
  optimizations.l2_batches = false;
  EXPECT_EQ(tokens(768, 58, 48), 256 * 58);
}

TEST_F(GpuOptimizations, TheDriverTellsTheSizeOfTheCache) {
  options.batch_tokens.reset();
  simulator.gpus = {{.architecture = 89, .l2_cache_bytes = 32 << 10}};
  EXPECT_EQ(load(transformer)->info().batch_tokens, 64);
}

TEST_F(GpuOptimizations, TheLastRowsAreSharedAmongGpusAndNotAmongLanes) {
  simulator.gpus = {{}, {}};
  EXPECT_EQ(load(transformer)->info().concurrent_batches, 2);
  optimizations.whole_tail_batches = false;
  EXPECT_EQ(load(transformer)->info().concurrent_batches, std::nullopt);
}

TEST(Optimizations, AreSwitchedOffByNameInTheEnvironment) {
  const auto switched_off = [](const char* list) {
    setenv("STOKER_CUDA_DISABLE", list, 1);
    const cuda::Optimizations read = cuda::Optimizations::from_environment();
    std::string names;
    for (const cuda::NamedOptimization& one : cuda::kOptimizations) {
      if (!(read.*one.is_on)) names += one.name;
    }
    return names;
  };
  for (const cuda::NamedOptimization& one : cuda::kOptimizations) {
    EXPECT_EQ(switched_off(std::string(one.name).c_str()), one.name);
  }
  EXPECT_THAT([&] { switched_off("l2_batches,gelu"); },
              throws<UsageError>("STOKER_CUDA_DISABLE", "\"gelu\"", "gelu_epilogue"));
  EXPECT_EQ(switched_off(""), "");
}

}  // namespace
}  // namespace stoker::test
