#include "stoker/backend/cuda/fused_gemm.h"

#include <array>
#include <cstring>

#include "cuda/gpu_test.h"
#include "cuda/kernel_bench.h"

namespace stoker::test {
namespace {

using cuda::GemmKind;
using cuda::kGemmColumns;
using cuda::kGemmDepth;
using cuda::kGemmRows;
using cuda::kGemmStages;

struct GemmForm {
  GemmKind kind;
  Activation activation = Activation::kIdentity;
};

void PrintTo(const GemmForm& form, std::ostream* out) {
  *out << "kind " << static_cast<int>(form.kind) << ", activation "
       << static_cast<int>(form.activation);
}

constexpr std::array kGemmForms = {GemmForm{GemmKind::kPlain},
                                   GemmForm{GemmKind::kPlain, Activation::kGelu},
                                   GemmForm{GemmKind::kPlain, Activation::kGeluTanh},
                                   GemmForm{GemmKind::kGated, Activation::kGelu},
                                   GemmForm{GemmKind::kGated, Activation::kGeluTanh},
                                   GemmForm{GemmKind::kGated, Activation::kSilu}};

/// One of each kind.
constexpr std::array kGemmKinds = {kGemmForms[1], kGemmForms[5]};

template <class T>
class FusedGemmOnGpu : public GpuTest {
 protected:
  /// The columns on each side of y, which must stay as they are.
  static constexpr int kMargin = cuda::kPackValues;

  struct Problem {
    GemmForm form;
    Tensor x;
    Linear linear;
    Tensor y;  ///< Before the GEMM, with its margins.
    std::vector<float>* x_values;

    int outputs() const { return y.columns - 2 * kMargin; }
  };

  void SetUp() override {
    simulator.gpus = {{.multiprocessors = 2}};
    bench = std::make_unique<KernelBench>(platform());
    if (!bench->context.gpu().is_hopper()) GTEST_SKIP();
  }

  Problem draw(GemmForm form, int rows, int inputs, int outputs, bool has_bias = true) {
    const int products = form.kind == GemmKind::kGated ? 2 * outputs : outputs;
    Problem problem{form, bench->random(rows, inputs), {}, {}, &bench->last_values()};
    problem.linear.weight = bench->random(products, inputs);
    for (float& value : bench->last_values()) value /= 8;  // To where the activations bend.
    if (has_bias) problem.linear.bias = bench->random(1, products);
    problem.y = bench->random(rows, outputs + 2 * kMargin);
    return problem;
  }

  /// Whether the rows from `first` on agree with the reference.
  testing::AssertionResult is_right(const Problem& problem, const std::vector<float>& y,
                                    int first = 0) {
    const GemmForm& form = problem.form;
    const double tolerance = KernelBench::kTolerance<T>;
    const reference::Matrix products = reference::linear(problem.linear, matrix_of(problem.x));
    for (int row = first; row < problem.y.rows; ++row) {
      reference::Vector expected = reference::row_of(problem.y, row);
      for (int i = 0; i < problem.outputs(); ++i) {
        double value = reference::activate(form.activation, products[row][i]);
        if (form.kind == GemmKind::kGated) value *= products[row][problem.outputs() + i];
        expected[kMargin + i] = value;
      }
      for (size_t i = 0; i < expected.size(); ++i) {
        const float actual = y[row * expected.size() + i];
        if (std::abs(actual - expected[i]) < tolerance * std::max(1.0, std::abs(expected[i]))) {
          continue;
        }
        return testing::AssertionFailure() << testing::PrintToString(form) << ": [" << row << ", "
                                           << i << "] is " << actual << ", not " << expected[i];
      }
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult is_right(const Problem& problem) {
    return is_right(problem, multiply(problem).front());
  }

  /// Runs one GEMM on several copies of the rows. Gives each copy's y, with its margins.
  std::vector<std::vector<float>> multiply(const Problem& problem, int copies = 1) {
    cuda::Transfer& transfer = bench->transfer;
    const Rows<T> x = transfer.upload<T>(std::vector(copies, problem.x));
    const Rows<T> weight = transfer.upload<T>(problem.linear.weight);
    const float* bias =
        problem.linear.bias ? transfer.upload<float>(problem.linear.bias).data : nullptr;
    std::vector parts(copies + 2, problem.y);
    parts.front() = parts.back() = bench->random(1, problem.y.columns);
    const Rows<T> all = transfer.upload<T>(parts);
    const Rows<T> y = all.slice(1, x.count).columns(kMargin, problem.outputs());

    const cuda::FusedGemm<T> gemm(bench->stream);
    EXPECT_TRUE(gemm.project(x, weight, bias, problem.form.activation, y));
    for (const int row : {0, all.count - 1}) {
      EXPECT_EQ(bench->error(all, matrix_of(parts.front()), row), 0) << "a row outside y";
    }
    std::vector<std::vector<float>> results(copies);
    for (int copy = 0; copy < copies; ++copy) {
      results[copy] = transfer.download(all.slice(1 + copy * problem.x.rows, problem.x.rows));
    }
    return results;
  }

  std::unique_ptr<KernelBench> bench;
};

using SixteenBitTypes = testing::Types<cuda::Fp16, cuda::Bf16>;
TYPED_TEST_SUITE(FusedGemmOnGpu, SixteenBitTypes);

TYPED_TEST(FusedGemmOnGpu, EveryVariantIsRightAtRaggedEdgesWithAndWithoutABias) {
  for (const GemmForm& form : kGemmForms) {
    EXPECT_TRUE(this->is_right(this->draw(form, 11, kGemmDepth + 3, kGemmColumns + 40)));
    EXPECT_TRUE(this->is_right(this->draw(form, 1, 5, 8, false)));
    if (this->is_real) {
      EXPECT_TRUE(this->is_right(this->draw(form, kGemmRows + 9, 384, 384, false)));
    }
  }
}

TYPED_TEST(FusedGemmOnGpu, FillsWholeTiles) {
  for (const GemmForm& form : kGemmKinds) {
    EXPECT_TRUE(this->is_right(this->draw(form, kGemmRows, 8, cuda::gemm_outputs(form.kind))));
  }
}

// A block has at least three tiles, so a warpgroup comes back for another, and each goes round the
// ring of stages.
TYPED_TEST(FusedGemmOnGpu, ARowIsTheSameToTheBitWhereverItIs) {
  const int blocks = this->bench->context.gpu().multiprocessors;
  for (const GemmForm& form : kGemmKinds) {
    const int inputs = (kGemmStages + 1) * kGemmDepth + 8;
    const int outputs = (this->is_real ? 2 * kGemmColumns : 0) + 8;
    const auto problem = this->draw(form, 67, inputs, outputs);
    const std::vector<float> alone = this->multiply(problem).front();
    EXPECT_TRUE(this->is_right(problem, alone));
    for (const auto& copy : this->multiply(problem, 2 * blocks * kGemmRows / 67 + 1)) {
      ASSERT_EQ(std::memcmp(copy.data(), alone.data(), alone.size() * sizeof(float)), 0);
    }
  }
}

// With heads of 64, one tile has a query and a key, and the last is half empty.
TYPED_TEST(FusedGemmOnGpu, NormsAndTurnsQueriesAndKeysButNotValues) {
  KernelBench& bench = *this->bench;
  cuda::Transfer& transfer = bench.transfer;
  const int rows = this->is_real ? kGemmRows + 70 : 11;
  const TokenBatch batch{std::vector<int32_t>(rows), {}, {0, rows}};
  for (const int head_dim : {64, 128}) {
    for (const bool has_norms : {false, true}) {
      const auto problem = this->draw({GemmKind::kPlain}, rows, 24, 5 * head_dim, !has_norms);
      const Rope rope{bench.random(rows, head_dim)};
      const Norm query_norm{bench.random(1, head_dim), {}, 0.5F, NormKind::kRms};
      const Norm key_norm{bench.random(1, head_dim), {}, 1e-5F, NormKind::kRms};
      const cuda::RopeParams params{3 * head_dim,
                                    head_dim,
                                    transfer.upload<float>(rope.table),
                                    transfer.upload(batch).positions,
                                    nullptr,
                                    has_norms ? bench.upload(query_norm) : cuda::NormWeights{},
                                    has_norms ? bench.upload(key_norm) : cuda::NormWeights{}};
      const Rows<TypeParam> y = bench.unwritten<TypeParam>(rows, 5 * head_dim);
      ASSERT_TRUE(
          cuda::FusedGemm<TypeParam>(bench.stream)
              .project_heads(transfer.upload<TypeParam>(problem.x),
                             transfer.upload<TypeParam>(problem.linear.weight),
                             has_norms ? nullptr : transfer.upload<float>(problem.linear.bias).data,
                             params, y));
      const auto error = [&](int first, int heads, const Norm* norm) {
        const Linear part = problem.linear.slice(first * head_dim, heads * head_dim);
        reference::Matrix expected = reference::linear(part, matrix_of(problem.x));
        if (norm != nullptr && has_norms) expected = reference::norm_heads(*norm, expected);
        if (norm != nullptr) expected = reference::apply_rope(rope, expected);
        return bench.error(y.columns(first * head_dim, heads * head_dim), expected);
      };
      EXPECT_THAT(
          (std::array{error(0, 3, &query_norm), error(3, 1, &key_norm), error(4, 1, nullptr)}),
          testing::Each(testing::Lt(KernelBench::kTolerance<TypeParam>)))
          << head_dim << " " << has_norms;
    }
  }
}

TYPED_TEST(FusedGemmOnGpu, NanStaysInItsRow) {
  for (const GemmForm& form : kGemmForms) {
    const auto problem = this->draw(form, 10, 21, 16);
    (*problem.x_values)[20] = NAN;
    const std::vector<float> y = this->multiply(problem).front();
    EXPECT_THAT(std::span(y).subspan(this->kMargin, 16), testing::Each(testing::IsNan()));
    EXPECT_TRUE(this->is_right(problem, y, 1));
  }
}

class SeededGemmFault : public FusedGemmOnGpu<cuda::Fp16> {
 protected:
  /// One block has a tile for each warpgroup, and each has more steps than there are stages.
  bool is_noticed(const emulator::Sabotage& sabotage) {
    bench.reset();
    simulator.gpus = {{}};
    simulator.sabotage = sabotage;
    bench = std::make_unique<KernelBench>(platform());
    try {
      return !is_right(draw({GemmKind::kPlain}, 2, kSteps * kGemmDepth, kGemmColumns + 8));
    } catch (const DeviceError&) {
      EXPECT_THAT(std::exchange(simulator.misuse, {}), testing::SizeIs(1));
      return true;
    }
  }

  static constexpr int kSteps = kGemmStages + 1;
};

TEST_F(SeededGemmFault, EveryWaitIsMissed) {
  EXPECT_FALSE(is_noticed({}));
  // For its turn, then for each stage. Only the thread that copies has more.
  for (const int wait : {0, 1, kSteps, kSteps + 1}) {
    EXPECT_TRUE(is_noticed({.skipped_mbarrier_wait = wait})) << wait;
  }
  // Before a stage is given back, and before the tile is stored.
  for (const int wait : {1, kSteps}) EXPECT_TRUE(is_noticed({.skipped_wgmma_wait = wait})) << wait;
}

TEST_F(GpuTest, TheFusedGemmLeavesToCublasWhatDoesNotSuitIt) {
  const auto takes = [&](const SimulatedGpu& gpu, int outputs, Activation activation) {
    simulator.gpus = {gpu};
    KernelBench bench(platform());
    const auto matrix = [&](int rows, int width) {
      return bench.unwritten<cuda::Fp16>(rows, width);
    };
    return cuda::FusedGemm<cuda::Fp16>(bench.stream)
        .project(matrix(1, 8), matrix(outputs, 8), nullptr, activation, matrix(1, outputs));
  };
  EXPECT_TRUE(takes({}, 8, Activation::kGelu));
  EXPECT_FALSE(takes({}, 9, Activation::kGelu));
  EXPECT_FALSE(takes({}, 8, Activation::kRelu));
  EXPECT_FALSE(takes({.l2_cache_bytes = 128}, 8, Activation::kGelu));
  EXPECT_FALSE(takes({.architecture = 89}, 8, Activation::kGelu));
  EXPECT_FALSE(takes({.architecture = 120}, 8, Activation::kGelu));
}

}  // namespace
}  // namespace stoker::test
