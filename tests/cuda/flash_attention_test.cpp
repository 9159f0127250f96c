// Each flash kernel of sm_90, at every head size. kernels_test.cpp has the other GPUs.

#include "cuda/gpu_test.h"
#include "cuda/kernel_bench.h"

namespace stoker::test {
namespace {

using cuda::kLongTile;
using cuda::kShortSequence;

template <class T>
class FlashAttentionOnGpu : public GpuTest {
 protected:
  void SetUp() override {
    if (!bench.context.gpu().has_bf16()) GTEST_SKIP();
  }

  KernelBench bench{platform()};
};

using FlashTypes = testing::Types<cuda::Fp16, cuda::Bf16>;
TYPED_TEST_SUITE(FlashAttentionOnGpu, FlashTypes);

TYPED_TEST(FlashAttentionOnGpu, IsRightWithAndWithoutWgmmaBesideASequenceOfNan) {
  for (const bool wgmma : {false, true}) {
    this->bench.wgmma = wgmma;
    for (const int width : {32, 64, 128, 256}) {
      std::vector lengths = {kShortSequence + 1, 3, wgmma ? 1 : cuda::kShortTile + 1};
      if (this->is_real || width == 32) lengths.push_back(kLongTile + 1);
      if (this->is_real) lengths.insert(lengths.end(), {kShortSequence, 4 * kLongTile - 1});
      EXPECT_LT(attention_error<TypeParam>(this->bench, true, width == 32 ? 2 : 1, width, lengths,
                                           width == 64, Queries::kEveryToken, 1),
                KernelBench::kTolerance<TypeParam>)
          << width << " " << wgmma;
      if (this->is_real) continue;
      const std::string kernel = fmt::format("attend_{}_{}_{}", wgmma ? "wgmma" : "long", width,
                                             cuda::kTypeName<TypeParam>);
      EXPECT_EQ(this->simulator.calls[kernel], 1) << kernel;
    }
  }
}

// Each window leaves some warp a step in which it sees no key.
TYPED_TEST(FlashAttentionOnGpu, KeepsToACausalMaskWithGroupedKeys) {
  for (const bool wgmma : {false, true}) {
    this->bench.wgmma = wgmma;
    for (const int width : this->is_real ? std::vector{32, 64, 128, 256} : std::vector{32}) {
      std::vector lengths = {1, cuda::kShortTile + 2, kLongTile + 5};
      if (this->is_real) lengths.push_back(5 * kLongTile - 3);
      for (const int window : {kNoWindow, 9}) {
        for (const Queries which : {Queries::kEveryToken, Queries::kPooledToken}) {
          EXPECT_LT(attention_error<TypeParam>(this->bench, true, 4, width, lengths, false, which,
                                               -1, {.window = window, .causal = true, .group = 2}),
                    KernelBench::kTolerance<TypeParam>)
              << width << " " << wgmma << " " << window;
        }
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
