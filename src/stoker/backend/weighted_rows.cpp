// Highway includes this file once for each instruction set that base/x86.h names.

#include "stoker/backend/weighted_rows.h"

#include <algorithm>
#include <array>

#include "stoker/base/x86.h"

// clang-format off
#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/backend/weighted_rows.cpp"
#endif
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <size_t kRows>
static void add_rows(const WeightedRow* first, std::span<float> sum) {
  std::array<WeightedRow, kRows> rows;  // A copy, which the stores cannot alias.
  std::copy_n(first, kRows, rows.begin());
  const hn::ScalableTag<float> d;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= sum.size(); at += hn::Lanes(d)) {
    auto total = hn::LoadU(d, &sum[at]);
#pragma GCC unroll 8
    for (size_t row = 0; row < kRows; ++row) {
      total = hn::MulAdd(hn::Set(d, rows[row].weight), hn::LoadU(d, rows[row].values + at), total);
    }
    hn::StoreU(total, d, &sum[at]);
  }
  for (; at < sum.size(); ++at) {
    for (const auto& [values, weight] : rows) sum[at] += weight * values[at];
  }
}

static void sum_rows(std::span<const WeightedRow> rows, std::span<float> sum) {
  constexpr size_t kRowsAtOnce = 4;  // Their cache misses overlap.
  std::ranges::fill(sum, 0.0F);
  size_t at = 0;
  for (; at + kRowsAtOnce <= rows.size(); at += kRowsAtOnce) add_rows<kRowsAtOnce>(&rows[at], sum);
  for (; at < rows.size(); ++at) add_rows<1>(&rows[at], sum);
}

}  // namespace stoker::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker {

SumRows sum_rows_for([[maybe_unused]] InstructionSet instruction_set) {
#if STOKER_X86
  if (instruction_set >= InstructionSet::kAvx512) return N_AVX3::sum_rows;
  if (instruction_set == InstructionSet::kAvx2) return N_AVX2::sum_rows;
#endif
  return HWY_STATIC_DISPATCH(sum_rows);
}

}  // namespace stoker
#endif
