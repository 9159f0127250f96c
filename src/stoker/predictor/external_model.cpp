#include "stoker/predictor/external_model.h"

#include <algorithm>

#include <arrow/array/builder_binary.h>

#include "stoker/backend/external/function_backend.h"
#include "stoker/base/arrow_status.h"
#include "stoker/model/named_tokenizer.h"
#include "stoker/model/readers/classifier.h"
#include "stoker/model/sentence_modules.h"
#include "stoker/model/tags.h"
#include "stoker/model/task_choice.h"
#include "stoker/options/named_models.h"
#include "stoker/task/column_preparers.h"
#include "stoker/task/function_task.h"
#include "stoker/task/make_task.h"
#include "stoker/task/text_preparer.h"

namespace stoker {
namespace {

/// For a tokenizer whose files state no limit.
constexpr int kUsualMaxTokens = 512;

/// Settles what a classifier is used for, and what its outputs mean.
void read_head_files(Model& model, const std::filesystem::path& folder,
                     const ModelOptions& options) {
  ModelFiles files;
  const JsonValue config = files.json(folder / "config.json");
  model.classifier = read_classifier_config(config);
  if (model.task == TaskKind::kNer) note_tagging_rule(model.classifier.labels, model.changed_rules);
  if (model.task == TaskKind::kClassify)
    model.task = choose_classifier_task(files, folder, options);
  if (model.task != TaskKind::kRerank) return;
  const int outputs = static_cast<int>(model.classifier.labels.size());
  model.reranker = SentenceModules(files, folder, model.task).reranker(config, outputs);
  model.files.insert(model.files.end(), files.paths().begin(), files.paths().end());
}

}  // namespace

ExternalModel::ExternalModel(const ModelOptions& options, const RuntimeOptions& runtime,
                             const Hooks& hooks)
    : columns_(
          std::make_shared<FunctionColumns>(options.returns.value_or(std::vector<std::string>()))),
      loaded_(hooks.load_function(options, runtime, columns_->declared_names())),
      model_(std::make_shared<Model>(std::move(loaded_.model))) {
  settle_tokenizer(options);
  settle_image_processor();
  if (model_->task == TaskKind::kClassify || model_->task == TaskKind::kNer) {
    read_head_files(*model_, loaded_.folder, options);
  }
  const auto padding = model_->tokenizer ? std::optional(loaded_.padding_id) : std::nullopt;
  const auto image = model_->image ? std::optional(model_->image->format) : std::nullopt;
  backend_ = make_function_backend(loaded_.function, columns_, padding, image,
                                   {part_of<ComputeOptions>(options), runtime});
}

void ExternalModel::settle_tokenizer(const ModelOptions& options) {
  Model& model = *model_;
  if (loaded_.tokenizer_folder) {
    loaded_.padding_id = add_named_tokenizer(model, *loaded_.tokenizer_folder);
  }
  if (!model.tokenizer) return;
  if (options.max_length || model.max_tokens == 0) {
    model.max_tokens = options.max_length.value_or(kUsualMaxTokens);
    model.max_tokens_source = options.max_length ? "--max-length" : "the default of --max-length";
  }
  if (model.max_tokens <=
      model.tokenizer->leading_special_tokens() + model.tokenizer->trailing_special_tokens()) {
    throw UsageError("the limit of {} tokens, from {}, leaves no room for text", model.max_tokens,
                     model.max_tokens_source);
  }
}

void ExternalModel::settle_image_processor() {
  if (!loaded_.image_processor_folder) return;
  ModelFiles files;
  model_->image = read_image_processor(files, *loaded_.image_processor_folder);
  model_->files.insert(model_->files.end(), files.paths().begin(), files.paths().end());
  model_->max_tokens = 1;
}

void ExternalModel::restrict(ModelOptions& options) const {
  const bool takes_columns = !model_->tokenizer && !model_->image;
  restrict_flags(options, loaded_.takes_prompt, "a model without a chat template",
                 {{"--prompt", !options.prompt.value_or("").empty()}});
  restrict_flags(
      options, takes_columns,
      fmt::format("a model that takes columns, but this one takes {}",
                  model_->image ? "images" : "text"),
      {{"--columns", options.columns.has_value()}, {"--shapes", options.shapes.has_value()}});
  if (!takes_columns) return;
  if (options.column && options.columns) {
    // As defaults, the one is for the models that take text and the other for this.
    if (!options.inherited.contains("column"))
      throw UsageError("give --column or --columns, not both");
    options.column.reset();
  }
  if (options.column) options.columns = {*std::exchange(options.column, std::nullopt)};
  if (!options.columns) options.columns = loaded_.input_names;
}

bool ExternalModel::knows_results() const { return !columns_->is_learning(); }

std::shared_ptr<arrow::Array> ExternalModel::sample_texts() {
  // Their lengths differ too much to share a batch, which exposes a result for each token.
  arrow::StringBuilder texts;
  check(texts.AppendValues({"a", "a b c d e f"}), "sample texts");
  return unwrap(texts.Finish(), "sample texts");
}

void ExternalModel::settle_width() {
  if (model_->task == TaskKind::kAuto) return;
  const auto fields = columns_->fix_fields().value_or(arrow::FieldVector());
  const auto labels = std::ssize(model_->classifier.labels);
  Shape shape = fields.size() == 1 ? columns_->shape(0) : Shape();
  if (model_->task == TaskKind::kNer && fields.size() == 1) shape = {labels};  // For each token.
  if (shape.size() != 1 || shape[0] < 1 || !fields[0]->type()->Equals(list(arrow::float32())) ||
      (model_->task != TaskKind::kEmbed && shape[0] != labels)) {
    throw ModelError("the model gives a result of shape {} a row, which does not fit --task {}",
                     shape_text(shape), name_of(model_->task));
  }
  model_->output_width = model_->embedding.width = static_cast<int>(shape[0]);
}

std::shared_ptr<const Task> ExternalModel::make_task(const ModelSettings& settings,
                                                     bool blames_rows, bool drops_results) const {
  const ModelOptions& options = settings.options;
  if (model_->task != TaskKind::kAuto && !drops_results) {
    return with_floats_from_column(stoker::make_task(model_, options), model_->output_width,
                                   /*per_token=*/model_->task == TaskKind::kNer);
  }
  const std::vector<std::string>& names = settings.columns;
  MakePreparer make_preparer;
  if (model_->tokenizer) {
    make_preparer = [model = model_](SharedEncoders& encoders) {
      return make_text_preparer(*model, encoders);
    };
  } else if (loaded_.prepare || options.batch_format == BatchFormat::kArrow) {
    make_preparer = [=, prepare = loaded_.prepare](SharedEncoders&) {
      return make_arrow_preparer(names, prepare, blames_rows);
    };
  } else {
    make_preparer = [names, takes_text = loaded_.takes_text,
                     shapes = parse_shapes(options.shapes.value_or(std::vector<std::string>()),
                                           names)](SharedEncoders&) {
      return make_tensor_preparer(names, shapes, takes_text);
    };
  }
  return make_function_task(std::move(make_preparer),
                            drops_results ? arrow::FieldVector() : columns_->fix_fields());
}

}  // namespace stoker
