#pragma once

// sm_90's wgmma, as the PTX manual defines it. It reads shared memory and changes its accumulators
// only when a wait needs it to. Each warp computes its own 16 rows.

#include <array>
#include <cstdint>
#include <optional>

namespace stoker::test::emulator {

/// One thread's part of a wgmma of 64 rows and 16 terms.
struct Wgmma {
  float (*decode)(uint16_t bits);
  int columns;
  bool adds;
  float (*c)[4];
  uint64_t a_descriptor, b_descriptor;
  /// In place of its descriptor. Then b is read transposed.
  std::optional<std::array<uint16_t, 8>> a_registers = {};
};

void start_wgmma(const Wgmma& wgmma);
void commit_wgmmas();
void wait_for_wgmmas(int pending_groups);

/// At the end of a block. Faults unless all threads of a warpgroup started equally many.
void forget_wgmmas();

}  // namespace stoker::test::emulator
