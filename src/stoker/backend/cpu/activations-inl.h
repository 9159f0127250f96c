// The exponential and the activation functions, on vectors.

#if defined(STOKER_CPU_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_ACTIVATIONS_INL_H
#undef STOKER_CPU_ACTIVATIONS_INL_H
#else
#define STOKER_CPU_ACTIVATIONS_INL_H
#endif

#include <numbers>

#include "stoker/backend/cpu/instructions-inl.h"
#include "stoker/backend/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

/// Coefficients from the constant term up.
template <class... Higher>
HWY_INLINE Floats polynomial([[maybe_unused]] Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// 2^x for |x| up to 125, with a relative error near 1e-7.
HWY_INLINE Floats exp2(Floats x) {
  const auto of_fraction = [](Floats fraction) HWY_ATTR {
    return polynomial(fraction, 1.0F, 0.693146978F, 0.24022242F, 0.0555073376F, 0.00967151798F,
                      0.00132647423F);
  };
  return exp2_from(of_fraction, x);
}

/// 2^x for x up to 0. It is exactly 0 below -64, so that a masked score adds nothing.
HWY_INLINE Floats softmax_weight(Floats x) {
  return hn::IfThenZeroElse(hn::Lt(x, splat(-64)), exp2(x));
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats bounded = at_least(-64, hn::Neg(at_least(-64, x)));
  const Floats power = exp2(hn::Mul(bounded, splat(std::numbers::log2e_v<float>)));
  return hn::Div(splat(1), hn::Add(splat(1), power));
}

/// x · Φ(x) = max(x, 0) - |x| · Φ(-|x|). The polynomial is a minimax fit of log2 Φ(-a) on [0, 6],
/// weighted for an absolute error in the result of 1e-7; beyond 6 the second term is under 1e-8.
HWY_INLINE Floats gelu(Floats x) {
  const Floats a = hn::Min(splat(6), hn::Abs(x));
  const Floats log2_tail = polynomial(a, -0.999999098F, -1.15114493F, -0.458934867F, -0.053205051F,
                                      0.00795374815F, -0.00073231201F, 2.90412387e-05F);
  return hn::NegMulAdd(a, exp2(log2_tail), at_least(0, x));
}

template <Activation kActivation>
HWY_INLINE Floats activate(Floats x) {
  if constexpr (kActivation == Activation::kGelu) {
    return gelu(x);
  } else if constexpr (kActivation == Activation::kGeluTanh) {
    // (1 + tanh u) / 2 = sigmoid 2u, with u = √(2/π) · (x + 0.044715 x³).
    constexpr float kSlope = 1.5957691216F;
    const Floats twice_u = hn::Mul(x, polynomial(hn::Mul(x, x), kSlope, kSlope * 0.044715F));
    return hn::Mul(at_least(-64, x), sigmoid(twice_u));
  } else if constexpr (kActivation == Activation::kRelu) {
    return at_least(0, x);
  } else if constexpr (kActivation == Activation::kSilu) {
    return hn::Mul(at_least(-64, x), sigmoid(x));
  } else if constexpr (kActivation == Activation::kTanh) {
    return hn::MulAdd(sigmoid(hn::Add(x, x)), splat(2), splat(-1));
  } else if constexpr (kActivation == Activation::kSigmoid) {
    return sigmoid(x);
  } else {
    return x;
  }
}

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
