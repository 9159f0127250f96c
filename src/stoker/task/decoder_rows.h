#pragma once

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// Holds the sequences of `preparer` to what a decoder can read. A row with a token that has no
/// embedding becomes an error row, and `Model::closing_padding_id` is applied. For a model that
/// needs neither, this is `preparer` itself. The rows must have no spans.
std::unique_ptr<Preparer> fitting_decoder(const Model& model, std::unique_ptr<Preparer> preparer);

}  // namespace stoker
