// Every entry of the GPU's module. kernels.h finds them by these names.

#include "stoker/backend/cuda/kernels/attention_flash.cuh"
#include "stoker/backend/cuda/kernels/attention_plain.cuh"
#include "stoker/backend/cuda/kernels/gemm.cuh"
#include "stoker/backend/cuda/kernels/norm.cuh"
#include "stoker/backend/cuda/kernels/rope.cuh"
#include "stoker/backend/cuda/kernels/rows.cuh"
#include "stoker/backend/cuda/kernels/score.cuh"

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
  STOKER_KERNEL(attend_plain_##type, kBlockThreads, AttentionArguments<T>, attend_plain<false>)  \
  STOKER_KERNEL(attend_plain_tree_##type, kBlockThreads, AttentionArguments<T>,                  \
                attend_plain<true>)                                                              \
  STOKER_KERNEL(narrow_##type, kBlockThreads, NarrowArguments<T>, copy_rows)                     \
  STOKER_KERNEL(widen_##type, kBlockThreads, WidenArguments<T>, copy_rows)                       \
  STOKER_KERNEL(gather_##type, kBlockThreads, GatherArguments<T>, copy_rows)                     \
  STOKER_KERNEL(pool_##type, kBlockThreads, PoolArguments<T>, pool)

#define STOKER_FLASH_KERNEL(name, T, blocks, tree, ...)                                           \
  STOKER_RESIDENT_KERNEL(name, flash_shape(__VA_ARGS__).threads(), blocks, AttentionArguments<T>, \
                         attend_flash<flash_shape(__VA_ARGS__), tree>)

// One for whole sequences, and one for a prefix tree.
#define STOKER_FLASH_PAIR(name, T, type, blocks, ...)               \
  STOKER_FLASH_KERNEL(name##_##type, T, blocks, false, __VA_ARGS__) \
  STOKER_FLASH_KERNEL(name##_tree_##type, T, blocks, true, __VA_ARGS__)

#define STOKER_FLASH_KERNELS(T, type)                                                          \
  STOKER_FLASH_PAIR(attend_short_32, T, type, 16, FlashKind::kShort, 32)                       \
  STOKER_FLASH_PAIR(attend_short_64, T, type, 10, FlashKind::kShort, 64)                       \
  STOKER_FLASH_PAIR(attend_short_128, T, type, 6, FlashKind::kShort, 128)                      \
  STOKER_FLASH_PAIR(attend_short_256, T, type, 4, FlashKind::kShort, 256)                      \
  STOKER_FLASH_KERNEL(attend_short_distances_##type, T, 6, false, FlashKind::kShort, 64, true) \
  STOKER_FLASH_PAIR(attend_long_32, T, type, 4, FlashKind::kLong, 32)                          \
  STOKER_FLASH_PAIR(attend_long_64, T, type, 3, FlashKind::kLong, 64)                          \
  STOKER_FLASH_PAIR(attend_long_128, T, type, 2, FlashKind::kLong, 128)                        \
  STOKER_FLASH_PAIR(attend_long_256, T, type, 2, FlashKind::kLong, 256)                        \
  STOKER_FLASH_KERNEL(attend_long_distances_##type, T, 2, false, FlashKind::kLong, 64, true)

#define STOKER_GEMM_KERNEL(name, T, kind, activation)          \
  STOKER_RESIDENT_KERNEL(name, kGemmThreads, 1, GemmArguments, \
                         gemm<T, GemmKind::kind, Activation::activation>)

#define STOKER_HOPPER_KERNELS(T, type)                                          \
  STOKER_FLASH_PAIR(attend_wgmma_32, T, type, 5, FlashKind::kLongByWgmma, 32)   \
  STOKER_FLASH_PAIR(attend_wgmma_64, T, type, 4, FlashKind::kLongByWgmma, 64)   \
  STOKER_FLASH_PAIR(attend_wgmma_128, T, type, 3, FlashKind::kLongByWgmma, 128) \
  STOKER_FLASH_PAIR(attend_wgmma_256, T, type, 2, FlashKind::kLongByWgmma, 256) \
  STOKER_GEMM_KERNEL(gemm_bias_##type, T, kPlain, kIdentity)                    \
  STOKER_GEMM_KERNEL(gemm_gelu_##type, T, kPlain, kGelu)                        \
  STOKER_GEMM_KERNEL(gemm_gelu_tanh_##type, T, kPlain, kGeluTanh)               \
  STOKER_GEMM_KERNEL(gemm_gated_gelu_##type, T, kGated, kGelu)                  \
  STOKER_GEMM_KERNEL(gemm_gated_gelu_tanh_##type, T, kGated, kGeluTanh)         \
  STOKER_GEMM_KERNEL(gemm_gated_silu_##type, T, kGated, kSilu)                  \
  STOKER_GEMM_KERNEL(gemm_rope_64_##type, T, kRope64, kIdentity)                \
  STOKER_GEMM_KERNEL(gemm_rope_128_##type, T, kRope128, kIdentity)

#define STOKER_NORM_KERNELS(name, type, Arguments)                                \
  STOKER_KERNEL(name##_##type, kBlockThreads, Arguments, norm_fast<kWarpThreads>) \
  STOKER_KERNEL(name##_wide_##type, kMaxNormWarps* kWarpThreads, Arguments, norm_fast<kWholeBlock>)

#define STOKER_FAST_KERNELS(T, type)                                        \
  STOKER_NORM_KERNELS(embed_norm, type, EmbedNormArguments<T>)              \
  STOKER_NORM_KERNELS(add_norm, type, AddNormArguments<T>)                  \
  STOKER_NORM_KERNELS(residual_norm, type, ResidualNormArguments<T>)        \
  STOKER_KERNEL(add_norm_narrow_##type, kBlockThreads, AddNormArguments<T>, \
                norm_fast<kWarpThreads / 2>)                                \
  STOKER_KERNEL(gate_##type, kBlockThreads, GateArguments<T>, gate_fast)    \
  STOKER_KERNEL(rope_##type, kBlockThreads, RopeArguments<T>, rope_fast)    \
  STOKER_KERNEL(gelu_##type, kBlockThreads, GeluArguments<T>, gelu_fast)    \
  STOKER_FLASH_KERNELS(T, type)
// NOLINTEND(bugprone-macro-parentheses)

STOKER_PLAIN_KERNELS(float, fp32)
STOKER_KERNEL(normalize_fp32, kBlockThreads, NormalizeArguments, normalize)
STOKER_KERNEL(norm_plain_fp32, kBlockThreads, NormArguments, norm_plain)
STOKER_KERNEL(add_logits_fp32, kBlockThreads, AddLogitsArguments, add_logits)
STOKER_KERNEL(sum_scores_fp32, kBlockThreads, SumScoresArguments, sum_scores)

STOKER_PLAIN_KERNELS(Fp16, fp16)
STOKER_FAST_KERNELS(Fp16, fp16)

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
STOKER_PLAIN_KERNELS(Bf16, bf16)
STOKER_FAST_KERNELS(Bf16, bf16)
#endif

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 900
STOKER_HOPPER_KERNELS(Fp16, fp16)
STOKER_HOPPER_KERNELS(Bf16, bf16)
#endif

}  // namespace stoker::cuda
