#pragma once

#include "stoker/backend/cpu/matmul.h"

namespace stoker::cpu {

/// A bf16 matmul on oneDNN, which uses AMX or AVX-512 BF16, and emulates them on plain AVX-512.
/// Arguments as for make_matmul.
std::unique_ptr<const Matmul> make_onednn_matmul(const Kernels& kernels, Rows<const float> weights,
                                                 const float* bias, Arena& arena);

}  // namespace stoker::cpu
