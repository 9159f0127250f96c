#include "stoker/task/make_task.h"

#include "stoker/base/error.h"
#include "stoker/task/classify.h"
#include "stoker/task/embed.h"
#include "stoker/task/ner.h"
#include "stoker/task/rerank.h"
#include "stoker/task/windows.h"
#include "stoker/task/zero_shot.h"

namespace stoker {

void refuse_flags_of_other_tasks(const Model& model, const Settings& settings) {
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
  check(settings.prompt.has_value(), "--prompt", kEmbed);
  check(settings.prompt_name.has_value(), "--prompt-name", kEmbed);
  check(settings.top_k.has_value(), "--top-k", kClassify, kZeroShot);
  check(settings.logits, "--logits", kClassify, kZeroShot);
  check(settings.labels.has_value(), "--labels", kZeroShot);
  check(settings.hypothesis_template.has_value(), "--template", kZeroShot);
  check(settings.multi_label, "--multi-label", kZeroShot);
  check(settings.entailment_index.has_value(), "--entailment-index", kZeroShot);
  check(settings.pair_column.has_value(), "--pair-column", kRerank);
  if (model.image && (settings.prompt || settings.prompt_name)) {
    throw UsageError("a prompt is for text, but this model takes images");
  }
  choose_window_overlap(model, settings);
}

void require_flags_of_task(const Model& model, const Settings& settings) {
  if (model.task == TaskKind::kZeroShot && !settings.labels) {
    throw UsageError("--task zero-shot needs --labels or --labels-file");
  }
  if (model.task == TaskKind::kRerank && !settings.pair_column) {
    throw UsageError(
        "--task rerank scores pairs, so it needs --pair-column; --task classify takes single "
        "texts");
  }
}

std::shared_ptr<const Task> make_task(std::shared_ptr<const Model> model,
                                      const Settings& settings) {
  refuse_flags_of_other_tasks(*model, settings);
  switch (model->task) {
    case TaskKind::kClassify:
      return make_classify_task(std::move(model), settings);
    case TaskKind::kZeroShot:
      return make_zero_shot_task(std::move(model), settings);
    case TaskKind::kRerank:
      return make_rerank_task(std::move(model));
    case TaskKind::kNer:
      return make_ner_task(std::move(model), settings);
    default:
      return make_embed_task(std::move(model), settings);
  }
}

}  // namespace stoker
