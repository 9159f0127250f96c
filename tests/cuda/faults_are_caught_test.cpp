// The emulator and the doubles are worth something only if a bug makes them fail.

#include <array>

#include "cuda/emulator/block.h"
#include "cuda/emulator/copy_engine.h"
#include "cuda/emulator/fragments.h"
#include "cuda/emulator/wgmma.h"
#include "cuda/gpu_test.h"
#include "cuda/kernel_bench.h"

namespace stoker::test {
namespace {

class SeededFault : public GpuTest {
 protected:
  /// Of a sequence with three steps of keys.
  double flash_error(const emulator::Sabotage& sabotage) {
    simulator.sabotage = sabotage;
    KernelBench bench(platform());
    return attention_error<cuda::Fp16>(bench, true, 1, 32, {150});
  }
};

TEST_F(SeededFault, EveryBarrierOfFlashAttentionIsMissed) {
  for (const int architecture : {75, 80, 90}) {
    simulator.gpus = {{.architecture = architecture}};
    EXPECT_LT(flash_error({}), 0.002);
    // With two stages, a step has only one.
    for (int barrier = 0; barrier < (architecture == 90 ? 3 : 5); ++barrier) {
      EXPECT_GT(flash_error({.skipped_barrier = barrier}), 0.1) << architecture << " " << barrier;
    }
  }
  EXPECT_GT(flash_error({.skips_warp_barriers = true}), 0.1);
}

TEST_F(SeededFault, AWaitForAsynchronousCopiesIsMissed) {
  for (const int architecture : {80, 90}) {
    simulator.gpus = {{.architecture = architecture}};
    // With one stage, nothing is in flight at the second.
    for (const int wait : architecture == 90 ? std::vector{0, 1, 2} : std::vector{0, 2, 3, 4}) {
      EXPECT_GT(flash_error({.skipped_copy_wait = wait}), 0.1) << architecture << " " << wait;
    }
  }
}

TEST_F(SeededFault, AWaitForTheScoresOrTheWeightedValuesIsMissed) {
  for (const int wait : {0, 1}) EXPECT_GT(flash_error({.skipped_wgmma_wait = wait}), 0.1) << wait;
}

TEST_F(SeededFault, EveryWaitOfALaneIsMissed) {
  const Transformer transformer = random.transformer({.hidden = 8, .layers = 1, .positions = 8});
  for (int skipped = 0; skipped < 3; ++skipped) {
    const auto backend = load(transformer);
    expect_reference(*backend, transformer, random.batch(transformer, {5, 6}));
    int waits = 0;
    simulator.intercept = [&](const std::string& function) {
      const bool is_wait = function == "cuStreamWaitEvent" || function == "cuEventSynchronize";
      // Reading the clock too early would give the fault away before the results could.
      return (is_wait && waits++ == skipped) || function == "cuEventElapsedTime" ? -1 : 0;
    };
    const TokenBatch batch = random.batch(transformer, {5, 6});
    EXPECT_GT(error_of(run(*backend, batch), transformer, batch), 0.1) << skipped;
    EXPECT_EQ(waits, 3);
    simulator.intercept = [](const std::string&) { return 0; };
    run(*backend, batch);  // Finishes what was left queued.
  }
}

/// Of one block of two warps, with 8 bytes of shared memory.
std::string fault_of(void (*run_thread)(const void*)) {
  return emulator::run({{64, 0, run_thread}, nullptr, 1, 64, 90, {}, 8});
}

TEST(Emulator, FaultsOnABarrierOrAWarpInstructionThatSomeThreadsMiss) {
  EXPECT_EQ(fault_of([](const void*) { emulator::block_barrier(); }), "");
  EXPECT_THAT(fault_of([](const void*) {
                if (emulator::thread_index.x < 32) emulator::block_barrier();
              }),
              testing::HasSubstr("part of a block"));
  EXPECT_THAT(fault_of([](const void*) {
                if (emulator::thread_index.x != 5)
                  emulator::execute_in_warp([](const auto&) {}, nullptr);
              }),
              testing::HasSubstr("part of a warp"));
}

template <int kArrivals, int kBytes>
void wait_for_the_second_warp(const void* /*arguments*/) {
  const auto* barrier = static_cast<uint64_t*>(emulator::shared_bytes(8));
  if (emulator::thread_index.x == 0) emulator::init_mbarrier(barrier, kArrivals);
  emulator::block_barrier();
  if (emulator::thread_index.x >= 32) emulator::arrive_at_mbarrier(barrier, kBytes);
  emulator::wait_at_mbarrier(barrier, 0);
}

TEST(Emulator, FaultsOnAPhaseThatLacksAnArrivalOrBytes) {
  EXPECT_THAT(fault_of(wait_for_the_second_warp<33, 0>), testing::HasSubstr("deadlock"));
  EXPECT_THAT(fault_of(wait_for_the_second_warp<32, 16>), testing::HasSubstr("deadlock"));
  EXPECT_EQ(fault_of(wait_for_the_second_warp<32, 0>), "");
}

TEST(Emulator, FaultsOnTooMuchSharedMemoryOrAWgmmaThatAWarpMisses) {
  EXPECT_THAT(fault_of([](const void*) { emulator::shared_bytes(9); }),
              testing::HasSubstr("than the launch asked for"));
  EXPECT_THAT(fault_of([](const void*) {
                if (emulator::thread_index.x < 32) emulator::start_wgmma({});
              }),
              testing::HasSubstr("part of a warpgroup"));
}

TEST_F(SeededFault, TheDriverRefusesWhatTheGpuLacks) {
  simulator.gpus = {{.architecture = 86}};
  KernelBench bench(platform());
  const auto expect_refused = [&](const auto& call, const char* reason) {
    EXPECT_THROW(call(), DeviceError);
    EXPECT_THAT(std::exchange(simulator.misuse, {}), one_notice(reason));
  };
  expect_refused([&] { bench.context.kernel("gemm_bias_fp16"); }, "gemm_bias_fp16");
  expect_refused([&] { bench.context.kernel("pool_fp16", 100 << 10); }, "shared memory");
  cuda::Kernel kernel = bench.context.kernel("pool_fp16");
  const auto launch = [&] { bench.stream.launch(kernel, 1, 32, nullptr); };
  bench.stream.dependent_launch = true;
  expect_refused(launch, "a dependent launch");
  kernel.shared_bytes = 49 << 10;
  expect_refused(launch, "a bad launch");
}

/// A layout in CuTe's notation: an index's digits, of these sizes and lowest first, times these
/// strides.
int cute_offset(int index, const std::vector<int>& sizes, const std::vector<int>& strides) {
  int offset = 0;
  for (size_t digit = 0; digit < sizes.size(); index /= sizes[digit++]) {
    offset += index % sizes[digit] * strides[digit];
  }
  return offset;
}

// The kernel and the emulator could share a wrong idea of a layout. These are the layouts that
// CUTLASS 4.2 gives in cute/atom/mma_traits_sm80.hpp and copy_traits_sm75.hpp; those of m16n8k8 and
// of the accumulator are the first halves of m16n8k16's.
TEST(Emulator, LaysFragmentsOutAsCutlassDoes) {
  for (int lane = 0; lane < 32; ++lane) {
    const int of_operand = cute_offset(lane, {4, 8}, {32, 1});
    for (int value = 0; value < 8; ++value) {
      const emulator::Element a = emulator::left_element(lane, value);
      EXPECT_EQ(a.row + 16 * a.column, of_operand + cute_offset(value, {2, 2, 2}, {16, 8, 128}));

      const emulator::Element b = emulator::right_element(lane, value % 4);
      EXPECT_EQ(b.column + 8 * b.row,
                cute_offset(lane, {4, 8}, {16, 1}) + cute_offset(value % 4, {2, 2}, {8, 64}));

      // These two count bits.
      const emulator::Element plain = emulator::loaded_element(lane, value, false);
      EXPECT_EQ(128 * plain.row + 16 * plain.column,
                32 * lane + cute_offset(16 * value, {32, 4}, {1, 1024}));
      const emulator::Element transposed = emulator::loaded_element(lane, value, true);
      EXPECT_EQ(128 * transposed.row + 16 * transposed.column,
                cute_offset(lane, {4, 8}, {256, 16}) +
                    cute_offset(16 * value, {16, 2, 4}, {1, 128, 1024}));
    }
  }
}

}  // namespace
}  // namespace stoker::test
