#include "stoker/backend/cuda/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "stoker/base/arithmetic.h"
#include "stoker/base/sizes.h"

namespace stoker::cuda {
namespace {

constexpr int kTimedAlgorithms = 8;

/// The first round also loads the kernels and raises the GPU's clock.
constexpr int kTimedRounds = 3;

/// cuBLASLt's first choice stays unless another beats it by more than noise.
constexpr double kLeastSpeedup = 1.02;

}  // namespace

int gemm_rows(int rows, int max_rows) {
  constexpr int kSmallestStep = 16;
  const int step = std::max<int>(kSmallestStep, std::bit_floor<unsigned>(rows) / 4);
  return std::min(round_up(rows, step), round_up(max_rows, kSmallestStep));
}

std::string Gemm::name() const {
  constexpr std::array kEpilogues = {"", "_bias", "_bias_gelu", "_residual"};
  const char* type = shape.type == Cublas::kTypeFp16   ? kTypeName<Fp16>
                     : shape.type == Cublas::kTypeBf16 ? kTypeName<Bf16>
                                                       : kTypeName<float>;
  return fmt::format("gemm_{}_{}x{}{}", type, shape.inputs, shape.outputs,
                     kEpilogues.at(static_cast<size_t>(shape.epilogue)));
}

// The sizes that cuBLAS's manual recommends.
size_t GemmRunner::workspace_bytes(const GpuInfo& gpu) {
  return (gpu.architecture >= 90 ? 32 : 4) * kMiB;
}

GemmRunner::GemmRunner(const Cublas& cublas, const Stream& stream, std::byte* workspace)
    : cublas_(cublas),
      stream_(stream),
      workspace_bytes_(workspace_bytes(stream.context().gpu())),
      workspace_(workspace),
      handle_(stream.context().own(cublas.create, cublas.destroy)),
      preference_(stream.context().own(cublas.preference_create, cublas.preference_destroy)) {
  // cuBLASLt stays loaded, and NVIDIA's libraries may keep state for a context beyond a handle's
  // life: the next model must not find that context destroyed.
  stream.context().keep_until_exit();
  cublas_.preference_set(preference_.get(), Cublas::kMaxWorkspaceBytes, &workspace_bytes_,
                         sizeof workspace_bytes_);
  // The other schemes add up the parts of a split sum in 16 bits.
  cublas_.preference_set(preference_.get(), Cublas::kReductionSchemes,
                         &Cublas::kReduceInComputeType, sizeof Cublas::kReduceInComputeType);
}

void GemmRunner::run(const Gemm& gemm) {
  const Plan& plan = plan_for(gemm);
  if (const int status = launch(gemm, plan, plan.algorithm); status != 0) {
    cublas_.fail(cublas_.multiply.name(), status);
  }
  if (stream_.on_launch) stream_.on_launch(gemm.name());
}

void GemmRunner::autotune(const Gemm& gemm, double& seconds_left) {
  Plan& plan = plan_for(gemm);
  if (plan.is_tuned || seconds_left <= 0) return;
  plan.is_tuned = true;
  const std::vector<Algorithm> candidates = algorithms_for(plan, kTimedAlgorithms);
  if (candidates.size() < 2) return;

  std::vector<Event> events;
  while (events.size() <= candidates.size()) {
    events.emplace_back(stream_.context(), Event::Use::kTiming);
  }
  std::vector<double> seconds(candidates.size(), INFINITY);
  for (int round = 0; round < kTimedRounds; ++round) {
    // The host gets ahead of the GPU during this one, so that no other's time includes its launch.
    run(gemm);
    stream_.record(events.front());
    std::vector<bool> ran;
    for (size_t i = 0; i < candidates.size(); ++i) {
      ran.push_back(launch(gemm, plan, candidates[i]) == 0);
      stream_.record(events[i + 1]);
    }
    stream_.finish();
    seconds_left -= events.back().seconds_since(events.front());
    if (round == 0) continue;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (ran[i]) seconds[i] = std::min(seconds[i], events[i + 1].seconds_since(events[i]));
    }
  }
  seconds.front() /= kLeastSpeedup;
  const auto fastest = std::ranges::min_element(seconds) - seconds.begin();
  plan.algorithm = candidates[fastest];
  tuned_ranks_.push_back(fastest);
}

GemmRunner::Plan& GemmRunner::plan_for(const Gemm& gemm) {
  std::map<int, Plan>& by_rows = plans_[gemm.shape];
  // The largest comes last, so where it is planned, all are.
  for (int rows = 0; !by_rows.contains(gemm.max_rows);) {
    rows = gemm_rows(rows + 1, gemm.max_rows);
    if (!by_rows.contains(rows)) by_rows.emplace(rows, make_plan(gemm, rows));
  }
  return by_rows.at(gemm.rows);
}

// cuBLASLt's matrices are column-major, so it sees ours transposed: yᵀ = (weightᵀ)ᵀ · xᵀ.
GemmRunner::Plan GemmRunner::make_plan(const Gemm& gemm, int rows) const {
  const Context& context = stream_.context();
  const Gemm::Shape& shape = gemm.shape;
  const auto layout = [&](int type, int count, int width, std::ptrdiff_t stride) {
    return context.own(cublas_.layout_create, cublas_.layout_destroy, type, width, count, stride);
  };
  Plan plan{context.own(cublas_.operation_create, cublas_.operation_destroy, Cublas::kComputeFp32,
                        Cublas::kTypeFp32),
            layout(shape.type, rows, shape.inputs, shape.x_stride),
            layout(shape.type, shape.outputs, shape.inputs, shape.weight_stride),
            layout(shape.y_type, rows, shape.outputs, shape.y_stride)};
  set(plan, Cublas::kTransposeA, Cublas::kTransposed);
  if (gemm.bias != nullptr) {
    set(plan, Cublas::kEpilogue,
        shape.epilogue == Epilogue::kBiasGelu ? Cublas::kEpilogueGeluBias : Cublas::kEpilogueBias);
    set(plan, Cublas::kBiasPointer, gemm.bias);  // The heuristic reads its alignment.
  }
  const std::vector<Algorithm> best = algorithms_for(plan, 1);
  if (best.empty()) {
    throw DeviceError("cuBLASLt has no kernel for {} rows of {} inputs and {} outputs", rows,
                      shape.inputs, shape.outputs);
  }
  plan.algorithm = best.front();
  return plan;
}

std::vector<Algorithm> GemmRunner::algorithms_for(const Plan& plan, int wanted) const {
  std::vector<Heuristic> results(wanted);
  int found = 0;
  const int status = cublas_.heuristic.attempt(
      handle_.get(), plan.operation.get(), plan.weight.get(), plan.x.get(), plan.y.get(),
      plan.y.get(), preference_.get(), wanted, results.data(), &found);
  if (status == Cublas::kNotSupported) return {};
  if (status != 0) cublas_.fail(cublas_.heuristic.name(), status);
  std::vector<Algorithm> algorithms;
  for (int i = 0; i < found; ++i) {
    if (results[i].status == 0) algorithms.push_back(results[i].algorithm);
  }
  return algorithms;
}

int GemmRunner::launch(const Gemm& gemm, const Plan& plan, const Algorithm& algorithm) const {
  if (gemm.bias != nullptr) set(plan, Cublas::kBiasPointer, gemm.bias);
  const float alpha = 1;
  const float beta = gemm.shape.epilogue == Epilogue::kResidual ? 1 : 0;
  return cublas_.multiply.attempt(handle_.get(), plan.operation.get(), &alpha, gemm.weight,
                                  plan.weight.get(), gemm.x, plan.x.get(), &beta, gemm.y,
                                  plan.y.get(), gemm.y, plan.y.get(), &algorithm, workspace_,
                                  workspace_bytes_, stream_.handle());
}

}  // namespace stoker::cuda
