#pragma once

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "stoker/backend/cpu/processor.h"

namespace stoker::test {

struct CpuVariant {
  InstructionSet instruction_set;
  Precision precision;

  /// The largest error allowed in a matmul whose results are of the order of 1: a few steps of
  /// the format's 24, 15, 8 or 7 bits.
  double tolerance() const {
    if (precision == Precision::kInt8) return 6e-2;
    if (precision == Precision::kFp32) return 1e-5;
    return precision == Precision::kInt16 ? 2e-3 : 3e-2;
  }

  friend std::ostream& operator<<(std::ostream& out, const CpuVariant& variant) {
    std::string name(name_of(variant.instruction_set));
    std::replace(name.begin(), name.end(), '-', '_');
    return out << name << '_' << name_of(variant.precision);
  }
};

/// Every instruction set that this processor has, with each of `precisions` that it can run.
inline std::vector<CpuVariant> cpu_variants(const std::vector<Precision>& precisions = {
                                                Precision::kFp32, Precision::kInt16,
                                                Precision::kBf16, Precision::kInt8}) {
  std::vector<CpuVariant> variants;
  for (const InstructionSet set : {InstructionSet::kPortable, InstructionSet::kAvx2,
                                   InstructionSet::kAvx512, InstructionSet::kAvx512Vnni}) {
    for (const Precision precision : precisions) {
      if (cpu::supports(set) && (precision != Precision::kBf16 || set >= InstructionSet::kAvx512)) {
        variants.push_back({set, precision});
      }
    }
  }
  return variants;
}

}  // namespace stoker::test
