#pragma once

#include <array>
#include <string_view>

namespace stoker::cuda {

/// What the back end does only for speed. STOKER_CUDA_DISABLE switches any of them off by name, to
/// measure what it is worth, and a failed start-up check switches them off in turn.
struct Optimizations {
  bool dependent_launch = true;  ///< On sm_90, a kernel is launched before the last has ended.
  bool fused_gemm = true;     ///< On sm_90, our own GEMM runs, with the next step as its epilogue.
  bool gelu_epilogue = true;  ///< cuBLASLt applies GELU, in its tanh form, as a GEMM ends.
  bool gemm_autotuning = true;  ///< Several of cuBLASLt's algorithms are timed for a full batch.
  bool beta_residual = true;    ///< A GEMM adds its result to the residual, by beta = 1.
  bool fast_kernels = true;     ///< Ours, and not their plain versions.
  bool bias_epilogue = true;    ///< cuBLASLt adds the bias.

  bool l2_batches = true;          ///< A batch's activations fit the L2 cache, where that is large.
  bool whole_tail_batches = true;  ///< A call's last rows are not split among a GPU's lanes.
  bool machine_code = true;        ///< Without it, the driver compiles our kernels from PTX.

  /// All but those that STOKER_CUDA_DISABLE lists. Throws UsageError for an unknown name.
  static Optimizations from_environment();
};

struct NamedOptimization {
  std::string_view name;
  bool Optimizations::* is_on;
  bool changes_results;
};

/// Those that can change results come in the order in which a failed check gives them up.
inline constexpr std::array kOptimizations = {
    NamedOptimization{"dependent_launch", &Optimizations::dependent_launch, true},
    NamedOptimization{"fused_gemm", &Optimizations::fused_gemm, true},
    NamedOptimization{"gelu_epilogue", &Optimizations::gelu_epilogue, true},
    NamedOptimization{"gemm_autotuning", &Optimizations::gemm_autotuning, true},
    NamedOptimization{"beta_residual", &Optimizations::beta_residual, true},
    NamedOptimization{"fast_kernels", &Optimizations::fast_kernels, true},
    NamedOptimization{"bias_epilogue", &Optimizations::bias_epilogue, true},
    NamedOptimization{"l2_batches", &Optimizations::l2_batches, false},
    NamedOptimization{"whole_tail_batches", &Optimizations::whole_tail_batches, false},
    NamedOptimization{"machine_code", &Optimizations::machine_code, false},
};

}  // namespace stoker::cuda
