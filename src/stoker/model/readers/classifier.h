#pragma once

#include "stoker/model/readers/architecture.h"
#include "stoker/model/model.h"
#include "stoker/model/weights.h"

namespace stoker {

/// Gives an encoder the pooling and head of its sequence or image classifier, and returns what its
/// outputs mean.
ClassifierRecipe add_classifier(Network& network, const Architecture& architecture,
                                const JsonValue& config, const Weights& weights);

/// Likewise for `...ForTokenClassification`, which has no pooling.
ClassifierRecipe add_token_classifier(Network& network, const Architecture& architecture,
                                      const JsonValue& config, const Weights& weights);

/// What the outputs of the classifier with this config.json mean.
ClassifierRecipe read_classifier_recipe(const JsonValue& config);

}  // namespace stoker
