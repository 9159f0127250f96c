// Highway includes this file once for each instruction set that base/x86.h names.

#include "stoker/backend/cpu/kernels.h"

#include "stoker/base/x86.h"

// clang-format off
#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/backend/cpu/kernels.cpp"
#endif
#include <hwy/foreach_target.h>
// clang-format on

#include "stoker/backend/cpu/attention-inl.h"
#include "stoker/backend/cpu/matmul-inl.h"
#include "stoker/backend/cpu/rows-inl.h"
#include "stoker/backend/cpu/x86/paired_format-inl.h"

namespace stoker::cpu::HWY_NAMESPACE {

template <bool kHasVnni, class Int16 = Int16Format<kHasVnni>>
constexpr Kernels kKernels = {
    .fp32 = kMatmulKernels<Fp32Format>,
    .int16 = kMatmulKernels<Int16>,
    .int8 = kMatmulKernels<Int8Format<kHasVnni>>,
    .round_to_bf16 = round_to_bf16,
    .apply_epilogue = apply_epilogue,
    .attend = attend,
    .norm = norm,
    .rope = rope,
    .add_exponentials = add_exponentials,
};

}  // namespace stoker::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace stoker::cpu {

const Kernels& kernels_for(InstructionSet instruction_set, [[maybe_unused]] bool idle_adders) {
  switch (instruction_set) {
#if STOKER_X86
    case InstructionSet::kAvx512Vnni:
      return idle_adders ? N_AVX3::kKernels<true, N_AVX3::PairedInt16Format>
                         : N_AVX3::kKernels<true>;
    case InstructionSet::kAvx512:
      return N_AVX3::kKernels<false>;
    case InstructionSet::kAvx2:
      return N_AVX2::kKernels<false>;
#endif
    default:
      return HWY_STATIC_DISPATCH(kKernels)<false>;
  }
}

}  // namespace stoker::cpu
#endif
