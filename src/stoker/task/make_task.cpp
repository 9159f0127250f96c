#include "stoker/task/make_task.h"

#include "stoker/base/error.h"
#include "stoker/options/named_models.h"
#include "stoker/options/prompt_template.h"
#include "stoker/task/builtin_tasks.h"
#include "stoker/task/windows.h"

namespace stoker {

void restrict_to_model(const Model& model, ModelOptions& options) {
  using enum TaskKind;
  const std::string task = model.task == kAuto
                               ? "this model's results are its own"
                               : fmt::format("this job's task is {}", name_of(model.task));
  const auto for_tasks = [&](TaskKind one, std::optional<TaskKind> other,
                             std::initializer_list<FlagUse> flags) {
    restrict_flags(options, model.task == one || model.task == other,
                   fmt::format("--task {}{}, but {}", name_of(one),
                               other ? fmt::format(" or {}", name_of(*other)) : "", task),
                   flags);
  };
  for_tasks(kEmbed, model.reranker.saved_prompts ? std::optional(kRerank) : std::nullopt,
            {{"--prompt", options.prompt.has_value()},
             {"--prompt-name", options.prompt_name.has_value()}});
  for_tasks(kClassify, kZeroShot,
            {{"--top-k", options.top_k.has_value()}, {"--logits", options.logits}});
  for_tasks(kZeroShot, {},
            {{"--labels", options.labels.has_value()},
             {"--template", options.prompt_template.has_value()},
             {"--multi-label", options.multi_label},
             {"--entailment-index", options.entailment_index.has_value()}});
  restrict_flags(options, !model.chat, "an entailment model, but this is a language model",
                 {{"--entailment-index", options.entailment_index.has_value()}});
  if (options.prompt_template) {
    const std::vector<std::string> columns = template_columns(*options.prompt_template);
    const bool names_columns = !columns.empty();
    const std::string with_field =
        fmt::format("--template with {{{}}}", names_columns ? columns.front() : "");
    restrict_flags(options, model.chat.has_value(),
                   "a language model; an entailment model's has only {}, for the label",
                   {{with_field, names_columns}});
    restrict_flags(
        options, !model.chat, "an entailment model",
        {{"--template without {NAME}", !names_columns && options.inherited.contains("template")}});
  }
  for_tasks(kRerank, {}, {{"--pair-column", options.pair_column.has_value()}});

  restrict_flags(options, !model.static_embeddings,
                 "a model with layers; static embeddings are always computed in fp32",
                 {{"--precision",
                   options.precision != Precision::kAuto && options.precision != Precision::kFp32},
                  {"--min-agreement", options.min_agreement.has_value()}});
  restrict_flags(options, !model.image, "text, but this model takes images",
                 {{"--prompt", options.prompt.has_value()},
                  {"--prompt-name", options.prompt_name.has_value()},
                  {"--max-length", options.max_length.has_value()}});
  restrict_flags(options, model.image.has_value(), "a model that takes images",
                 {{"--background", options.background.has_value()},
                  {"--max-pixels", options.max_pixels.has_value()}});
  restrict_flags(options, model.tokenizer != nullptr, "a model with a --tokenizer",
                 {{"--max-length", options.max_length.has_value()}});
  restrict_flags(
      options,
      model.tokenizer && (model.task == kEmbed || model.task == kClassify || model.task == kNer),
      "--task embed, classify or ner, on texts",
      {{"--long window", options.long_texts == LongTexts::kWindow}});
  restrict_flags(options, uses_windows(model, options), "--long window",
                 {{"--window-overlap", options.window_overlap.has_value()}});
}

void require_flags_of_task(const Model& model, const ModelOptions& options) {
  if (model.task == TaskKind::kZeroShot && !options.labels) {
    throw UsageError("--task zero-shot needs --labels or --labels-file");
  }
  if (model.task == TaskKind::kRerank && !options.pair_column) {
    throw UsageError(
        "--task rerank scores pairs, so it needs --pair-column; --task classify takes single "
        "texts");
  }
}

std::shared_ptr<const Task> make_task(std::shared_ptr<const Model> model,
                                      const TaskOptions& options) {
  switch (model->task) {
    case TaskKind::kClassify:
      return make_classify_task(std::move(model), options);
    case TaskKind::kZeroShot:
      if (model->chat) return make_label_scoring_task(std::move(model), options);
      return make_zero_shot_task(std::move(model), options);
    case TaskKind::kRerank:
      return make_rerank_task(std::move(model), options);
    case TaskKind::kNer:
      return make_ner_task(std::move(model), options);
    default:
      return make_embed_task(std::move(model), options);
  }
}

}  // namespace stoker
