#include "stoker/model/task_choice.h"

#include <algorithm>
#include <string>
#include <vector>

#include <arrow/util/string.h>
#include <fmt/core.h>

#include "stoker/base/error.h"
#include "stoker/model/readers/architecture.h"
#include "stoker/options/option.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// What the class that config.json names puts on top of the encoder.
enum class SavedHead { kUnstated, kNone, kClassifier, kTokenClassifier, kOtherTask, kUnknown };

SavedHead head_of(const JsonValue& model_class) {
  if (!model_class) return SavedHead::kUnstated;
  const std::string name = model_class.as_string();
  if (name.ends_with("ForSequenceClassification")) return SavedHead::kClassifier;
  if (name.ends_with("ForTokenClassification")) return SavedHead::kTokenClassifier;
  for (const char* task : {"ForQuestionAnswering", "ForMultipleChoice", "ForNextSentencePrediction",
                           "ForCausalLM", "LMHeadModel"}) {
    if (name.ends_with(task)) return SavedHead::kOtherTask;
  }
  // A head that only served pre-training is of no use to a job.
  for (const char* bare : {"Model", "ForMaskedLM", "ForPreTraining"}) {
    if (name.ends_with(bare)) return SavedHead::kNone;
  }
  return SavedHead::kUnknown;
}

bool has_cross_encoder_modules(ModelFiles& files, const fs::path& folder) {
  if (!is_present(folder / "modules.json")) return false;
  const JsonValue saved = files.optional_json(folder / "config_sentence_transformers.json");
  return saved["model_type"].string_or("") == "CrossEncoder";
}

/// transformers finds the output for entailment in label2id, and stoker in id2label.
void check_entailment_label(const JsonValue& config) {
  for (const auto& [label, id] : config["label2id"].members()) {
    if (!names_entailment(label)) continue;
    const JsonValue named =
        config["id2label"][id.is_string() ? id.as_string() : std::to_string(id.as_integer())];
    if (!named.is_string() || !names_entailment(named.as_string())) {
      id.fail("disagrees with id2label; give --entailment-index");
    }
  }
}

[[noreturn]] void refuse_language_model(const JsonValue& config) {
  const JsonValue model_class = config["architectures"].elements().front();
  model_class.fail(
      fmt::format("is {}, a language model, and {}", model_class.as_string(), kNoGeneration));
}

/// A chat model, a reranker and an embedder can have the same files, so none is the default. A
/// model's own flags come before its files, and those before the job's defaults.
TaskKind choose_language_model_task(ModelFiles& files, const fs::path& folder,
                                    const JsonValue& config, const ModelOptions& options) {
  using enum TaskKind;
  if (options.task != kAuto) {
    if (options.task != kZeroShot && options.task != kRerank) refuse_language_model(config);
    return options.task;
  }
  if (options.labels && !options.inherited.contains("labels")) return kZeroShot;
  if (options.pair_column && !options.inherited.contains("pair_column")) return kRerank;
  if (has_cross_encoder_modules(files, folder)) return kRerank;
  if (!options.labels && !options.pair_column) refuse_language_model(config);
  return options.labels ? kZeroShot : kRerank;
}

}  // namespace

TaskKind choose_task(ModelFiles& files, const fs::path& folder, const ModelOptions& options) {
  const TaskKind asked = options.task;
  if (asked == TaskKind::kEmbed) return asked;
  if (asked == TaskKind::kAuto && is_present(folder / "modules.json") &&
      !has_cross_encoder_modules(files, folder)) {
    return TaskKind::kEmbed;
  }

  const JsonValue config = files.json(folder / "config.json");
  if (is_causal_lm(config)) return choose_language_model_task(files, folder, config, options);
  const std::vector<JsonValue> classes = config["architectures"].elements();
  const JsonValue model_class = classes.empty() ? JsonValue() : classes.front();
  const SavedHead head = head_of(model_class);

  if (asked != TaskKind::kAuto) {
    const SavedHead needed =
        asked == TaskKind::kNer ? SavedHead::kTokenClassifier : SavedHead::kClassifier;
    if (head != needed && head != SavedHead::kUnstated && head != SavedHead::kUnknown) {
      model_class.fail(fmt::format("is {}, which has no head for --task {}",
                                   model_class.as_string(), name_of(asked)));
    }
    return asked == TaskKind::kNer ? asked : choose_classifier_task(files, folder, options);
  }
  if (head == SavedHead::kOtherTask || head == SavedHead::kUnknown) {
    model_class.refuse("--task embed would run its encoder without the head");
  }
  if (head == SavedHead::kClassifier) return choose_classifier_task(files, folder, options);
  return head == SavedHead::kTokenClassifier ? TaskKind::kNer : TaskKind::kEmbed;
}

TaskKind choose_classifier_task(ModelFiles& files, const fs::path& folder,
                                const ModelOptions& options) {
  const JsonValue config = files.json(folder / "config.json");
  // A default of the job's chooses the task only for a model that was made for it.
  const auto outputs = config["id2label"].members();
  const bool is_for_labels =
      !options.inherited.contains("labels") ||
      (options.entailment_index && !options.inherited.contains("entailment_index")) ||
      std::ranges::any_of(outputs, [](const auto& output) {
        return output.second.is_string() && names_entailment(output.second.as_string());
      });
  const bool is_for_pairs = !options.inherited.contains("pair_column") || outputs.size() == 1;
  if (options.task == TaskKind::kZeroShot ||
      (options.task == TaskKind::kAuto && options.labels && is_for_labels)) {
    if (!options.entailment_index) check_entailment_label(config);
    return TaskKind::kZeroShot;
  }
  if (options.task != TaskKind::kAuto) return options.task;
  const bool is_cross_encoder = config["sbert_ce_default_activation_function"] ||
                                config["sentence_transformers"]["activation_fn"] ||
                                has_cross_encoder_modules(files, folder);
  return (options.pair_column && is_for_pairs) || is_cross_encoder ? TaskKind::kRerank
                                                                   : TaskKind::kClassify;
}

TaskKind choose_image_task(const JsonValue& config, TaskKind asked) {
  if (asked == TaskKind::kEmbed) return asked;
  if (asked != TaskKind::kAuto && asked != TaskKind::kClassify) {
    throw UsageError("--task {} is for text, but this model takes images", name_of(asked));
  }
  const std::vector<JsonValue> classes = config["architectures"].elements();
  if (classes.empty()) return asked == TaskKind::kAuto ? TaskKind::kEmbed : asked;
  const std::string name = classes.front().as_string();
  if (name.ends_with("ForImageClassification")) return TaskKind::kClassify;
  if (asked == TaskKind::kClassify) {
    classes.front().fail(fmt::format("is {}, which has no head for --task classify", name));
  }
  if (!name.ends_with("Model")) {
    classes.front().refuse("--task embed would run its encoder without the head");
  }
  return TaskKind::kEmbed;
}

void refuse_unstated_head(const JsonValue& config, const Weights& weights) {
  if (config["architectures"].is_set()) return;
  for (const char* head :
       {"classifier.weight", "classifier.out_proj.weight", "qa_outputs.weight", "score.weight"}) {
    if (weights.has(head)) {
      config["architectures"].fail(
          fmt::format("is missing, but the model has the head {}; give --task", head));
    }
  }
}

bool is_causal_lm(const JsonValue& config) {
  return find_architecture(config).is_decoder() && is_language_model(config);
}

bool is_language_model(const JsonValue& config) {
  const std::vector<JsonValue> classes = config["architectures"].elements();
  return !classes.empty() && classes.front().as_string().ends_with("ForCausalLM");
}

bool names_entailment(std::string_view label) {
  return arrow::internal::AsciiToLower(label).starts_with("entail");
}

}  // namespace stoker
