#pragma once

#include <vector>

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/kernels/arguments.h"

namespace stoker::cuda {

/// Queues the GEMMs of kernels/gemm.cuh for values of type T. Each writes as many rows as x has,
/// and a row is the same to the bit whatever the others are. A bias may be null.
///
/// A function returns false, and queues nothing, where the GEMM is left to cuBLASLt: on GPUs other
/// than sm_90, in fp32, and for shapes and activations that do not suit. A GEMM that adds to the
/// residual is cuBLASLt's too, which was faster at it on an H100.
template <class T>
class FusedGemm {
 public:
  explicit FusedGemm(const Stream& stream);

  bool exists() const { return !variants_.empty(); }

  /// Whether it takes weights of this shape. Those with a gate have two halves.
  bool suits(int inputs, int outputs, int halves = 1) const;

  /// y = activation(x · weightᵀ + bias). If `weight` has twice as many rows as y has columns, the
  /// first half is a gate: only it is activated, and the second multiplies it.
  bool project(Rows<const T> x, Rows<const T> weight, const float* bias, Activation activation,
               Rows<T> y) const {
    const GemmKind kind = weight.count == y.width ? GemmKind::kPlain : GemmKind::kGated;
    return launch({kind, activation}, x, weight, bias, y);
  }

  /// y = rope(x · weightᵀ + bias).
  bool project_heads(Rows<const T> x, Rows<const T> weight, const float* bias,
                     const RopeParams& rope, Rows<T> y) const {
    if (rope.table.width != 64 && rope.table.width != 128) return false;
    const GemmKind kind = rope.table.width == 64 ? GemmKind::kRope64 : GemmKind::kRope128;
    return launch({kind, Activation::kIdentity}, x, weight, bias, y, rope);
  }

 private:
  struct Epilogue {
    GemmKind kind;
    Activation activation;

    bool operator==(const Epilogue&) const = default;
  };

  struct Variant {
    Epilogue epilogue;
    Kernel kernel;
    const char* profile_suffix;
  };

  bool launch(Epilogue epilogue, Rows<const T> x, Rows<const T> weight, const float* bias,
              Rows<T> y, const RopeParams& rope = {}) const;

  const Stream& stream_;
  std::vector<Variant> variants_;
};

}  // namespace stoker::cuda
