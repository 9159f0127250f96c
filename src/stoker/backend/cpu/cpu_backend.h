#pragma once

#include <memory>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/base/notify.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::cpu {

/// A back end whose lanes are cores, each running whole batches alone on one shared copy of the
/// weights. No sequence will be longer than `max_sequence_tokens`. Throws UsageError for a
/// precision or instruction set that this processor lacks, or that does not suit the model.
std::shared_ptr<const Backend> make_backend(const Transformer& transformer, int max_sequence_tokens,
                                            const BackendOptions& options, const Notify& notify,
                                            const TokenBatch& calibration = {});

/// The fp32 results of one batch, as Lane::run gives them, computed on this thread. It packs the
/// weights of one layer at a time, so a transformer of any depth takes the memory of one.
std::vector<float> run_once(const Transformer& transformer, const TokenBatch& batch);

}  // namespace stoker::cpu
