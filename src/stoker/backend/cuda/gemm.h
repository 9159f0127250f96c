#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/kernels/arguments.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// The number of rows that a GEMM over `rows` rows computes, in a batch of at most `max_rows`.
/// There are four such numbers to each doubling, so cuBLASLt is asked about few shapes, and a
/// full batch computes next to nothing extra.
int gemm_rows(int rows, int max_rows);

/// What a GEMM does with p = x · weightᵀ before it stores y.
enum class Epilogue {
  kNone,      ///< y = p
  kBias,      ///< y = p + bias
  kBiasGelu,  ///< y = gelu(p + bias), in the tanh form
  kResidual,  ///< y += p
};

/// One GEMM, summed in fp32. It computes `gemm_rows(x.count, max_rows)` rows, so x and y must have
/// that room; a row of y depends on no other row of x. Every pointer must be a multiple of 256.
struct Gemm {
  /// What cuBLASLt chooses an algorithm by, but for the rows.
  struct Shape {
    int type, y_type, inputs, outputs;
    std::ptrdiff_t x_stride, weight_stride, y_stride;
    Epilogue epilogue;

    auto operator<=>(const Shape&) const = default;
  };

  template <class T>
  static constexpr int kType = std::is_same_v<T, Fp16>   ? Cublas::kTypeFp16
                               : std::is_same_v<T, Bf16> ? Cublas::kTypeBf16
                                                         : Cublas::kTypeFp32;

  /// Y is T or, without an epilogue, float.
  template <class T, class Y>
  static Gemm of(int max_rows, Rows<const T> x, Rows<const T> weight, Rows<Y> y,
                 Epilogue epilogue = Epilogue::kNone, const T* bias = nullptr) {
    return {{kType<T>, kType<Y>, weight.width, weight.count, x.stride, weight.stride, y.stride,
             epilogue},
            gemm_rows(x.count, max_rows),
            gemm_rows(max_rows, max_rows),
            x.data,
            weight.data,
            bias,
            y.data};
  }

  /// Such as "gemm_fp16_768x3072_bias_gelu".
  std::string name() const;

  Shape shape;
  int rows, max_rows;
  const void *x, *weight;
  const void* bias;  ///< Null unless the epilogue has one.
  void* y;
};

/// Plans GEMMs, and queues them through cuBLASLt on one stream. One thread at a time may use it.
class GemmRunner {
 public:
  /// `workspace` is `workspace_bytes` of device memory, which others on that stream may use too.
  GemmRunner(const Cublas& cublas, const Stream& stream, std::byte* workspace);

  static size_t workspace_bytes(const GpuInfo& gpu);

  /// The first GEMM of a shape plans it for every number of rows up to its `max_rows`.
  void run(const Gemm& gemm);

  /// Times cuBLASLt's first few algorithms for this shape and these rows, unless that has been
  /// done, and keeps the fastest. It waits for the stream, and leaves y with no meaning. It takes
  /// its time from `seconds_left`, loading kernels included, and does not start if none is left.
  void autotune(const Gemm& gemm, double& seconds_left);

  /// Goes back to cuBLASLt's first choices.
  void forget_plans() {
    plans_.clear();
    tuned_ranks_.clear();
  }

  /// For each GEMM that was timed, the place of the fastest algorithm in cuBLASLt's order, from 0.
  const std::vector<int>& tuned_ranks() const { return tuned_ranks_; }

 private:
  struct Plan {
    Owned<OperationHandle> operation;
    Owned<LayoutHandle> x, weight, y;
    Algorithm algorithm{};
    bool is_tuned = false;
  };

  Plan& plan_for(const Gemm& gemm);
  Plan make_plan(const Gemm& gemm, int rows) const;

  /// At most `wanted`, the most promising first.
  std::vector<Algorithm> algorithms_for(const Plan& plan, int wanted) const;

  /// Returns cuBLASLt's status.
  int launch(const Gemm& gemm, const Plan& plan, const Algorithm& algorithm) const;

  template <class T>
  void set(const Plan& plan, int attribute, const T& value) const {
    cublas_.operation_set(plan.operation.get(), attribute, static_cast<const void*>(&value),
                          sizeof value);
  }

  const Cublas& cublas_;
  const Stream& stream_;
  uint64_t workspace_bytes_;
  std::byte* workspace_;
  Owned<CublasHandle> handle_;
  Owned<PreferenceHandle> preference_;
  std::map<Gemm::Shape, std::map<int, Plan>> plans_;  ///< By shape, and then by rows.
  std::vector<int> tuned_ranks_;
};

/// The multiply-adds a second of a large square GEMM, by the GPU's own clock; nothing if there
/// is no memory for one. `gemms` must be those of `stream`.
std::optional<double> measure_peak(const Stream& stream, GemmRunner& gemms, Precision precision);

}  // namespace stoker::cuda
