#include "cuda/gpu_test.h"
#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/transfer.h"
#include "stoker/base/sizes.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

class GpuMemory : public GpuTest {
 protected:
  GpuMemory() { simulator.gpus = {{.architecture = 80}}; }

  void leave_free(int64_t bytes) { gpu().taken_bytes += gpu().free_bytes() - bytes; }
  SimulatedGpu& gpu() { return simulator.gpus[0]; }

  /// The nth call of the function from now, or with `onwards` every later one too, gives the
  /// status.
  void fail(const std::string& failing, int nth, int status, bool onwards = false) {
    simulator.intercept = [=, seen = 0](const std::string& function) mutable {
      if (function != failing) return 0;
      const int call = seen++;
      return call == nth || (onwards && call > nth) ? status : 0;
    };
  }

  Transformer transformer =
      random.transformer({.hidden = 8, .heads = 1, .layers = 1, .positions = 8});
  TokenBatch batch = random.batch(transformer, std::vector(8, 8));
};

TEST_F(GpuMemory, TheBudgetGivesUpLargeBatchesThenLanesThenSmallBatches) {
  cuda::GpuInfo h100;
  h100.multiprocessors = 132;
  cuda::Budget budget({{transformer, 512, {}}}, std::nullopt, h100);
  std::string steps;
  do {
    steps += fmt::format("{}x{} ", budget.lanes(), budget.batch_tokens(0));
  } while (budget.shrink());
  EXPECT_EQ(steps, "3x33792 3x16896 3x8448 3x4224 3x2112 3x1056 2x1056 1x1056 1x528 1x512 ");
}

TEST_F(GpuMemory, KeepsWithinTheFractionOrWhatIsFreeAndSaysSo) {
  options.batch_tokens = 1 << 20;
  options.batch_size = 4;
  options.gpu_memory_fraction = 1.0 / 64;
  for (const bool by_fraction : {true, false}) {
    if (!by_fraction) {
      options.gpu_memory_fraction.reset();
      leave_free(16 * kMiB);
    }
    const auto backend = load(transformer);
    EXPECT_LE(gpu().allocated_bytes, 16 * kMiB);
    EXPECT_EQ(backend->info().batch_tokens, 1 << 15);
    EXPECT_THAT(take_notices(), one_notice("cuda:0 is short of memory", "--batch-tokens 32768"));
    expect_reference(*backend, transformer, batch);
  }
}

TEST_F(GpuMemory, OtherLanesAndBatchesShareTheWeightsAndLeaveTheFirstWorking) {
  const auto first = load(transformer);
  const int handles = gpu().cublas_handles_made;
  const int64_t bytes = gpu().allocated_bytes;
  options.lanes = 5;
  options.batch_tokens = 256;
  {
    const auto other = first->rearranged(options);
    EXPECT_EQ(other->info().lanes, 5);
    EXPECT_EQ(other->info().batch_tokens, 256);
    expect_reference(*other, transformer, batch, 4);
    expect_reference(*first, transformer, batch);
    expect_reference(*other, transformer, batch);
  }
  leave_free(8 * kMiB);
  options.batch_tokens = 1 << 22;
  options.batch_size = 4;
  EXPECT_LT(first->rearranged(options)->info().batch_tokens, 1 << 22);

  expect_reference(*first, transformer, batch);
  EXPECT_EQ(gpu().cublas_handles_made, handles);
  EXPECT_EQ(gpu().allocated_bytes, bytes);
}

TEST_F(GpuMemory, ThePeakIsTheRateOfItsGemmsOrNothingWithoutMemory) {
  const auto backend = load(transformer);
  EXPECT_NEAR(backend->measure_peak().value(), 1e10, 1e7);  // The simulator's.
  fail("cuMemHostAlloc", 0, cuda::Driver::kErrorOutOfMemory);
  EXPECT_EQ(backend->measure_peak(), std::nullopt);
  expect_reference(*backend, transformer, batch);
}

TEST_F(GpuMemory, WhatIsNeededIsKnownWithoutAGpu) {
  options.batch_tokens = 1 << 16;
  options.batch_size = 4;
  cuda::GpuInfo info;
  info.architecture = gpu().architecture;
  for (const Precision precision : {Precision::kFp16, Precision::kFp32}) {
    options.precision = precision;
    const cuda::Budget budget(
        {{transformer, transformer.max_tokens(), part_of<ComputeOptions>(options)}}, options.lanes,
        info);
    const int64_t needed = budget.memory_needed();
    const auto backend = load(transformer);
    // The staging buffer is gone once the weights are in place.
    EXPECT_NEAR(needed - cuda::Transfer::kStagingBytes, gpu().allocated_bytes, 4 * kKiB);
  }
}

TEST_F(GpuMemory, HasFewerLanesIfTheirBuffersCannotBeHad) {
  int pinned = 0;
  simulator.intercept = [&](const std::string& function) {
    pinned -= function == "cuMemFreeHost";
    if (function != "cuMemHostAlloc") return 0;
    return pinned == 4 ? cuda::Driver::kErrorOutOfMemory : (++pinned, 0);
  };
  const auto backend = load(transformer);
  EXPECT_EQ(backend->info().lanes, 2);
  EXPECT_THAT(take_notices(), one_notice("--lanes 2", "instead of 3"));
  expect_reference(*backend, transformer, batch, 1);
}

TEST_F(GpuMemory, WeightsThatDoNotFitFailWithBytesNeededAndFree) {
  leave_free(5 * kMiB);
  const auto too_large =
      throws<DeviceError>("cuda:0 is out of memory", "needs 12", "5242880 bytes");
  EXPECT_THAT([&] { load(transformer); }, too_large);
  options.device.kind = DeviceChoice::Kind::kAuto;
  EXPECT_THAT([&] { load(transformer); }, AllOf(too_large, throws<DeviceError>("--device cpu")));

  leave_free(500 * kMiB);
  options.gpu_memory_fraction = 0.001;
  EXPECT_THAT([&] { load(transformer); },
              throws<DeviceError>("may use 1", "--gpu-memory-fraction"));
}

TEST_F(GpuMemory, AnyAllocationMayFailAtLoad) {
  simulator.calls.clear();
  load(transformer);
  const int allocations = simulator.calls["cuMemAlloc_v2"];
  int survived = 0;
  for (int nth = 0; nth < allocations; ++nth) {
    fail("cuMemAlloc_v2", nth, cuda::Driver::kErrorOutOfMemory);
    try {
      expect_reference(*load(transformer), transformer, random.batch(transformer, {2}));
      EXPECT_THAT(take_notices(), one_notice("short of memory"));
      ++survived;
    } catch (const DeviceError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("out of memory"));
    }
    ASSERT_EQ(simulator.live_objects(), 0) << nth;
  }
  EXPECT_GT(survived, allocations / 2);
}

TEST_F(GpuMemory, RunningOutInTheMiddleOfABatchGoesOnWithSmallerOnes) {
  const auto backend = load(transformer);
  const int64_t before = gpu().allocated_bytes;
  fail("cublasLtMatmul", 2, cuda::Cublas::kAllocationFailed);
  expect_reference(*backend, transformer, batch);
  EXPECT_THAT(take_notices(), one_notice("ran out of memory", "32 tokens"));
  EXPECT_LT(gpu().allocated_bytes, before);
  expect_reference(*backend, transformer, batch, 1);

  fail("cublasLtMatmul", 0, cuda::Cublas::kAllocationFailed, true);
  EXPECT_THAT([&] { run(*backend, batch); }, throws<DeviceError>("cuda:0", "smallest batch"));
  take_notices();
  fail("", 0, 0);
  expect_reference(*backend, transformer, batch);
}

TEST_F(GpuMemory, NoRoomToRedoAnOverflowNamesTheRemedy) {
  *reinterpret_cast<float*>(const_cast<std::byte*>(transformer.embeddings.words.data)) = 1e6;
  batch.ids[0] = 0;
  const auto backend = load(transformer);
  leave_free(0);
  EXPECT_THAT([&] { run(*backend, batch); }, throws<DeviceError>("overflow fp16", "--precision"));
  take_notices();
}

TEST_F(GpuMemory, AnyOtherErrorEndsTheBatchWithItsName) {
  const auto backend = load(transformer);
  fail("cuLaunchKernelEx", 2, 719);
  EXPECT_THAT([&] { run(*backend, batch); },
              throws<DeviceError>("cuda:0: cuLaunchKernelEx", "CUDA_ERROR_LAUNCH_FAILED"));
  fail("cublasLtMatmul", 1, 13);
  EXPECT_THAT([&] { run(*backend, batch); }, throws<DeviceError>("CUBLAS_STATUS_EXECUTION_FAILED"));
  expect_reference(*backend, transformer, random.batch(transformer, {3}));

  gpu().fault = 719;
  EXPECT_THAT([&] { run(*backend, batch); }, throws<DeviceError>("CUDA_ERROR_LAUNCH_FAILED"));
}

TEST_F(GpuMemory, StopsWhenCancelled) {
  std::vector<float> results(static_cast<size_t>(batch.sequences()) * transformer.output_width());
  Cancellation cancellation;
  cancellation.request();
  EXPECT_THROW(load(transformer)->open_lane(0)->run(batch, results, cancellation), Cancelled);
}

}  // namespace
}  // namespace stoker::test
