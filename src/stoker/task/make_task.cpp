#include "stoker/task/make_task.h"

#include "stoker/base/error.h"
#include "stoker/task/classify.h"
#include "stoker/task/embed.h"
#include "stoker/task/ner.h"
#include "stoker/task/rerank.h"
#include "stoker/task/windows.h"
#include "stoker/task/zero_shot.h"

namespace stoker {

void refuse_flags_of_other_tasks(const Model& model, const ModelOptions& options) {
  using enum TaskKind;
  const auto check = [&](bool is_given, std::string_view flag, TaskKind owner,
                         std::optional<TaskKind> other = {}) {
    if (!is_given || model.task == owner || model.task == other) return;
    throw UsageError("{} is for --task {}{}, but {}", flag, name_of(owner),
                     other ? fmt::format(" or {}", name_of(*other)) : "",
                     model.task == kAuto
                         ? "this model's results are its own"
                         : fmt::format("this job's task is {}", name_of(model.task)));
  };
  check(options.prompt.has_value(), "--prompt", kEmbed);
  check(options.prompt_name.has_value(), "--prompt-name", kEmbed);
  check(options.top_k.has_value(), "--top-k", kClassify, kZeroShot);
  check(options.logits, "--logits", kClassify, kZeroShot);
  check(options.labels.has_value(), "--labels", kZeroShot);
  check(options.hypothesis_template.has_value(), "--template", kZeroShot);
  check(options.multi_label, "--multi-label", kZeroShot);
  check(options.entailment_index.has_value(), "--entailment-index", kZeroShot);
  check(options.pair_column.has_value(), "--pair-column", kRerank);
  if (model.image && (options.prompt || options.prompt_name)) {
    throw UsageError("a prompt is for text, but this model takes images");
  }
  choose_window_overlap(model, options);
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
                                      const ModelOptions& options) {
  refuse_flags_of_other_tasks(*model, options);
  switch (model->task) {
    case TaskKind::kClassify:
      return make_classify_task(std::move(model), options);
    case TaskKind::kZeroShot:
      return make_zero_shot_task(std::move(model), options);
    case TaskKind::kRerank:
      return make_rerank_task(std::move(model));
    case TaskKind::kNer:
      return make_ner_task(std::move(model), options);
    default:
      return make_embed_task(std::move(model), options);
  }
}

}  // namespace stoker
