#pragma once

// The names of kernels/hopper_instructions.cuh, for the CPU.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "cuda/emulator/copy_engine.h"
#include "cuda/emulator/instructions.h"
#include "cuda/emulator/wgmma.h"

namespace stoker::cuda {

inline void require_hopper() {
  if (emulator::current_launch().architecture != 90) {
    emulator::fault("an instruction that only sm_90 has");
  }
}

inline int uniform(int x) { return x; }

inline void init_barrier(uint64_t& barrier, int arrivals) {
  require_hopper();
  emulator::init_mbarrier(&barrier, arrivals);
}

inline void arrive(uint64_t& barrier) { emulator::arrive_at_mbarrier(&barrier, 0); }

inline void arrive_and_expect(uint64_t& barrier, int bytes) {
  emulator::arrive_at_mbarrier(&barrier, bytes);
}

inline void wait_for_phase(uint64_t& barrier, int parity) {
  emulator::wait_at_mbarrier(&barrier, parity);
}

inline void fence_async_proxy() { require_hopper(); }

inline emulator::TiledTensor tensor_of(const TensorMap& map) {
  emulator::TiledTensor tensor;
  std::memcpy(static_cast<void*>(&tensor), &map, sizeof tensor);
  return tensor;
}

inline void load_box(void* to, const TensorMap& map, uint64_t& barrier, int first, int second) {
  emulator::start_box(to, tensor_of(map), &barrier, std::array{first, second});
}

inline void load_box(void* to, const TensorMap& map, uint64_t& barrier, int first, int second,
                     int third) {
  emulator::start_box(to, tensor_of(map), &barrier, std::array{first, second, third, 0});
}

template <int kRegisters>
void lower_registers() {
  require_hopper();
}

template <int kRegisters>
void raise_registers() {
  require_hopper();
}

inline void wgmma_fence() { require_hopper(); }

inline void wgmma_commit() { emulator::commit_wgmmas(); }

template <int kPending>
void wgmma_wait() {
  require_hopper();
  emulator::wait_for_wgmmas(kPending);
}

template <int kBlocks>
void pin(float (& /*c*/)[kBlocks][4]) {}

template <class T>
float decode_bits(uint16_t bits) {
  return to_float(T{bits});
}

template <class T, int kN, bool kAdds = true>
void wgmma(float (*c)[4], uint64_t a, uint64_t b) {
  emulator::start_wgmma({decode_bits<T>, kN, kAdds, c, a, b});
}

template <class T, int kN>
void wgmma(float (*c)[4], const uint32_t (&a)[4], uint64_t b) {
  emulator::start_wgmma(
      {decode_bits<T>, kN, true, c, 0, b, std::bit_cast<std::array<uint16_t, 8>>(a)});
}

}  // namespace stoker::cuda
