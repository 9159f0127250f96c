#pragma once

#include <filesystem>
#include <string_view>

#include "stoker/model/model_files.h"
#include "stoker/model/weights.h"
#include "stoker/options/options.h"

namespace stoker {

/// `--task`, or else what the model's files say. Throws ModelError if they lack its head.
TaskKind choose_task(ModelFiles& files, const std::filesystem::path& folder,
                     const ModelOptions& options);

/// Likewise for a model that takes images. Throws UsageError for a task on text.
TaskKind choose_image_task(const JsonValue& config, TaskKind asked);

/// The task of a model that is known to classify sequences: classify, zero-shot or rerank.
TaskKind choose_classifier_task(ModelFiles& files, const std::filesystem::path& folder,
                                const ModelOptions& options);

/// For a model that would embed only because its files name no task. Throws ModelError if its
/// weights have a head all the same.
void refuse_unstated_head(const JsonValue& config, const Weights& weights);

/// Whether it is a decoder that was saved as a language model. Throws ModelError if its
/// architecture is not supported.
bool is_causal_lm(const JsonValue& config);

/// Whether config.json names a `...ForCausalLM`.
bool is_language_model(const JsonValue& config);

/// Whether a classifier's label is the one that `--task zero-shot` reads.
bool names_entailment(std::string_view label);

}  // namespace stoker
