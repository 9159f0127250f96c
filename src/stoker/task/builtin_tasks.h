#pragma once

// The built-in tasks, among which `make_task` chooses. Each has a source file of its own.

#include <memory>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// `--task embed`: one vector for each text, as sentence-transformers' `encode` gives it.
std::shared_ptr<const Task> make_embed_task(std::shared_ptr<const Model> model,
                                            const TaskOptions& options);

/// `--task classify`: the likeliest labels of each text, or the values of a regression head, as
/// transformers' text-classification pipeline gives them.
std::shared_ptr<const Task> make_classify_task(std::shared_ptr<const Model> model,
                                               const TaskOptions& options);

/// `--task zero-shot`: how far each text entails a sentence about each label, as transformers'
/// zero-shot-classification pipeline gives it. Without `--labels` it can be made, but not run.
std::shared_ptr<const Task> make_zero_shot_task(std::shared_ptr<const Model> model,
                                                const TaskOptions& options);

/// `--task zero-shot` with a language model: how likely each label is as the answer to a prompt, or
/// yes against no for a question about each. It too can be made without `--labels`.
std::shared_ptr<const Task> make_label_scoring_task(std::shared_ptr<const Model> model,
                                                    const TaskOptions& options);

/// `--task rerank`: a score for each pair of texts, as sentence-transformers'
/// `CrossEncoder.predict` gives it.
std::shared_ptr<const Task> make_rerank_task(std::shared_ptr<const Model> model,
                                             const TaskOptions& options);

/// `--task ner`: the entities in each text, as transformers' token-classification pipeline gives
/// them with the aggregation strategy "first".
std::shared_ptr<const Task> make_ner_task(std::shared_ptr<const Model> model,
                                          const TaskOptions& options);

}  // namespace stoker
