#pragma once

#include <span>
#include <vector>

#include "stoker/base/cancellation.h"
#include "stoker/model/transformer/transformer.h"
#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

/// Runs all the batches on every lane that `threads` allow, and again until `seconds` have passed.
/// With a `transformer`, it also counts the multiply-adds.
Measurement replay(const Backend& backend, const std::vector<ModelBatch>& batches, int threads,
                   double seconds, const Transformer* transformer,
                   const Cancellation& cancellation);

struct ModelAlone {
  Measurement measurement;  ///< With its `row_weight`, which is not 0.
  bool on_cpu = true;
};

/// One measurement with the rate of all the models together, of which there is at least one. Those
/// on the CPU take turns, as do those on the GPUs, and the two sets work at the same time.
Measurement combine_replays(std::span<const ModelAlone> models);

}  // namespace stoker::tuning
