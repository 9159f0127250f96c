#pragma once

#include <vector>

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/kernels/arguments.h"

namespace stoker::cuda {

/// Queues the GEMMs of kernels/gemm.cuh for values of type T. Each writes as many rows as x has,
/// and a row is the same to the bit whatever the others are. A bias may be null.
///
/// A function returns false, and queues nothing, where the GEMM is left to cuBLASLt: on GPUs other
/// than sm_90, in fp32, and for shapes and activations that do not suit.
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
    return launch({kind, activation, sizeof(T)}, x, weight, bias, y.data, y.stride);
  }

  /// y = rope(x · weightᵀ + bias).
  bool project_heads(Rows<const T> x, Rows<const T> weight, const float* bias,
                     const RopeParams& rope, Rows<T> y) const {
    if (rope.table.width != 64 && rope.table.width != 128) return false;
    const GemmKind kind = rope.table.width == 64 ? GemmKind::kRope64 : GemmKind::kRope128;
    return launch({kind, Activation::kIdentity, sizeof(T)}, x, weight, bias, y.data, y.stride,
                  rope);
  }

  /// y += x · weightᵀ + bias, where Y is T or float.
  template <class Y>
  bool add(Rows<const T> x, Rows<const T> weight, const float* bias, Rows<Y> y) const {
    const Epilogue epilogue{GemmKind::kResidual, Activation::kIdentity, sizeof(Y)};
    return launch(epilogue, x, weight, bias, y.data, y.stride);
  }

 private:
  struct Epilogue {
    GemmKind kind;
    Activation activation;
    size_t value_bytes;  ///< Of y.

    bool operator==(const Epilogue&) const = default;
  };

  struct Variant {
    Epilogue epilogue;
    Kernel kernel;
    const char* profile_suffix;
  };

  bool launch(Epilogue epilogue, Rows<const T> x, Rows<const T> weight, const float* bias, void* y,
              std::ptrdiff_t y_stride, const RopeParams& rope = {}) const;

  const Stream& stream_;
  std::vector<Variant> variants_;
};

}  // namespace stoker::cuda
