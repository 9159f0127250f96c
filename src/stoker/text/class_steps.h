#pragma once

#include "stoker/text/tokenizer_config.h"
#include "stoker/text/tokenizer_json.h"

namespace stoker::text {

/// Gives `saved.spec` the steps that transformers builds for the class of `config`, which has one.
/// Returns whether a setting overruled what the saved steps imply. Throws ModelError.
bool rebuild_class_steps(TokenizerConfig config, SavedTokenizer& saved);

}  // namespace stoker::text
