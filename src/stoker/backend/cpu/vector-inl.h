// The vector type of the instruction set being compiled, and rows of such vectors.

#if defined(STOKER_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_CPU_VECTOR_INL_H
#undef STOKER_CPU_VECTOR_INL_H
#else
#define STOKER_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include "stoker/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
static_assert(kLineWords % kLanes == 0);

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, kFloats, to); }
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }
HWY_INLINE float largest_of(Floats values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

/// `values` with zeros from lane `count` on.
HWY_INLINE Floats keep_first(int count, Floats values) {
  return count >= kLanes ? values : hn::IfThenElseZero(hn::FirstN(kFloats, count), values);
}

/// Leaves what lies past the first `count` lanes as it is.
HWY_INLINE void store_first(int count, Floats values, float* to) {
  store(count >= kLanes ? values : hn::IfThenElse(hn::FirstN(kFloats, count), values, load(to)),
        to);
}

/// A row is given as a function from a column to the vector there. This is one that is stored.
struct StoredRow {
  const float* values;
  HWY_INLINE Floats operator()(int column) const { return load(values + column); }
};

/// The vector at `column`, as if zeros followed the row's `width` values.
template <class At>
HWY_INLINE Floats padded(const At& at, int column, int width) {
  return column < width ? keep_first(width - column, at(column)) : hn::Zero(kFloats);
}

/// Four vectors in a row. A reduction combines them first, so that its chain of dependent steps is
/// a quarter as long.
struct Quad {
  Floats a, b, c, d;

  HWY_INLINE Floats sum() const { return hn::Add(hn::Add(a, b), hn::Add(c, d)); }
  HWY_INLINE Floats highest() const { return hn::Max(hn::Max(a, b), hn::Max(c, d)); }
  HWY_INLINE Floats lowest() const { return hn::Min(hn::Min(a, b), hn::Min(c, d)); }
  HWY_INLINE Floats squares() const {
    return hn::MulAdd(a, a, hn::MulAdd(b, b, hn::MulAdd(c, c, hn::Mul(d, d))));
  }
};

inline constexpr int kQuadLanes = 4 * kLanes;

/// The quad at `column`, padded likewise.
template <class At>
HWY_INLINE Quad quad_of(const At& at, int column, int width) {
  if (HWY_LIKELY(column + kQuadLanes <= width)) {
    return {at(column), at(column + kLanes), at(column + 2 * kLanes), at(column + 3 * kLanes)};
  }
  return {padded(at, column, width), padded(at, column + kLanes, width),
          padded(at, column + 2 * kLanes, width), padded(at, column + 3 * kLanes, width)};
}

}  // namespace stoker::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
