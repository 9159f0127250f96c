#include "stoker/backend/cuda/startup_check.h"

#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/cublas.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

using cuda::Cublas;

class GpuStartup : public GpuTest {
 protected:
  /// Most of these tests break cuBLASLt, and follow the fallbacks that every GPU has.
  GpuStartup() { optimizations.dependent_launch = optimizations.fused_gemm = false; }

  void break_gemms(const std::function<bool(const SimulatedGemm&)>& is_broken, float factor = 1.5) {
    simulator.gemm_factor = [=](const SimulatedGemm& gemm) { return is_broken(gemm) ? factor : 1; };
  }

  /// The results are right, for a few rows and for a full batch, and the notice ends so.
  void expect_fallback(const std::string& reason, const std::string& ending) {
    const auto backend = load(transformer);
    EXPECT_THAT(take_notices(), testing::ElementsAre(testing::AllOf(
                                    testing::StartsWith("cuda:0: in the start-up check"),
                                    testing::HasSubstr(reason), testing::EndsWith(ending))));
    EXPECT_EQ(backend->info().instruction_set, "sm_90 (fallback)");
    expect_reference(*backend, transformer, random.batch(transformer, {4}));
    expect_reference(*backend, transformer, random.batch(transformer, {31, 33}));
  }

  Transformer transformer = random.transformer(kFastShape);
};

TEST_F(GpuStartup, GivesUpOneOptimizationAfterAnotherUntilTheResultsAgree) {
  const std::string differ = "the fp16 results differ from the CPU's";
  break_gemms([](const SimulatedGemm& gemm) { return gemm.epilogue == Cublas::kEpilogueGeluBias; });
  expect_fallback(differ, "without gelu_epilogue");

  simulator.algorithm_times = {1, 0.5};
  break_gemms([](const SimulatedGemm& gemm) { return gemm.algorithm == 1; });
  expect_fallback(differ, "without gelu_epilogue, gemm_autotuning");

  break_gemms([](const SimulatedGemm& gemm) { return gemm.beta != 0; }, NAN);
  expect_fallback("are not finite", "without gelu_epilogue, gemm_autotuning, beta_residual");

  break_gemms([](const SimulatedGemm& gemm) { return gemm.epilogue != 1; });
  expect_fallback(differ, "beta_residual, fast_kernels, bias_epilogue");
}

TEST_F(GpuStartup, AFaultyFusedGemmGivesWayToCublas) {
  optimizations = {};
  simulator.is_idle = [](const std::string& kernel, unsigned) {
    return kernel == "gemm_gelu_fp16";
  };
  expect_fallback("the fp16 results are not finite", "without dependent_launch, fused_gemm");
}

TEST_F(GpuStartup, AFastKernelThatFailsOnlyInAFullBatchIsReplaced) {
  // Its own check has five rows, and the few sequences eight.
  simulator.is_idle = [](const std::string& kernel, unsigned blocks) {
    return kernel == "add_norm_narrow_fp16" && blocks > 2;
  };
  expect_fallback("differ", "beta_residual, fast_kernels");
}

TEST_F(GpuStartup, AnEpilogueThatCublasLacksForAnyNumberOfRowsIsGivenUpAtLoad) {
  simulator.has_gemm = [](const SimulatedGemm& gemm) {
    return gemm.epilogue != Cublas::kEpilogueGeluBias || gemm.rows != 32;
  };
  expect_fallback("no kernel for 32 rows", "without gelu_epilogue");
}

TEST_F(GpuStartup, TheTanhFormOfGeluMustLeaveMostOfTheBound) {
  break_gemms([](const SimulatedGemm& gemm) { return gemm.epilogue == Cublas::kEpilogueGeluBias; },
              1.08);
  expect_fallback("where 0.011 is allowed", "without gelu_epilogue");
  // The same error is within the bound, as a model shows whose own GELU has that form.
  set_activation(transformer, Activation::kGeluTanh);
  EXPECT_EQ(load(transformer)->info().instruction_set, "sm_90");
}

TEST_F(GpuStartup, Fp32IsTheLastStep) {
  break_gemms([](const SimulatedGemm& gemm) { return gemm.type == Cublas::kTypeFp16; });
  expect_fallback("no plainer path passes in fp16", "in fp32");
  simulator.gpus.emplace_back();
  const auto backend = load(transformer);
  EXPECT_THAT(take_notices(), one_notice("in fp32"));
  EXPECT_EQ(backend->info().device, "cuda:0,1");
  for (const BackendInfo& info : {backend->info(), backend->rearranged(options)->info()}) {
    EXPECT_EQ(info.precision, Precision::kFp32);
    EXPECT_TRUE(info.widened);
  }
}

TEST_F(GpuStartup, AGpuOnWhichNothingAgreesIsNotUsed) {
  break_gemms([](const SimulatedGemm&) { return true; });
  EXPECT_THAT([&] { load(transformer); },
              throws<DeviceError>("--device cuda: cuda:0", "passes in fp16", "passes in fp32"));
  options.device.kind = DeviceChoice::Kind::kAuto;
  EXPECT_EQ(load(transformer), nullptr);
  EXPECT_THAT(take_notices(), one_notice("using the CPU", "start-up check"));
}

TEST_F(GpuStartup, Fp32IsHeldToItsOwnBoundForOverflowedRowsToo) {
  break_gemms([](const SimulatedGemm& gemm) { return gemm.type == Cublas::kTypeFp32; }, 1.005);
  *reinterpret_cast<float*>(const_cast<std::byte*>(transformer.embeddings.words.data)) = 1e6;
  const auto past_the_bound = throws<DeviceError>("fp32 results differ", "0.0001 is allowed");
  EXPECT_THAT([&] { run(*load(transformer), {{1, 0}, {}, {0, 2}}); }, past_the_bound);
  take_notices();
  options.precision = Precision::kFp32;
  EXPECT_THAT([&] { load(transformer); }, past_the_bound);
}

TEST_F(GpuStartup, NoBatchOfAnySizeIsPlannedInTheJob) {
  transformer.pooling = {Pooling::kCls};
  transformer.head = {{random.linear(3, kFastShape.hidden), Activation::kIdentity}};
  options.batch_tokens = options.batch_size = 100;
  const auto backend = load(transformer);
  simulator.calls.clear();
  for (const int rows : {1, 17, 40, 60, 70, 90, 100}) {
    run(*backend, random.batch(transformer, std::vector(rows, 1)));
  }
  EXPECT_GT(simulator.calls["cublasLtMatmul"], 0);
  EXPECT_EQ(simulator.calls["cublasLtMatmulAlgoGetHeuristic"], 0);
}

TEST(StartupCheck, ASingleLogitNearZeroIsNotHeldToItsOwnSize) {
  RandomWeights random;
  Transformer transformer = random.transformer({});
  transformer.head = {
      {{random.tensor(1, transformer.hidden_size(), 1e-6F), {}}, Activation::kIdentity}};
  const cuda::StartupCheck check(transformer, random.batch(transformer, {4}));
  EXPECT_NEAR(check.error(check.batch(), std::array{0.01F}, Precision::kFp16), 0.01, 1e-4);
  EXPECT_EQ(check.error(check.batch(), std::array{NAN}, Precision::kFp16), INFINITY);
}

}  // namespace
}  // namespace stoker::test
