#pragma once

#include "stoker/backend/token_batch.h"
#include "stoker/model/model.h"

namespace stoker {

/// A few hundred tokens of built-in text, or a drawn image, for int8's calibration and a GPU's
/// start-up check. No job's rows have a part in it, so all shards and tasks decide alike. For a
/// language model, the last few tokens of each text are scored.
TokenBatch calibration_batch(const Model& model);

}  // namespace stoker
