#pragma once

#include <memory>

#include "stoker/backend/backend.h"
#include "stoker/model/model.h"

namespace stoker {

/// For a model with `static_embeddings`. It computes in fp32 on the host's cores, whatever the
/// device: a gather and a mean cost less than the trip to a GPU would.
std::shared_ptr<const Backend> make_static_backend(const Model& model,
                                                   const BackendOptions& options);

}  // namespace stoker
