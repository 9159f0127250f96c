// cuBLASLt, by its manual: d = epilogue(alpha · op(a) · b + beta · c + bias), of column-major
// matrices, where the bias has a value for each row of d and GELU has its tanh form.

#include "stoker/backend/cuda/cublas.h"

#include <cmath>
#include <cstring>

#include "cuda/emulator/formats.h"
#include "cuda/simulator/simulator.h"

namespace stoker::test {
namespace {

using cuda::Cublas;
using cuda::CublasHandle;
using cuda::LayoutHandle;
using cuda::OperationHandle;
using cuda::PreferenceHandle;
using Call = Simulator::Call;

constexpr int kInvalidValue = 7;
constexpr int kNotSupported = 15;
constexpr double kMultiplicationSeconds = 1e-10;

struct CublasState {};

struct Operation {
  int32_t transpose_a = 0;
  uint32_t epilogue = 1;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = 7;
};

struct Layout {
  int type = 0;
  uint64_t rows = 0;
  uint64_t columns = 0;
  uint64_t stride = 0;

  size_t bytes() const {
    return ((columns - 1) * stride + rows) * (type == Cublas::kTypeFp32 ? 4 : 2);
  }

  float read(const void* data, size_t row, size_t column) const {
    const size_t at = column * stride + row;
    if (type == Cublas::kTypeFp16) return to_float(static_cast<const cuda::Fp16*>(data)[at]);
    if (type == Cublas::kTypeBf16) return to_float(static_cast<const cuda::Bf16*>(data)[at]);
    return static_cast<const float*>(data)[at];
  }

  void write(void* data, size_t row, size_t column, float value) const {
    const size_t at = column * stride + row;
    if (type == Cublas::kTypeFp16) return round_into(static_cast<cuda::Fp16*>(data)[at], value);
    if (type == Cublas::kTypeBf16) return round_into(static_cast<cuda::Bf16*>(data)[at], value);
    static_cast<float*>(data)[at] = value;
  }
};

struct Problem {
  Operation operation;
  Layout a, b, d;

  /// Returns a status.
  int find(const Call& call, CublasHandle library, OperationHandle operation_handle,
           const std::array<LayoutHandle, 4>& layouts) {
    if (call.error != 0) return call.error;
    bool found = call.find<CublasState>(library) && call.find<Operation>(operation_handle);
    for (LayoutHandle layout : layouts) found = found && call.find<Layout>(layout);
    if (!found) return call.refuse(kInvalidValue, "a bad handle");
    *this = {*call.find<Operation>(operation_handle), *call.find<Layout>(layouts[0]),
             *call.find<Layout>(layouts[1]), *call.find<Layout>(layouts[3])};
    const bool transposed = operation.transpose_a == Cublas::kTransposed;
    if ((transposed ? a.columns : a.rows) != d.rows ||
        (transposed ? a.rows : a.columns) != b.rows || b.columns != d.columns ||
        (has_bias() && operation.bias == nullptr)) {
      return call.refuse(kInvalidValue, "the operands do not agree");
    }
    const bool widens = d.type == Cublas::kTypeFp32 && !has_bias();
    if (a.type != b.type || (a.type != d.type && !widens) ||
        (a.type == Cublas::kTypeBf16 && call.gpu().architecture < 80)) {
      return call.refuse(kNotSupported, "types");
    }
    return 0;
  }

  bool has_bias() const { return has_gelu() || operation.epilogue == Cublas::kEpilogueBias; }
  bool has_gelu() const { return operation.epilogue == Cublas::kEpilogueGeluBias; }
  Layout bias() const { return {d.type, d.rows, 1, d.rows}; }

  /// An algorithm is good only for the problem that it was chosen for.
  cuda::Algorithm algorithm(uint64_t workspace_bytes, size_t index) const {
    return {{index, workspace_bytes + d.rows, d.columns, b.rows, a.stride, b.stride, d.stride,
             uint64_t{operation.epilogue} * 10'000 + uint64_t{100} * a.type + d.type}};
  }

  void solve(float alpha, float beta, const void* a_data, const void* b_data, void* d_data) const {
    const size_t depth = b.rows;
    std::vector<float> left(d.rows * depth);
    for (size_t i = 0; i < left.size(); ++i) {
      left[i] = operation.transpose_a == Cublas::kTransposed ? a.read(a_data, i % depth, i / depth)
                                                             : a.read(a_data, i / depth, i % depth);
    }
    std::vector<float> right(depth);
    for (size_t column = 0; column < d.columns; ++column) {
      for (size_t k = 0; k < depth; ++k) right[k] = b.read(b_data, k, column);
      for (size_t row = 0; row < d.rows; ++row) {
        float sum = 0;
        for (size_t k = 0; k < depth; ++k) sum += left[row * depth + k] * right[k];
        float x = alpha * sum;
        if (beta != 0) x += beta * d.read(d_data, row, column);
        if (has_bias()) x += bias().read(operation.bias, row, 0);
        if (has_gelu()) x *= (1 + std::tanh(0.7978846F * (x + 0.044715F * x * x * x))) / 2;
        d.write(d_data, row, column, x);
      }
    }
  }
};

template <class T>
int set_attribute(const Call& call, T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return call.refuse(kInvalidValue, "an attribute of the wrong size");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return 0;
}

}  // namespace

STOKER_DOUBLE(const char*, cublasLtGetStatusName, int status) {
  return status == Cublas::kAllocationFailed ? "CUBLAS_STATUS_ALLOC_FAILED"
                                             : "CUBLAS_STATUS_EXECUTION_FAILED";
}

STOKER_DOUBLE(int, cublasLtCreate, CublasHandle* handle) {
  const Call call(__func__);
  if (call.error != 0) return call.error;
  ++call.gpu().cublas_handles_made;
  return call.create(handle, CublasState{});
}

STOKER_DOUBLE(int, cublasLtDestroy, CublasHandle handle) {
  return Call(__func__).destroy<CublasState>(handle);
}

STOKER_DOUBLE(int, cublasLtMatmulDescCreate, OperationHandle* handle, int compute, int scale) {
  const Call call(__func__);
  if (compute != Cublas::kComputeFp32 || scale != Cublas::kTypeFp32)
    call.refuse(0, "not fp32 sums");
  return call.create(handle, Operation{});
}

STOKER_DOUBLE(int, cublasLtMatmulDescDestroy, OperationHandle handle) {
  return Call(__func__).destroy<Operation>(handle);
}

STOKER_DOUBLE(int, cublasLtMatmulDescSetAttribute, OperationHandle handle, int attribute,
              const void* value, size_t bytes) {
  const Call call(__func__);
  Operation& set = *call.find<Operation>(handle);
  if (attribute == Cublas::kTransposeA) return set_attribute(call, set.transpose_a, value, bytes);
  if (attribute == Cublas::kEpilogue) return set_attribute(call, set.epilogue, value, bytes);
  if (attribute == Cublas::kBiasPointer) return set_attribute(call, set.bias, value, bytes);
  return call.refuse(kNotSupported, "an attribute that is not simulated");
}

STOKER_DOUBLE(int, cublasLtMatrixLayoutCreate, LayoutHandle* handle, int type, uint64_t rows,
              uint64_t columns, int64_t stride) {
  const Call call(__func__);
  const Layout layout{type, rows, columns, static_cast<uint64_t>(stride)};
  if (rows == 0 || columns == 0 || layout.stride < rows) return call.refuse(kInvalidValue, "sizes");
  return call.create(handle, layout);
}

STOKER_DOUBLE(int, cublasLtMatrixLayoutDestroy, LayoutHandle handle) {
  return Call(__func__).destroy<Layout>(handle);
}

STOKER_DOUBLE(int, cublasLtMatmulPreferenceCreate, PreferenceHandle* handle) {
  return Call(__func__).create(handle, Preference{});
}

STOKER_DOUBLE(int, cublasLtMatmulPreferenceDestroy, PreferenceHandle handle) {
  return Call(__func__).destroy<Preference>(handle);
}

STOKER_DOUBLE(int, cublasLtMatmulPreferenceSetAttribute, PreferenceHandle handle, int attribute,
              const void* value, size_t bytes) {
  const Call call(__func__);
  Preference& set = *call.find<Preference>(handle);
  if (attribute == Cublas::kMaxWorkspaceBytes) {
    return set_attribute(call, set.workspace_bytes, value, bytes);
  }
  if (attribute == Cublas::kReductionSchemes) {
    return set_attribute(call, set.reduction_schemes, value, bytes);
  }
  return call.refuse(kNotSupported, "an attribute that is not simulated");
}

STOKER_DOUBLE(int, cublasLtMatmulAlgoGetHeuristic, CublasHandle library, OperationHandle operation,
              LayoutHandle a, LayoutHandle b, LayoutHandle c, LayoutHandle d,
              PreferenceHandle preference_handle, int wanted, cuda::Heuristic* results,
              int* found) {
  const Call call(__func__);
  Problem problem;
  if (const int status = problem.find(call, library, operation, {a, b, c, d})) return status;
  const Preference& preference = *call.find<Preference>(preference_handle);
  if (preference.reduction_schemes != Cublas::kReduceInComputeType) call.refuse(0, "16-bit sums");
  if (!call.world.has_gemm({problem.a.type, problem.d.columns, problem.operation.epilogue}))
    return kNotSupported;
  *found = std::min<int>(wanted, call.world.algorithm_times.size());
  for (int i = 0; i < *found; ++i) {
    results[i] = {
        problem.algorithm(preference.workspace_bytes, i), preference.workspace_bytes, 0, 1, {}};
  }
  return 0;
}

STOKER_DOUBLE(int, cublasLtMatmul, CublasHandle library, OperationHandle operation,
              const void* alpha, const void* a, LayoutHandle a_layout, const void* b,
              LayoutHandle b_layout, const void* beta, const void* c, LayoutHandle c_layout,
              void* d, LayoutHandle d_layout, const cuda::Algorithm* algorithm, void* workspace,
              size_t workspace_bytes, cuda::StreamHandle stream_handle) {
  const Call call(__func__);
  Problem problem;
  const int status =
      problem.find(call, library, operation, {a_layout, b_layout, c_layout, d_layout});
  if (status != 0) return status;
  const auto* stream = call.find<std::shared_ptr<SimulatedStream>>(stream_handle);
  const SimulatedGemm gemm{problem.a.type, problem.d.columns, problem.operation.epilogue,
                           *static_cast<const float*>(beta), algorithm->opaque[0]};
  if (stream == nullptr ||
      algorithm->opaque != problem.algorithm(workspace_bytes, gemm.algorithm).opaque) {
    return call.refuse(kInvalidValue, "a bad stream or algorithm");
  }
  if (c != d || c_layout != d_layout) return call.refuse(kNotSupported, "only c = d is simulated");
  const double relative_time = call.world.algorithm_times.at(gemm.algorithm);
  if (relative_time == 0) return kNotSupported;
  // The heuristic assumes this alignment unless it is told otherwise.
  const auto usable = [&](const void* data, size_t bytes) {
    return reinterpret_cast<uintptr_t>(data) % 256 == 0 &&
           call.holds(data, bytes, call.gpu_index());
  };
  if (!usable(a, problem.a.bytes()) || !usable(b, problem.b.bytes()) ||
      !usable(d, problem.d.bytes()) || !usable(workspace, workspace_bytes) || d == a || d == b ||
      (problem.has_bias() && !usable(problem.operation.bias, problem.bias().bytes()))) {
    return call.refuse(kInvalidValue, "an operand is misaligned, aliased or out of bounds");
  }
  const auto size = static_cast<double>(problem.d.rows * problem.d.columns * problem.b.rows);
  (*stream)->compute(
      call.gpu().history, call.world.now, relative_time * size * kMultiplicationSeconds,
      [=, factor = *static_cast<const float*>(alpha) * call.world.gemm_factor(gemm)] {
        problem.solve(factor, gemm.beta, a, b, d);
      });
  return 0;
}

}  // namespace stoker::test
