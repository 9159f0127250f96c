#pragma once

#include <vector>

#include "stoker/backend/token_batch.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::cpu {

/// The fp32 results of one batch, as Lane::run gives them, computed on this thread. It packs the
/// weights of one layer at a time, so a transformer of any depth takes the memory of one.
std::vector<float> run_once(const Transformer& transformer, const TokenBatch& batch);

}  // namespace stoker::cpu
