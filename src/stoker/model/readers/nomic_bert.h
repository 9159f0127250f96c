#pragma once

// nomic-bert is defined twice: by Nomic's own code, with GPT-2's names for its settings, and by
// transformers, with BERT's. A config.json may have either set of names, or both.

#include "stoker/model/readers/checkpoint.h"

namespace stoker {

/// Whether config.json's `auto_map` names nothing but Nomic's code for this architecture.
bool names_nomic_code(const JsonValue& auto_map);

/// Throws ModelError for a setting of Nomic's code that `read_nomic_bert` does not follow.
void refuse_nomic_variants(const JsonValue& config);

Transformer read_nomic_bert(const Checkpoint& checkpoint);

/// The `saved` length limit, which may be absent, or the setting that lowers it. `is_lowered` says
/// that sentence-transformers would keep it within max_position_embeddings.
JsonValue lower_nomic_limit(const JsonValue& config, const JsonValue& saved, bool is_lowered);

}  // namespace stoker
