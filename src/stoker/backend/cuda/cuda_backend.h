#pragma once

#include <functional>
#include <memory>

#include "stoker/backend/backend.h"
#include "stoker/backend/cuda/library.h"
#include "stoker/base/notify.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker::cuda {

/// Loads the transformer on the GPUs that `options.device` names, or else on every visible one that
/// is usable, and tells the user why it passes over any other. No sequence may be longer than
/// `max_sequence_tokens`. `notify` is kept, and called for as long as the back end is in use.
/// `sample` gives the sequences of the start-up check, and is called only if there is a GPU.
///
/// If no GPU is usable, `--device auto` gives null. Anything else throws DeviceError, as does
/// `auto` when only memory is lacking; UsageError is for a precision that a GPU does not have.
std::shared_ptr<const Backend> make_backend(const Transformer& transformer, int max_sequence_tokens,
                                            const BackendOptions& options, const Notify& notify,
                                            const std::function<TokenBatch()>& sample,
                                            const Platform& platform = {});

}  // namespace stoker::cuda
