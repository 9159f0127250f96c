// Models that are loaded together share a GPU, and each behaves as it does alone.

#include <fstream>
#include <thread>

#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/device_transformer.h"
#include "stoker/backend/cuda/transfer.h"
#include "stoker/backend/make_backend.h"
#include "stoker/backend/trivial_backend.h"
#include "stoker/base/sizes.h"
#include "support/error_matchers.h"
#include "support/temporary_folder.h"
#include "support/tiny_model.h"

namespace stoker::test {
namespace {

using cuda::Cublas;
using cuda::Workload;
using testing::ElementsAre;

class SeveralModels : public GpuTest {
 protected:
  SeveralModels() {
    simulator.gpus = {{.architecture = 80}};
    large.options.precision = Precision::kBf16;
    large.options.batch_tokens = 96;
  }

  Workload named(const std::string& name, const Transformer& transformer) const {
    return {transformer, transformer.max_tokens(), part_of<ComputeOptions>(options), name + ": "};
  }

  TokenBatch batch_for(const Workload& model) {
    const Transformer& transformer = model.transformer;
    return transformer.image ? random.images(transformer, 3) : random.batch(transformer, {8, 2, 5});
  }

  void expect_right(const Backend& backend, const Workload& model, int lane = 0) {
    expect_reference(backend, model.transformer, batch_for(model), lane);
  }

  void break_gemms_of(const std::set<int>& types) {
    simulator.gemm_factor = [=](const SimulatedGemm& gemm) {
      return types.contains(gemm.type) ? 1.5F : 1.0F;
    };
  }

  /// What the first GPU holds while these are loaded.
  int64_t bytes_of(const std::vector<Workload>& models) {
    const auto backends = load_together(models);
    return gpu().allocated_bytes;
  }

  SimulatedGpu& gpu() { return simulator.gpus[0]; }

  Workload small = named(
      "small", random.transformer(
                   {.hidden = 8, .heads = 1, .intermediate = 12, .layers = 1, .positions = 8}));
  Workload large = named("large", random.like_modernbert(kFastShape, 4));
};

TEST_F(SeveralModels, EachGivesTheBitsThatItGivesAloneOnOneGpuOrTwo) {
  Workload images = named("images", random.like_vit({.hidden = 8, .intermediate = 8, .layers = 1}));
  images.options.precision = Precision::kFp32;
  const std::vector<Workload> models = {small, large, images};
  std::vector<TokenBatch> batches;
  std::vector<std::vector<float>> alone;
  for (const Workload& model : models) {
    const auto backend = load_together({model}).front();
    alone.push_back(run(*backend, batches.emplace_back(batch_for(model))));
    EXPECT_LT(error_of(alone.back(), model.transformer, batches.back()),
              tolerance(model.precision()));
  }

  for (const int gpus : {1, 2}) {
    simulator.gpus.resize(gpus, {.architecture = 80});
    const auto backends = load_together(models);
    EXPECT_EQ(backends[0]->info().batch_tokens, 64);
    EXPECT_EQ(backends[1]->info().batch_tokens, 96);
    std::vector<std::jthread> lanes;
    lanes.reserve(size_t{3} * gpus);
    for (int lane = 0; lane < 3 * gpus; ++lane) {
      lanes.emplace_back([&, lane] {
        for (size_t turn = 0; turn <= models.size(); ++turn) {
          const size_t model = (lane + turn) % models.size();
          EXPECT_EQ(backends[model]->info().lanes, 3 * gpus);
          EXPECT_EQ(backends[model]->info().precision, models[model].precision());
          EXPECT_EQ(run(*backends[model], batches[model], lane), alone[model]) << model;
        }
      });
    }
  }
}

TEST_F(SeveralModels, AGpuHasOneContextAndOneSetOfLanes) {
  simulator.gpus.emplace_back();
  const auto backends = load_together({small, large});
  EXPECT_EQ(simulator.calls["cuModuleLoadData"], 2);
  EXPECT_EQ(simulator.calls["cuStreamCreate"], 2 * (1 + 3));  // To compute on, and for each lane.

  simulator.calls.clear();
  for (const int lane : {0, 1}) {
    expect_right(*backends[0], small, lane);
    expect_right(*backends[1], large, lane);
  }
  EXPECT_EQ(simulator.calls["cuMemAlloc_v2"] + simulator.calls["cuMemHostAlloc"], 0);
  EXPECT_EQ(simulator.calls["cublasLtMatmulAlgoGetHeuristic"], 0);
}

TEST_F(SeveralModels, EachReadsTheBusyTimeOfAll) {
  const auto backends = load_together({small, large});
  gpu().history = {};
  expect_right(*backends[0], small);
  expect_right(*backends[1], large, 2);
  for (const auto& backend : backends) {
    EXPECT_NEAR(backend->read_devices().at(0).busy_seconds, gpu().history.computing_seconds(),
                1e-9);
  }
}

TEST_F(SeveralModels, TheSmallerAddsOnlyItsWeights) {
  const auto weights = static_cast<int64_t>(
      cuda::bytes_to_load(small.transformer, Precision::kFp16) - cuda::Transfer::kStagingBytes);
  const int64_t together = bytes_of({small, large});
  EXPECT_EQ(together, bytes_of({large}) + weights);
  EXPECT_EQ(together, bytes_of({large, small}));

  cuda::GpuInfo info;
  info.architecture = gpu().architecture;
  EXPECT_EQ(cuda::Budget({small, large}, options.lanes, info).memory_needed(),
            together + 2 * cuda::Transfer::kStagingBytes);
}

TEST_F(SeveralModels, AreRefusedIfOnlyOneWouldFit) {
  // Weights of 2 MiB, beside a workspace of 4 MiB and 8 MiB for staging.
  const Workload wordy = named(
      "wordy", random.transformer(
                   {.hidden = 8, .heads = 1, .layers = 1, .vocabulary = 1 << 17, .positions = 8}));
  options.gpu_memory_fraction = 15.0 / 1024;
  expect_right(*load_together({wordy}).front(), wordy);
  const auto refused = throws<DeviceError>("cuda:0 is out of memory", "the models together need",
                                           "--gpu-memory-fraction");
  EXPECT_THAT([&] { load_together({wordy, wordy}); }, refused);
  options.device.kind = DeviceChoice::Kind::kAuto;
  EXPECT_THAT([&] { load_together({wordy, wordy}); },
              AllOf(refused, throws<DeviceError>("--device cpu")));
}

TEST_F(SeveralModels, OnlyTheOneWhoseBatchesDoNotFitGetsSmallerOnes) {
  options.gpu_memory_fraction = 1.0 / 64;
  large.options.batch_tokens = 1 << 20;
  large.options.batch_size = 2;
  const auto backends = load_together({small, large});
  EXPECT_THAT(take_notices(), one_notice("large: cuda:0 is short of memory", "--lanes 3"));
  EXPECT_LE(gpu().allocated_bytes, 16 * kMiB);
  EXPECT_EQ(backends[0]->info().batch_tokens, 64);
  expect_right(*backends[0], small);
  expect_right(*backends[1], large);
}

TEST_F(SeveralModels, TheBudgetShrinksWhicheverNeedsTheMost) {
  Workload other = small;
  small.options.batch_tokens = 8192;
  other.options.batch_tokens = 6000;
  small.max_sequence_tokens = other.max_sequence_tokens = 1024;
  cuda::Budget budget({small, other}, 2, {});
  std::string steps;
  do {
    steps +=
        fmt::format("{}x{},{} ", budget.lanes(), budget.batch_tokens(0), budget.batch_tokens(1));
  } while (budget.shrink());
  EXPECT_EQ(steps,
            "2x8192,6000 2x4096,6000 2x4096,3000 2x2048,3000 2x2048,1500 1x2048,1500 1x1024,1500 "
            "1x1024,1024 ");
}

TEST_F(SeveralModels, RunningOutInABatchShrinksTheOneThatHoldsTheMemory) {
  const auto backends = load_together({small, large});
  const int64_t before = gpu().allocated_bytes;
  simulator.intercept = [failed = false](const std::string& function) mutable {
    if (function != "cublasLtMatmul" || std::exchange(failed, true)) return 0;
    return Cublas::kAllocationFailed;
  };
  expect_right(*backends[0], small);
  EXPECT_THAT(take_notices(), one_notice("large: cuda:0 ran out of memory", "48 tokens"));
  EXPECT_LT(gpu().allocated_bytes, before);
  expect_reference(*backends[1], large.transformer, random.batch(large.transformer, {30, 30}));
}

TEST_F(SeveralModels, RowsRedoneInFp32LeaveTheOtherModelAlone) {
  large.options.precision = Precision::kFp16;
  *reinterpret_cast<float*>(const_cast<std::byte*>(large.transformer.embeddings.words.data)) = 1e6;
  large.options.batch_tokens = small.options.batch_tokens = 8;  // So fp32 needs more scratch.
  const auto backends = load_together({small, large});
  const TokenBatch batch = batch_for(small);
  const std::vector<float> before = run(*backends[0], batch);
  expect_reference(*backends[1], large.transformer, {{1, 0}, {}, {0, 2}});
  EXPECT_THAT(take_notices(), one_notice("large: cuda:0: some rows overflow fp16"));

  simulator.calls.clear();
  EXPECT_EQ(run(*backends[0], batch), before);
  expect_reference(*backends[1], large.transformer, {{0, 1}, {}, {0, 2}});
  EXPECT_EQ(simulator.calls["cuMemAlloc_v2"], 0);
}

TEST_F(SeveralModels, EachFallsBackForItselfAndSaysSoOnce) {
  simulator.gemm_factor = [](const SimulatedGemm& gemm) {
    return gemm.type == Cublas::kTypeBf16 || gemm.epilogue == Cublas::kEpilogueGeluBias ? 1.5F : 1;
  };
  Workload other = small;
  other.options.precision = Precision::kFp32;
  const auto backends = load_together({small, other, large});
  EXPECT_THAT(take_notices(),
              ElementsAre(AllOf(testing::StartsWith("small: "), testing::EndsWith("gelu_epilogue")),
                          AllOf(testing::StartsWith("large: "), testing::EndsWith("in fp32"))));
  EXPECT_EQ(backends[0]->info().precision, Precision::kFp16);
  EXPECT_FALSE(backends[0]->info().widened);
  EXPECT_EQ(backends[1]->info().instruction_set, "sm_80");
  EXPECT_TRUE(backends[2]->info().widened);
  expect_right(*backends[0], small);
  expect_right(*backends[2], large);
}

TEST_F(SeveralModels, OneThatNoGpuCanRunGoesToTheCpuAloneOrFailsTheLoad) {
  const auto expect_only_small = [&](const std::string& reason) {
    options.device.kind = DeviceChoice::Kind::kCuda;
    EXPECT_THAT([&] { load_together({large, small}); }, throws<Error>("large: ", reason));
    options.device.kind = DeviceChoice::Kind::kAuto;
    const auto backends = load_together({large, small});
    EXPECT_THAT(take_notices(), one_notice("using the CPU", "large: ", reason));
    EXPECT_EQ(backends[0], nullptr);
    expect_right(*backends[1], small);
  };
  break_gemms_of({Cublas::kTypeBf16, Cublas::kTypeFp32});
  expect_only_small("no plainer path passes in fp32");
  gpu().architecture = 75;
  expect_only_small("needs sm_80");
  large.options.precision = Precision::kInt8;
  expect_only_small("int8 is for CPUs");
}

TEST_F(SeveralModels, AGpuThatOneCannotUseIsPassedOverForAll) {
  simulator.gpus = {{.architecture = 75}, {}};
  const auto backends = load_together({small, large});
  EXPECT_THAT(take_notices(), one_notice("passing over", "large: ", "cuda:0 is sm_75"));
  for (const auto& backend : backends) EXPECT_EQ(backend->info().device, "cuda:1");
}

TEST_F(SeveralModels, EitherMayBeDestroyedFirst) {
  const std::vector<Workload> models = {small, large};
  for (const size_t kept : {0, 1}) {
    auto backend = load_together(models).at(kept);
    expect_right(*backend, models[kept]);
    backend.reset();
    EXPECT_EQ(simulator.live_objects(), 0);
  }
}

TEST_F(SeveralModels, RearrangedTogetherTheyKeepEqualLanesWhenMemoryIsShort) {
  const auto first = load_together({small, large});
  const auto trivial = make_trivial_backend(4, false, options);
  int pinned = 0;
  simulator.intercept = [&](const std::string& function) {
    pinned -= function == "cuMemFreeHost";
    if (function != "cuMemHostAlloc") return 0;
    return pinned == 8 ? cuda::Driver::kErrorOutOfMemory : (++pinned, 0);  // Two to a lane.
  };
  options.lanes = 6;
  std::vector<RearrangeRequest> requests = {{*first[1], {}}, {*trivial, {}}, {*first[0], {}}};
  requests[0].options.batch_tokens = 48;
  requests[2].options.batch_tokens = 32;
  const auto second = rearrange_backends(requests, options);
  simulator.intercept = [](const std::string&) { return 0; };

  EXPECT_EQ(second[0]->info().lanes, 4);
  EXPECT_EQ(second[1]->info().lanes, 6);
  EXPECT_EQ(second[2]->info().lanes, 4);
  EXPECT_EQ(second[0]->info().batch_tokens, 48);
  EXPECT_EQ(second[0]->info().precision, Precision::kBf16);
  EXPECT_EQ(second[2]->info().batch_tokens, 32);
  expect_right(*second[0], large, 3);
  expect_right(*first[1], large);
  expect_right(*second[2], small, 3);

  const auto apart = load_together({small}).front();
  const std::vector<RearrangeRequest> mixed = {{*first[0], part_of<ComputeOptions>(options)},
                                               {*apart, part_of<ComputeOptions>(options)}};
  EXPECT_THROW(rearrange_backends(mixed, options), std::invalid_argument);
}

TEST_F(SeveralModels, EachHasAProfileOfItsOwnKernels) {
  const TemporaryFolder folder;
  profile_file = folder.path() / "profile.jsonl";
  {
    const auto backends = load_together({small, large});
    expect_right(*backends[0], small);
    expect_right(*backends[1], large);
  }
  std::vector<std::string> lines;
  std::ifstream file(profile_file);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  using testing::HasSubstr;
  EXPECT_THAT(lines,
              testing::UnorderedElementsAre(AllOf(HasSubstr("gemm_fp16"), Not(HasSubstr("bf16"))),
                                            AllOf(HasSubstr("gemm_bf16"), Not(HasSubstr("fp16")))));
}

TEST(MakeBackends, GivesEachRequestItsOwnAndNamesTheOneAtFault) {
  const TemporaryFolder folder;
  const auto model = load_model(TinyModel::embedder().write(folder), {});
  std::vector<BackendRequest> requests = {
      {*model, {}, "exact"}, {*model, {}, "none"}, {*model, {}, "fast"}};
  requests[0].options.precision = Precision::kFp32;
  requests[1].options.trivial = true;
  requests[2].options.precision = Precision::kInt16;
  RuntimeOptions runtime;
  runtime.device.kind = DeviceChoice::Kind::kCpu;
  const auto make = [&] { return make_backends(requests, runtime, [](std::string_view) {}); };
  const auto backends = make();
  EXPECT_EQ(backends[0]->info().precision, Precision::kFp32);
  EXPECT_EQ(backends[1]->info().device, "none");
  EXPECT_EQ(backends[2]->info().precision, Precision::kInt16);
  EXPECT_EQ(backends[0]->info().lanes, backends[2]->info().lanes);

  requests[2].options.precision = Precision::kFp16;
  EXPECT_THAT(make, throws<UsageError>("fast: --precision fp16 is for GPUs"));
}

}  // namespace
}  // namespace stoker::test
