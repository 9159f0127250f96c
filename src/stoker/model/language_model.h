#pragma once

// A `...ForCausalLM` that labels or reranks by the probabilities of its answers.

#include <filesystem>

#include "stoker/model/model.h"
#include "stoker/model/readers/checkpoint.h"
#include "stoker/model/sentence_modules.h"

namespace stoker {

// Each completes a model that has its transformer's layers and its tokenizer.

/// For TaskKind::kZeroShot: `lm_head`, and the format of one message from the user.
void add_label_scoring(Model& model, const Checkpoint& checkpoint, ModelFiles& files,
                       const std::filesystem::path& folder, const RenderTemplate& render);

/// For TaskKind::kRerank: a head whose one output is the logit of yes less that of no, and the
/// formats of a pair.
void add_yes_no_reranking(Model& model, const Checkpoint& checkpoint, ModelFiles& files,
                          const SentenceModules& modules, const RenderTemplate& render);

}  // namespace stoker
