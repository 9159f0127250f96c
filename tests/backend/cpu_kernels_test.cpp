#include <cmath>
#include <limits>
#include <tuple>

#include "backend/cpu_variants.h"
#include "stoker/backend/cpu/matmul.h"
#include "support/random_transformer.h"
#include "support/reference_transformer.h"

namespace stoker::test {
namespace {

using reference::matrix_of;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class CpuKernels : public testing::TestWithParam<CpuVariant> {
 protected:
  /// With NaN in the spare values after each row, which must not reach any result.
  Rows<float> rows_of(const Tensor& tensor) {
    const Rows<float> rows = arena.rows<float>(tensor.rows, tensor.columns);
    std::fill_n(rows.data, rows.count * rows.stride, kNan);
    for (int r = 0; r < rows.count; ++r) tensor.read_row(r, rows[r]);
    return rows;
  }

  static double largest_error(Rows<const float> actual, const reference::Matrix& expected) {
    double largest = 0;
    for (int r = 0; r < actual.count; ++r) {
      largest = std::max(largest, reference::largest_error(actual[r], expected[r]));
    }
    return largest;
  }

  Rows<float> multiply(const Linear& layer, Rows<const float> x, bool idle_adders = true) {
    const auto matmul = cpu::make_matmul(cpu::kernels_for(GetParam().instruction_set, idle_adders),
                                         GetParam().precision, rows_of(layer.weight),
                                         rows_of(layer.bias).data, arena);
    cpu::Operand operand(arena, x.width);
    const Rows<float> out = arena.rows<float>(x.count, layer.outputs());
    matmul->load(x, operand);
    matmul->multiply(operand, Activation::kIdentity, cpu::Merge::kReplace, out);
    return out;
  }

  const cpu::Kernels& kernels = cpu::kernels_for(GetParam().instruction_set);
  cpu::Arena arena;
  RandomWeights random;
};

class CpuMatmul : public CpuKernels {};

TEST_P(CpuMatmul, MatchesTheFormulaAtAwkwardSizes) {
  for (const auto& [rows, inputs, outputs] : {std::tuple{1, 1, 1},
                                              {7, 17, 3},
                                              {9, 33, 49},
                                              {25, 384, 50},
                                              {cpu::kMaxBlockRows, 16, 17}}) {
    const Linear layer = random.linear(outputs, inputs);
    const Tensor x = random.tensor(rows, inputs, 1);
    EXPECT_LT(largest_error(multiply(layer, rows_of(x)), reference::linear(layer, matrix_of(x))),
              GetParam().tolerance())
        << rows << " x " << inputs << " x " << outputs;
  }
}

TEST_P(CpuMatmul, DoesNotOverflowWhenInputAndWeightsAreParallel) {
  for (const int inputs : {2, 3, 1024, 4096}) {
    const Linear layer{random.tensor(1, inputs, 0, -0.5F), random.tensor(1, 1, 0)};
    const Rows<float> out = multiply(layer, rows_of(random.tensor(1, inputs, 0, -3)));
    EXPECT_NEAR(out[0][0] / inputs, 1.5, 1.5 * GetParam().tolerance()) << inputs;
  }
}

TEST_P(CpuMatmul, GivesTheSameBitsWithAndWithoutIdleAdders) {
  const Linear layer = random.linear(70, 200);
  const Rows<float> x = rows_of(random.tensor(13, 200, 1));
  // Values at the format's limit, in both words of a pair.
  x[0][0] = x[0][2] = x[1][0] = 1000;
  x[1][2] = -1000;
  const Rows<float> one = multiply(layer, x, true);
  const Rows<float> other = multiply(layer, x, false);
  for (int row = 0; row < x.count; ++row) {
    EXPECT_TRUE(std::equal(one[row], one[row] + one.width, other[row])) << row;
  }
}

TEST_P(CpuMatmul, KeepsZeroAndNonFiniteRowsToThemselves) {
  const Linear layer = random.linear(5, 40);
  const Tensor tensor = random.tensor(4, 40, 1);
  const Rows<float> x = rows_of(tensor);
  std::fill_n(x[0], x.width, 0.0F);
  x[1][7] = kNan;
  x[2][39] = std::numeric_limits<float>::infinity();

  const Rows<float> out = multiply(layer, x);
  EXPECT_EQ(reference::largest_error(out[0], reference::row_of(layer.bias, 0)), 0);
  EXPECT_FALSE(std::isfinite(out[1][0]));
  EXPECT_FALSE(std::isfinite(out[2][0]));
  EXPECT_LT(reference::largest_error(out[3], reference::linear(layer, matrix_of(tensor))[3]),
            GetParam().tolerance());
}

TEST_P(CpuKernels, ActivationsMatchTheirFormulas) {
  using enum Activation;
  std::vector<float> inputs = {-1e30F, -1e4F, -100, 100, 1e4F, 1e30F};
  for (int step = -1200; step <= 1200; ++step) inputs.push_back(static_cast<float>(step) / 100);
  inputs.push_back(kNan);
  const int count = static_cast<int>(inputs.size());
  const Rows<float> x = arena.rows<float>(1, count);
  const Rows<float> y = arena.rows<float>(1, count);
  const float* no_bias = arena.rows<float>(1, count).data;
  std::copy(inputs.begin(), inputs.end(), x.data);

  for (const Activation activation : {kIdentity, kGelu, kGeluTanh, kRelu, kSilu, kTanh, kSigmoid}) {
    SCOPED_TRACE(static_cast<int>(activation));
    kernels.apply_epilogue(x, {no_bias, activation}, y);
    for (int i = 0; i < count - 1; ++i) {
      const double expected = reference::activate(activation, inputs[i]);
      ASSERT_NEAR(y[0][i], expected, 4e-7 * std::max(1.0, std::abs(expected))) << inputs[i];
    }
    EXPECT_TRUE(std::isnan(y[0][count - 1]));
  }
}

TEST_P(CpuKernels, TheTwoGelusDiffer) {
  const Rows<float> x = rows_of(random.tensor(1, 1, 0, -2.7F));
  const Rows<float> y = arena.rows<float>(1, 1);
  const float* no_bias = arena.rows<float>(1, 1).data;
  kernels.apply_epilogue(x, {no_bias, Activation::kGelu}, y);
  EXPECT_NEAR(y[0][0], -0.00936, 5e-6);
  kernels.apply_epilogue(x, {no_bias, Activation::kGeluTanh}, y);
  EXPECT_NEAR(y[0][0], -0.00889, 5e-6);
}

TEST_P(CpuKernels, LayerNormHoldsUnderALargeOffset) {
  for (const int width : {2, 15, 16, 17, 384}) {
    const Norm norm = random.norm(width);
    const Tensor tensor = random.tensor(3, width, 1, 100);
    const Rows<float> x = rows_of(tensor);
    kernels.norm({rows_of(norm.weight).data, rows_of(norm.bias).data, norm.epsilon}, x, x);
    for (int r = 0; r < x.count; ++r) {
      const auto expected = reference::apply_norm(norm, reference::row_of(tensor, r));
      EXPECT_LT(reference::largest_error(x[r], expected), 2e-4) << width;
    }
  }
}

TEST_P(CpuKernels, AttentionMatchesTheFormulaAtAwkwardSizes) {
  constexpr int kHeads = 3;
  // A spread of 30 gives scores in the thousands, which overflow unless the largest is subtracted.
  for (const auto& [tokens, head_dim, spread] : {std::tuple{1, 1, 1.0F},
                                                 {7, 4, 1.0F},
                                                 {17, 26, 1.0F},
                                                 {33, 32, 1.0F},
                                                 {70, 64, 1.0F},
                                                 {cpu::kAttentionKeys + 5, 3, 2.0F},
                                                 {9, 8, 30.0F}}) {
    const int width = kHeads * head_dim;
    const Tensor q = random.tensor(tokens, width, spread);
    const Tensor k = random.tensor(tokens, width, spread);
    const Tensor v = random.tensor(tokens, width, 1);
    const Rows<float> context = arena.rows<float>(tokens, width);
    kernels.attend({rows_of(q),
                    rows_of(k),
                    rows_of(v),
                    context,
                    0,
                    {kHeads, 1 / std::sqrt(static_cast<float>(head_dim))},
                    arena.allocate<float>(cpu::attention_scratch_floats(tokens, head_dim))});
    EXPECT_LT(largest_error(context,
                            reference::attention(matrix_of(q), matrix_of(k), matrix_of(v), kHeads)),
              1e-5 * spread)
        << tokens << " tokens, head_dim " << head_dim;
  }
}

INSTANTIATE_TEST_SUITE_P(Host, CpuMatmul, testing::ValuesIn(cpu_variants()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Host, CpuKernels, testing::ValuesIn(cpu_variants({Precision::kFp32})),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace stoker::test
