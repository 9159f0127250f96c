#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "stoker/backend/cpu/arena.h"
#include "stoker/backend/cpu/kernels.h"

namespace stoker::cpu {

/// The most rows that one multiplication takes. A multiple of every kernel's tile.
inline constexpr int kMaxBlockRows = 384;

/// A block of input rows in a matmul's number format. It belongs to one lane.
struct Operand {
  Operand(Arena& arena, int max_inputs)
      : words(arena.rows<uint32_t>(kMaxBlockRows, max_inputs).data),
        quantizations(arena.allocate<Quantization>(kMaxBlockRows)) {}

  uint32_t* words;
  Quantization* quantizations;
  int rows = 0;

  /// For a matmul that needs more room. It grows in the first batches and then stays.
  std::vector<std::byte> workspace;
};

/// A linear layer with its weights packed for one number format. Safe to use from several threads.
class Matmul {
 public:
  virtual ~Matmul() = default;

  /// Converts at most kMaxBlockRows rows. The operand then serves every matmul of this format that
  /// has as many inputs and the same smoothing.
  virtual void load(Rows<const float> x, Operand& operand) const = 0;

  /// Merges activation(x · weightsᵀ + bias) into `out`.
  virtual void multiply(Operand& x, Activation activation, Merge merge, Rows<float> out) const = 0;
};

/// Packs `weights`, [outputs, inputs], into the arena, for any precision but kFp16; kBf16 needs
/// AVX-512. `bias` has one value for each output. It and `smoothing`, which kBf16 ignores, must
/// outlive the matmul.
std::unique_ptr<const Matmul> make_matmul(const Kernels& kernels, Precision precision,
                                          Rows<const float> weights, const float* bias,
                                          Arena& arena, const Smoothing& smoothing = {});

/// For x86 alone: a bf16 matmul on oneDNN, which uses AMX or AVX-512 BF16, and emulates them on
/// plain AVX-512. Arguments as for make_matmul.
std::unique_ptr<const Matmul> make_onednn_matmul(const Kernels& kernels, Rows<const float> weights,
                                                 const float* bias, Arena& arena);

/// The multiply-adds a second of that many cores at once, on matmuls that stay in their caches.
/// Each core's best trial counts, so other work on the machine lowers it little.
double measure_peak(const Kernels& kernels, Precision precision, int cores);

}  // namespace stoker::cpu
