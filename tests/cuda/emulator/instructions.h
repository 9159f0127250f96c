#pragma once

// CUDA C++'s built-in names, and those of kernels/instructions.cuh, for the CPU.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "cuda/emulator/block.h"
#include "cuda/emulator/formats.h"
#include "cuda/emulator/fragments.h"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define __device__
#define __forceinline__ inline

#define STOKER_KERNEL(name, threads, Arguments, ...)                                              \
  [[maybe_unused]] const bool has_##name =                                                        \
      emulator::kernels()                                                                         \
          .try_emplace(#name, emulator::Kernel{threads, sizeof(Arguments),                        \
                                               [](const void* at) {                               \
                                                 __VA_ARGS__(*static_cast<const Arguments*>(at)); \
                                               }})                                                \
          .second;

#define STOKER_RESIDENT_KERNEL(name, threads, blocks, ...) STOKER_KERNEL(name, threads, __VA_ARGS__)

namespace stoker::cuda {

namespace emulator = test::emulator;
using Lanes = std::array<void*, kWarpThreads>;

using std::isnan;
using std::max;
using std::min;
inline const emulator::Index& gridDim = emulator::grid_size;
inline const emulator::Index& threadIdx = emulator::thread_index;
inline const emulator::Index& blockIdx = emulator::block_index;

inline float rsqrtf(float x) { return 1 / std::sqrt(x); }

inline void __syncthreads() { emulator::block_barrier(); }

inline void __syncwarp() {
  if (emulator::current_launch().sabotage.skips_warp_barriers) return;
  emulator::execute_in_warp([](const Lanes&) {}, nullptr);
}

inline float __shfl_xor_sync(unsigned /*whole_warp*/, float x, int mask) {
  struct Operands {
    float given;
    int mask;
    float taken;
  } own{x, mask, NAN};
  emulator::execute_in_warp(
      [](const Lanes& lanes) {
        for (int lane = 0; lane < kWarpThreads; ++lane) {
          Operands& operands = *static_cast<Operands*>(lanes[lane]);
          operands.taken = static_cast<Operands*>(lanes[lane ^ operands.mask])->given;
        }
      },
      &own);
  return own.taken;
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

inline bool is_ampere_or_later() { return emulator::current_launch().architecture >= 80; }

inline void require_ampere() {
  if (!is_ampere_or_later()) emulator::fault("an instruction that sm_75 lacks");
}

template <class Layout>
Layout& shared_memory() {
  return *static_cast<Layout*>(emulator::shared_bytes(sizeof(Layout)));
}

template <class T>
uint32_t pack_pair(float low, float high) {
  std::array<T, 2> pair{};
  round_into(pair[0], low);
  round_into(pair[1], high);
  return std::bit_cast<uint32_t>(pair);
}

inline float fast_exp2(float x) { return std::exp2(x); }

inline float fast_reciprocal(float x) { return 1 / x; }

inline uint32_t shared_address(const void* pointer) { return emulator::shared_offset(pointer); }

inline void copy_async(void* to, const void* from, int bytes) {
  require_ampere();
  emulator::start_copy(to, from, bytes);
}

inline void wait_for_async_copies() {
  require_ampere();
  emulator::finish_copies();
}

template <bool kTransposed>
void emulate_ldmatrix(uint32_t (&m)[4], const void* row) {
  struct Operands {
    const uint16_t* row;
    std::array<uint16_t, 8> values;
  } own{static_cast<const uint16_t*>(row), {}};
  emulator::check_shared_pack(row);
  emulator::execute_in_warp(
      [](const Lanes& lanes) {
        for (int lane = 0; lane < kWarpThreads; ++lane) {
          for (int value = 0; value < 8; ++value) {
            const emulator::Element at = emulator::loaded_element(lane, value, kTransposed);
            static_cast<Operands*>(lanes[lane])->values[value] =
                static_cast<Operands*>(lanes[at.row])->row[at.column];
          }
        }
      },
      &own);
  std::memcpy(m, own.values.data(), sizeof m);
}

inline void load_matrices(uint32_t (&m)[4], const void* row) { emulate_ldmatrix<false>(m, row); }

inline void load_matrices_transposed(uint32_t (&m)[4], const void* row) {
  emulate_ldmatrix<true>(m, row);
}

template <class T, int kDepth>
void emulate_mma(float (&c)[4], std::array<uint32_t, kDepth / 4> a,
                 std::array<uint32_t, kDepth / 8> b) {
  struct Operands {
    float* c;
    std::array<T, kDepth / 2> a;
    std::array<T, kDepth / 4> b;
  } own{c, std::bit_cast<std::array<T, kDepth / 2>>(a),
        std::bit_cast<std::array<T, kDepth / 4>>(b)};
  emulator::execute_in_warp(
      [](const Lanes& lanes) {
        float left[16][kDepth];
        float right[kDepth][8];
        for (int lane = 0; lane < kWarpThreads; ++lane) {
          const Operands& operands = *static_cast<Operands*>(lanes[lane]);
          for (int value = 0; value < kDepth / 2; ++value) {
            const emulator::Element at = emulator::left_element(lane, value);
            left[at.row][at.column] = to_float(operands.a[value]);
          }
          for (int value = 0; value < kDepth / 4; ++value) {
            const emulator::Element at = emulator::right_element(lane, value);
            right[at.row][at.column] = to_float(operands.b[value]);
          }
        }
        for (int lane = 0; lane < kWarpThreads; ++lane) {
          for (int value = 0; value < 4; ++value) {
            const emulator::Element at = emulator::left_element(lane, value);
            float sum = 0;
            for (int k = 0; k < kDepth; ++k) sum += left[at.row][k] * right[k][at.column];
            static_cast<Operands*>(lanes[lane])->c[value] += sum;
          }
        }
      },
      &own);
}

inline void mma_m16n8k8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  emulate_mma<Fp16, 8>(c, {a0, a1}, {b});
}

template <class T>
void mma_m16n8k16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  require_ampere();
  emulate_mma<T, 16>(c, {a[0], a[1], a[2], a[3]}, {b0, b1});
}

}  // namespace stoker::cuda
