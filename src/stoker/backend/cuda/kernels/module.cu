// Every entry of the GPU's module. kernels.h finds them by these names.

#include "stoker/backend/cuda/kernels/attention_flash.cuh"
#include "stoker/backend/cuda/kernels/attention_plain.cuh"
#include "stoker/backend/cuda/kernels/norm.cuh"
#include "stoker/backend/cuda/kernels/rope.cuh"
#include "stoker/backend/cuda/kernels/rows.cuh"

namespace stoker::cuda {

template <class T>
using NarrowArguments = CopyArguments<float, T>;
template <class T>
using WidenArguments = CopyArguments<T, float>;
template <class T>
using GatherArguments = CopyArguments<T, T>;

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define STOKER_PLAIN_KERNELS(T, type)                                                            \
  STOKER_KERNEL(embed_norm_plain_##type, kBlockThreads, EmbedNormArguments<T>, norm_plain)       \
  STOKER_KERNEL(add_norm_plain_##type, kBlockThreads, AddNormArguments<T>, norm_plain)           \
  STOKER_KERNEL(residual_norm_plain_##type, kBlockThreads, ResidualNormArguments<T>, norm_plain) \
  STOKER_KERNEL(gate_plain_##type, kBlockThreads, GateArguments<T>, gate_plain)                  \
  STOKER_KERNEL(rope_plain_##type, kBlockThreads, RopeArguments<T>, rope_plain)                  \
  STOKER_KERNEL(patchify_##type, kBlockThreads, PatchifyArguments<T>, patchify)                  \
  STOKER_KERNEL(im2col_##type, kBlockThreads, Im2colArguments<T>, im2col)                        \
  STOKER_KERNEL(activate_plain_##type, kBlockThreads, ActivateArguments<T>, activate_plain)      \
  STOKER_KERNEL(attend_plain_##type, kBlockThreads, AttentionArguments<T>, attend_plain)         \
  STOKER_KERNEL(narrow_##type, kBlockThreads, NarrowArguments<T>, copy_rows)                     \
  STOKER_KERNEL(widen_##type, kBlockThreads, WidenArguments<T>, copy_rows)                       \
  STOKER_KERNEL(gather_##type, kBlockThreads, GatherArguments<T>, copy_rows)                     \
  STOKER_KERNEL(pool_##type, kBlockThreads, PoolArguments<T>, pool)

#define STOKER_FLASH_KERNEL(name, T, width, tile, distances)                       \
  STOKER_KERNEL(name, (tile) / kWarpQueries * kWarpThreads, AttentionArguments<T>, \
                attend_flash<width, tile, distances>)

#define STOKER_NORM_KERNELS(name, type, Arguments)                         \
  STOKER_KERNEL(name##_##type, kBlockThreads, Arguments, norm_fast<false>) \
  STOKER_KERNEL(name##_wide_##type, kMaxNormWarps* kWarpThreads, Arguments, norm_fast<true>)

#define STOKER_FAST_KERNELS(T, type)                                          \
  STOKER_NORM_KERNELS(embed_norm, type, EmbedNormArguments<T>)                \
  STOKER_NORM_KERNELS(add_norm, type, AddNormArguments<T>)                    \
  STOKER_NORM_KERNELS(residual_norm, type, ResidualNormArguments<T>)          \
  STOKER_KERNEL(gate_##type, kBlockThreads, GateArguments<T>, gate_fast)      \
  STOKER_KERNEL(rope_##type, kBlockThreads, RopeArguments<T>, rope_fast)      \
  STOKER_KERNEL(gelu_##type, kBlockThreads, GeluArguments<T>, gelu_fast)      \
  STOKER_FLASH_KERNEL(attend_short_32_##type, T, 32, kShortTile, false)       \
  STOKER_FLASH_KERNEL(attend_short_64_##type, T, 64, kShortTile, false)       \
  STOKER_FLASH_KERNEL(attend_long_32_##type, T, 32, kLongTile, false)         \
  STOKER_FLASH_KERNEL(attend_long_64_##type, T, 64, kLongTile, false)         \
  STOKER_FLASH_KERNEL(attend_short_distances_##type, T, 64, kShortTile, true) \
  STOKER_FLASH_KERNEL(attend_long_distances_##type, T, 64, kLongTile, true)
// NOLINTEND(bugprone-macro-parentheses)

STOKER_PLAIN_KERNELS(float, fp32)
STOKER_KERNEL(normalize_fp32, kBlockThreads, NormalizeArguments, normalize)
STOKER_KERNEL(norm_plain_fp32, kBlockThreads, NormArguments, norm_plain)

STOKER_PLAIN_KERNELS(Fp16, fp16)
STOKER_FAST_KERNELS(Fp16, fp16)

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
STOKER_PLAIN_KERNELS(Bf16, bf16)
STOKER_FAST_KERNELS(Bf16, bf16)
#endif

}  // namespace stoker::cuda
