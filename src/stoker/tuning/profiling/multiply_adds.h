#pragma once

#include "stoker/backend/token_batch.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::tuning {

/// Those that a forward pass needs in its layers and its head, as `forward` does it once the
/// batch's prefix is cached.
double count_multiply_adds(const Transformer& transformer, const TokenBatch& batch);

}  // namespace stoker::tuning
