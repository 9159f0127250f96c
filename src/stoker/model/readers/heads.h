#pragma once

// The classifiers that transformers puts on each architecture. Each function sets the pooling and
// the head of a transformer from `read_transformer`, for `labels` outputs.

#include "stoker/model/readers/architecture.h"
#include "stoker/model/weights.h"

namespace stoker {

/// `...ForSequenceClassification` or `...ForImageClassification`.
void add_sequence_head(Transformer& transformer, const Architecture& architecture,
                       const JsonValue& config, const Weights& weights, int labels);

/// `...ForTokenClassification`.
void add_token_head(Transformer& transformer, const Architecture& architecture,
                    const JsonValue& config, const Weights& weights, int labels);

}  // namespace stoker
