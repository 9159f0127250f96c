#pragma once

// With STOKER_TEST_GPU=1, the suites whose names hold "OnGpu" use the machine's first real GPU.
// Otherwise, and in all other suites, GPUs are simulated.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "cuda/simulator/simulator.h"
#include "stoker/backend/cuda/load.h"
#include "support/random_transformer.h"
#include "support/reference_transformer.h"

namespace stoker::test {

/// Fails if the product misuses or leaks anything, or tells the user something that the test did
/// not take with `take_notices`: a failed self-check, for one.
class GpuTest : public testing::Test {
 public:
  GpuTest() {
    options.device.kind = DeviceChoice::Kind::kCuda;
    options.batch_tokens = 64;
    options.batch_size = 16;
    if (!is_real) unsetenv("CUDA_VISIBLE_DEVICES");
  }

  ~GpuTest() override {
    EXPECT_THAT(notices_, testing::IsEmpty());
    EXPECT_THAT(simulator.misuse, testing::IsEmpty());
    EXPECT_EQ(simulator.live_objects(), 0);
    EXPECT_EQ(simulator.nvml_users, 0);
    EXPECT_THAT(Simulator::contexts, testing::IsEmpty());
    // A context stays if, and only if, cuBLASLt has seen it.
    for (const SimulatedGpu& gpu : simulator.gpus) {
      EXPECT_EQ(gpu.context_users, gpu.cublas_handles_made);
    }
  }

  cuda::Platform platform() {
    if (is_real) return {.optimizations = optimizations};
    static constexpr uint32_t kFatbin = 0xBA55ED50;
    const auto open = [this](const std::string& file) {
      opened_files.push_back(file);
      if (broken_libraries.contains(file)) throw DeviceError("{} does not load", file);
      return libraries.contains(file) ? Simulator::find_function : cuda::Symbols();
    };
    const cuda::KernelImage image{
        {&kFatbin, ".target sm_75"}, {&kFatbin, ".target sm_80"}, {&kFatbin, ".target sm_90a"}, 13};
    return {open, has_kernels ? image : cuda::KernelImage(), package_folders, optimizations,
            profile_file};
  }

  std::vector<std::shared_ptr<const Backend>> load_together(
      const std::vector<cuda::Workload>& models) {
    const Notify notify = [this](std::string_view notice) {
      const std::lock_guard lock(mutex_);
      notices_.emplace_back(notice);
    };
    const auto sample = [&](size_t model) {
      const Transformer& transformer = models[model].transformer;
      RandomWeights own;
      if (transformer.image) return own.images(transformer, 1);
      TokenBatch batch = own.batch(transformer, {std::min(5, transformer.max_tokens()), 3});
      std::ranges::replace(batch.ids, 0, 1);  // Tests make that token overflow.
      if (transformer.scores_tokens()) batch.scored = {2, 1};
      return batch;
    };
    return cuda::make_backends(models, options, notify, sample, platform());
  }

  std::shared_ptr<const Backend> load(const Transformer& transformer) {
    return load_together(
               {{transformer, transformer.max_tokens(), part_of<ComputeOptions>(options)}})
        .front();
  }

  static std::vector<float> run(const Backend& backend, const TokenBatch& batch, int lane = 0) {
    std::vector<float> results(
        static_cast<size_t>(batch.result_rows(backend.info().floats->per_token)) *
        backend.info().floats->width);
    backend.open_lane(lane)->run(batch, results, Cancellation());
    return results;
  }

  /// The largest error in any row.
  static double error_of(const std::vector<float>& results, const Transformer& transformer,
                         const TokenBatch& batch) {
    double largest = 0;
    for (int s = 0; s < batch.sequences(); ++s) {
      const size_t first = batch.first_result_row(s, transformer.per_token());
      const float* row = &results[first * transformer.output_width()];
      largest = std::max(largest,
                         reference::largest_error(row, reference::encode(transformer, batch, s)));
    }
    return largest;
  }

  /// For results that are about 1 in size, after a few layers.
  static double tolerance(Precision precision) {
    return precision == Precision::kFp32 ? 1e-4 : precision == Precision::kFp16 ? 1e-2 : 8e-2;
  }

  void expect_reference(const Backend& backend, const Transformer& transformer,
                        const TokenBatch& batch, int lane = 0) {
    EXPECT_LT(error_of(run(backend, batch, lane), transformer, batch),
              tolerance(backend.info().precision));
  }

  std::vector<std::string> take_notices() { return std::exchange(notices_, {}); }

  /// Small, and served by every fast kernel.
  static constexpr TransformerShape kFastShape{
      .hidden = 32, .heads = 1, .intermediate = 40, .layers = 1, .positions = 40};

  const bool is_real =
      std::getenv("STOKER_TEST_GPU") != nullptr &&
      std::string(testing::UnitTest::GetInstance()->current_test_suite()->name()).find("OnGpu") !=
          std::string::npos;

  Simulator simulator;
  std::set<std::string> libraries = {"libcuda.so.1", "libcublasLt.so.13", "libnvidia-ml.so.1"};
  std::set<std::string> broken_libraries;
  std::vector<std::string> opened_files;
  bool has_kernels = true;
  std::vector<std::string> package_folders;
  cuda::Optimizations optimizations;
  std::string profile_file;

  BackendOptions options;
  RandomWeights random;

 private:
  std::mutex mutex_;
  std::vector<std::string> notices_;
};

/// Matches a list of one notice that holds all these parts.
template <class... Parts>
auto one_notice(const Parts&... parts) {
  return testing::ElementsAre(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace stoker::test
