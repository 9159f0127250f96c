#pragma once

#include <memory>

#include "stoker/backend/backend.h"

namespace stoker {

/// A back end for `--trivial`, whose results cost next to nothing. They are pseudo-random, in
/// [-1, 1), because a constant would compress away and flatter the writer; and they depend on a
/// sequence's tokens or pixels alone, so that a resumed run repeats them.
std::shared_ptr<const Backend> make_trivial_backend(int output_width, bool per_token,
                                                    const BackendOptions& options);

}  // namespace stoker
