#pragma once

#include <vector>

#include "stoker/backend/cpu/kernels.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// A layer's `distance_key` or `distance_query` applied to the vector of each distance from -reach
/// to reach, as [2 · reach + 1, H]; zeros if the layer lacks it. It depends on no input, so every
/// back end has it computed once, on the host and in fp32.
std::vector<float> project_relative_embeddings(const cpu::Kernels& kernels,
                                               const RelativeEmbeddings& distances,
                                               const Linear& linear);

}  // namespace stoker
