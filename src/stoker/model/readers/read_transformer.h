#pragma once

#include "stoker/model/readers/architecture.h"
#include "stoker/model/weights.h"

namespace stoker {

/// The embeddings and layers that config.json describes: a transformer without its pooling, head
/// and storage. `image` is for an architecture that `takes_images`.
Transformer read_transformer(const Architecture& architecture, const JsonValue& config,
                             const Weights& weights, const ImageFormat& image = {});

/// Whether a ModernBERT's `sliding_window` gives it another window than `local_attention` would.
bool overrules_local_attention(const JsonValue& config);

}  // namespace stoker
