// Kernels that pass over rows once or twice: epilogues, norms, RoPE and conversions.

#if defined(STOKER_CPU_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_ROWS_INL_H
#undef STOKER_CPU_ROWS_INL_H
#else
#define STOKER_CPU_ROWS_INL_H
#endif

#include <algorithm>
#include <cmath>

#include "stoker/backend/cpu/activations-inl.h"
#include "stoker/backend/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

template <Activation kActivation>
HWY_NOINLINE void apply_epilogue_with(const Rows<const float>& acc, const Epilogue& epilogue,
                                      const Rows<float>& out) {
  const int count = out.count;
  const int width = out.width;
  const float* bias = epilogue.bias;
  const Merge merge = epilogue.merge;
  for (int row = 0; row < count; ++row) {
    const float* from = acc[row];
    float* to = out[row];
    for (int column = 0; column < width; column += kLanes) {
      Floats y = load(from + column);
      if (bias != nullptr) y = hn::Add(y, load(bias + column));
      y = activate<kActivation>(y);
      if (merge == Merge::kAdd) y = hn::Add(y, load(to + column));
      if (merge == Merge::kMultiply) y = hn::Mul(y, load(to + column));
      store(y, to + column);
    }
  }
}

inline void apply_epilogue(const Rows<const float>& acc, const Epilogue& epilogue,
                           const Rows<float>& out) {
  using enum Activation;
  switch (epilogue.activation) {
    case kIdentity:
      return apply_epilogue_with<kIdentity>(acc, epilogue, out);
    case kGelu:
      return apply_epilogue_with<kGelu>(acc, epilogue, out);
    case kGeluTanh:
      return apply_epilogue_with<kGeluTanh>(acc, epilogue, out);
    case kRelu:
      return apply_epilogue_with<kRelu>(acc, epilogue, out);
    case kSilu:
      return apply_epilogue_with<kSilu>(acc, epilogue, out);
    case kTanh:
      return apply_epilogue_with<kTanh>(acc, epilogue, out);
    case kSigmoid:
      return apply_epilogue_with<kSigmoid>(acc, epilogue, out);
  }
}

/// Each pass takes several rows, so that one's reduction and division overlap the next one's sums.
inline void norm(const NormWeights& weights, Rows<const float> x, Rows<float> out) {
  constexpr int kRowsAtOnce = 4;
  const int width = x.width;
  for (int first = 0; first < x.count; first += kRowsAtOnce) {
    const Rows<const float> rows = x.slice(first, std::min(kRowsAtOnce, x.count - first));
    float means[kRowsAtOnce] = {};
    for (int r = 0; weights.kind == NormKind::kLayer && r < rows.count; ++r) {
      Floats sum = splat(0);
      for (int c = 0; c < width; c += kQuadLanes) {
        sum = hn::Add(sum, quad_of(StoredRow{rows[r]}, c, width).sum());
      }
      means[r] = sum_of(sum) / width;
    }

    // A second pass, since E[x²] - mean² cancels badly in a row with a large offset.
    float factors[kRowsAtOnce];
    for (int r = 0; r < rows.count; ++r) {
      const auto centred = [row = rows[r], mean = splat(means[r])](int c)
                               HWY_ATTR { return hn::Sub(load(row + c), mean); };
      Floats squares = splat(0);
      for (int c = 0; c < width; c += kQuadLanes) {
        squares = hn::Add(squares, quad_of(centred, c, width).squares());
      }
      factors[r] = 1 / std::sqrt(sum_of(squares) / width + weights.epsilon);
    }

    const float* scale = weights.scale;
    const float* shift = weights.shift;
    for (int r = 0; r < rows.count; ++r) {
      const float* row = rows[r];
      float* to = out[first + r];
      const Floats mean = splat(means[r]);
      const Floats factor = splat(factors[r]);
      for (int c = 0; c < width; c += kLanes) {
        const Floats unit = hn::Mul(hn::Sub(load(row + c), mean), factor);
        store(hn::MulAdd(unit, load(scale + c), load(shift + c)), to + c);
      }
    }
  }
}

inline void rope(const NormWeights& norm, const float* turn, Rows<float> heads) {
  // A projection has left the cache, and a head's steps are too dependent to hide that.
  constexpr int kAhead = 1024;
  const int half = heads.width / 2;
  const float* scale = norm.scale;
  for (int h = 0; h < heads.count; ++h) {
    float* head = heads[h];
    for (int c = 0; c < heads.width; c += kLineWords) __builtin_prefetch(head + kAhead + c);
    Floats factor = splat(1);
    if (scale != nullptr) {
      Floats squares = splat(0);
      for (int c = 0; c < heads.width; c += kQuadLanes) {
        squares = hn::Add(squares, quad_of(StoredRow{head}, c, heads.width).squares());
      }
      factor = splat(1 / std::sqrt(sum_of(squares) / heads.width + norm.epsilon));
    }
    const auto normed = [=](int c) HWY_ATTR {
      const Floats x = load(head + c);
      return scale != nullptr ? hn::Mul(hn::Mul(x, factor), load(scale + c)) : x;
    };
    for (int c = 0; c < half; c += kLanes) {
      const Floats first = normed(c);
      const Floats second = normed(half + c);
      const Floats cosines = load(turn + c);
      const Floats sines = load(turn + half + c);
      // A half's last vector may reach into the next half, which must keep its values.
      store_first(half - c, hn::NegMulAdd(second, sines, hn::Mul(first, cosines)), head + c);
      store_first(half - c, hn::MulAdd(first, sines, hn::Mul(second, cosines)), head + half + c);
    }
  }
}

inline void add_exponentials(Rows<const float> x, LogSumExp* totals) {
  const Floats log2e = splat(std::numbers::log2e_v<float>);
  for (int r = 0; r < x.count; ++r) {
    const float* row = x[r];
    LogSumExp& total = totals[r];
    Floats highest = splat(total.largest);
    for (int c = 0; c < x.width; c += kLanes) {
      highest = hn::IfThenElse(hn::FirstN(kFloats, std::min(kLanes, x.width - c)),
                               hn::Max(highest, load(row + c)), highest);
    }
    const float largest = largest_of(highest);
    Floats sum = splat(0);
    for (int c = 0; c < x.width; c += kLanes) {
      const Floats power = hn::Mul(hn::Sub(load(row + c), splat(largest)), log2e);
      sum = hn::Add(sum, keep_first(x.width - c, softmax_weight(power)));
    }
    total = {largest, total.sum * std::exp(total.largest - largest) + sum_of(sum)};
  }
}

/// To nearest, ties away from zero.
inline void round_to_bf16(Rows<const float> x, Rows<uint16_t> out) {
  const hn::Rebind<int16_t, FloatTag> shorts;
  for (int row = 0; row < x.count; ++row) {
    const float* from = x[row];
    auto* to = reinterpret_cast<int16_t*>(out[row]);
    for (int c = 0; c < x.width; c += kLanes) {
      const Ints bits = hn::Add(hn::BitCast(kInts, load(from + c)), hn::Set(kInts, 0x8000));
      hn::StoreU(hn::DemoteTo(shorts, hn::ShiftRight<16>(bits)), shorts, to + c);
    }
  }
}

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
