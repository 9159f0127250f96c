#pragma once

#include <memory>

#include "stoker/backend/backend.h"
#include "stoker/base/notify.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::cpu {

/// A back end whose lanes are cores, each running whole batches alone on one shared copy of the
/// weights. No sequence will be longer than `max_sequence_tokens`. Throws UsageError for a
/// precision or instruction set that this processor lacks.
std::shared_ptr<const Backend> make_backend(const Transformer& transformer, int max_sequence_tokens,
                                            const BackendOptions& options, const Notify& notify,
                                            const TokenBatch& calibration = {});

}  // namespace stoker::cpu
