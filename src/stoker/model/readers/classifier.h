#pragma once

#include <cstdint>
#include <optional>

#include "stoker/model/model.h"
#include "stoker/model/readers/checkpoint.h"

namespace stoker {

/// Gives an encoder the pooling and head of its sequence or image classifier, and returns what its
/// outputs mean.
ClassifierConfig add_classifier(Transformer& transformer, const Checkpoint& checkpoint);

/// Likewise for `...ForTokenClassification`, which has no pooling.
ClassifierConfig add_token_classifier(Transformer& transformer, const Checkpoint& checkpoint);

/// `Model::closing_padding_id`, for a sequence classifier.
std::optional<int32_t> read_closing_padding_id(const Checkpoint& checkpoint);

/// What the outputs of the classifier with this config.json mean.
ClassifierConfig read_classifier_config(const JsonValue& config);

}  // namespace stoker
