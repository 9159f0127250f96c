#pragma once

#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/model/transformer/transformer.h"
#include "stoker/tuning/test_bed.h"

namespace stoker::advice {

/// Runs all the batches on every lane that `threads` allow, and again until `seconds` have passed.
/// With a `network`, it also counts the multiply-adds.
Measurement replay(const Backend& backend, const std::vector<ModelBatch>& batches, int threads,
                   double seconds, const Network* network, const Cancellation& cancellation);

/// Those that a forward pass needs in its layers and its head, as `run_encoder` does it.
double count_multiply_adds(const Network& network, const TokenBatch& batch);

}  // namespace stoker::advice
