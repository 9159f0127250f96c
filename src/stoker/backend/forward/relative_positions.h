#pragma once

#include <optional>
#include <vector>

#include "stoker/backend/cpu/kernels.h"
#include "stoker/model/transformer/layer.h"

namespace stoker {

/// The `key` or `query` of `relative` applied to the embedding of each distance, as
/// [2 · reach + 1, width]; zeros if the layer lacks it. It depends on no input, so every back end
/// has it computed once, on the host and in fp32.
std::vector<float> project_relative_embeddings(const cpu::Kernels& kernels,
                                               const RelativeEmbeddings& relative,
                                               const std::optional<Linear>& linear, int width);

}  // namespace stoker
