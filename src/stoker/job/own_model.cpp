#include "stoker/job/own_model.h"

#include <algorithm>

#include <arrow/array/builder_binary.h>

#include "stoker/backend/external/function_backend.h"
#include "stoker/base/arrow_status.h"
#include "stoker/model/named_tokenizer.h"
#include "stoker/model/readers/classifier.h"
#include "stoker/model/sentence_modules.h"
#include "stoker/model/tags.h"
#include "stoker/model/task_choice.h"
#include "stoker/task/column_preparers.h"
#include "stoker/task/function_task.h"
#include "stoker/task/make_task.h"
#include "stoker/task/text_preparer.h"

namespace stoker {
namespace {

/// For a tokenizer whose files state no limit.
constexpr int kUsualMaxTokens = 512;

bool names_onnx_file(const JobOptions& settings) {
  std::error_code ignored;
  return settings.model.ends_with(".onnx") &&
         !std::filesystem::is_directory(settings.model, ignored);
}

void refuse_unless(bool allowed, std::string_view condition,
                   std::initializer_list<std::pair<std::string_view, bool>> flags) {
  for (const auto& [flag, is_given] : flags) {
    if (is_given && !allowed) throw UsageError("{} is for {}", flag, condition);
  }
}

/// Settles what a classifier is used for, and what its outputs mean.
void read_head_files(Model& model, const std::filesystem::path& folder,
                     const JobOptions& settings) {
  ModelFiles files;
  const JsonValue config = files.json(folder / "config.json");
  model.classifier = read_classifier_config(config);
  if (model.task == TaskKind::kNer) note_tagging_rule(model.classifier.labels, model.changed_rules);
  if (model.task == TaskKind::kClassify)
    model.task = choose_classifier_task(files, folder, settings);
  if (model.task != TaskKind::kRerank) return;
  const int outputs = static_cast<int>(model.classifier.labels.size());
  model.reranker = SentenceModules(files, folder, model.task).reranker(config, outputs);
  model.files.insert(model.files.end(), files.paths().begin(), files.paths().end());
}

}  // namespace

bool OwnModel::is_meant(const JobOptions& settings) {
  return settings.engine == Engine::kTorch || names_onnx_file(settings) || names_function(settings);
}

void OwnModel::check_settings(const JobOptions& settings) {
  const bool is_function = names_function(settings);
  const bool is_users = is_function || names_onnx_file(settings);
  const bool is_arrow = settings.batch_format == BatchFormat::kArrow;
  refuse_unless(!is_users, "a transformers model, on the Hub or in a folder",
                {{"--engine torch", settings.engine == Engine::kTorch},
                 {"--revision", settings.revision.has_value()}});
  refuse_unless(settings.engine == Engine::kTorch, "--engine torch",
                {{"--trust-remote-code", settings.trust_remote_code}});
  refuse_unless(is_users, "a --model that is an ONNX file or package.module:factory",
                {{"--tokenizer", settings.tokenizer.has_value()},
                 {"--columns", settings.columns.has_value()},
                 {"--shapes", settings.shapes.has_value()},
                 {"--returns", settings.returns.has_value()}});
  refuse_unless(is_meant(settings), "--engine torch, an ONNX file or package.module:factory",
                {{"--image-processor", settings.image_processor.has_value()}});
  refuse_unless(is_function, "a --model that is package.module:factory",
                {{"--prepare", settings.prepare.has_value()}, {"--batch-format arrow", is_arrow}});
  refuse_unless(!is_function, "models with a config.json; a function's results are its own",
                {{"--task", settings.task != TaskKind::kAuto}});
  refuse_unless(!settings.image_processor, "a model without --image-processor",
                {{"--tokenizer", settings.tokenizer.has_value()}});
  refuse_unless(!settings.tokenizer && !settings.image_processor,
                "a model without --tokenizer or --image-processor",
                {{"--prepare", settings.prepare.has_value()},
                 {"--batch-format", settings.batch_format != BatchFormat::kAuto}});
  refuse_unless(!is_arrow && !settings.prepare, "tensors, not for Arrow batches or --prepare",
                {{"--shapes", settings.shapes.has_value()},
                 {"--batch-format tensors", settings.batch_format == BatchFormat::kTensors}});
  refuse_unless(!is_meant(settings), "stoker's own engine",
                {{"--trivial", settings.trivial},
                 {"--precision int16", settings.precision == Precision::kInt16},
                 {"--precision int8", settings.precision == Precision::kInt8},
                 {"--instruction-set", settings.instruction_set != InstructionSet::kAuto}});
  if (is_function && settings.shard && !settings.version) {
    throw UsageError("--shard needs --version, so that every shard is known to run the same code");
  }
}

OwnModel::OwnModel(const JobOptions& settings, const Hooks& hooks)
    : columns_(
          std::make_shared<FunctionColumns>(settings.returns.value_or(std::vector<std::string>()))),
      loaded_(hooks.load_function(settings, columns_->declared_names())),
      model_(std::make_shared<Model>(std::move(loaded_.model))) {
  settle_tokenizer(settings);
  settle_image_processor();
  if (model_->task == TaskKind::kClassify || model_->task == TaskKind::kNer) {
    read_head_files(*model_, loaded_.folder, settings);
  }
  const auto padding = model_->tokenizer ? std::optional(loaded_.padding_id) : std::nullopt;
  const auto image = model_->image ? std::optional(model_->image->format) : std::nullopt;
  backend_ = make_function_backend(loaded_.function, columns_, padding, image, settings.backend());
}

void OwnModel::settle_tokenizer(const JobOptions& settings) {
  Model& model = *model_;
  if (loaded_.tokenizer_folder) {
    loaded_.padding_id = add_named_tokenizer(model, *loaded_.tokenizer_folder);
  }
  refuse_unless(model.tokenizer != nullptr, "a model with a --tokenizer",
                {{"--max-length", settings.max_length.has_value()}});
  if (!model.tokenizer) return;
  if (settings.max_length || model.max_tokens == 0) {
    model.max_tokens = settings.max_length.value_or(kUsualMaxTokens);
    model.max_tokens_source = settings.max_length ? "--max-length" : "the default of --max-length";
  }
  if (model.max_tokens <=
      model.tokenizer->leading_special_tokens() + model.tokenizer->trailing_special_tokens()) {
    throw UsageError("the limit of {} tokens, from {}, leaves no room for text", model.max_tokens,
                     model.max_tokens_source);
  }
}

void OwnModel::settle_image_processor() {
  if (!loaded_.image_processor_folder) return;
  ModelFiles files;
  model_->image = read_image_processor(files, *loaded_.image_processor_folder);
  model_->files.insert(model_->files.end(), files.paths().begin(), files.paths().end());
  model_->max_tokens = 1;
}

JobOptions OwnModel::with_columns(JobOptions settings) const {
  const bool takes_columns = !model_->tokenizer && !model_->image;
  refuse_unless(
      takes_columns,
      fmt::format("a model that takes columns, but this one takes {}",
                  model_->image ? "images" : "text"),
      {{"--columns", settings.columns.has_value()}, {"--shapes", settings.shapes.has_value()}});
  if (!takes_columns) return settings;
  if (settings.column && settings.columns) throw UsageError("give --column or --columns, not both");
  if (settings.column) settings.columns = {*std::exchange(settings.column, std::nullopt)};
  if (!settings.columns) settings.columns = loaded_.input_names;
  return settings;
}

bool OwnModel::knows_results() const { return !columns_->is_learning(); }

std::shared_ptr<arrow::Array> OwnModel::sample_texts() {
  // Their lengths differ too much to share a batch, which exposes a result for each token.
  arrow::StringBuilder texts;
  check(texts.AppendValues({"a", "a b c d e f"}), "sample texts");
  return unwrap(texts.Finish(), "sample texts");
}

void OwnModel::settle_width() {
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

std::shared_ptr<const Task> OwnModel::make_task(const JobOptions& settings,
                                                bool drops_results) const {
  refuse_unless(loaded_.takes_prompt, "a model without a chat template",
                {{"--prompt", !settings.prompt.value_or("").empty()}});
  if (model_->task != TaskKind::kAuto && !drops_results) {
    return with_floats_from_column(stoker::make_task(model_, settings), model_->output_width,
                                   /*per_token=*/model_->task == TaskKind::kNer);
  }
  if (!drops_results) refuse_flags_of_other_tasks(*model_, settings);

  const std::vector<std::string> names = settings.columns.value_or(std::vector<std::string>());
  MakePreparer make_preparer;
  if (model_->tokenizer) {
    make_preparer = [model = model_] { return make_text_preparer(*model); };
  } else if (loaded_.prepare || settings.batch_format == BatchFormat::kArrow) {
    make_preparer = [names, prepare = loaded_.prepare, blames = blames_rows(settings.max_errors)] {
      return make_arrow_preparer(names, prepare, blames);
    };
  } else {
    make_preparer =
        [names, takes_text = loaded_.takes_text,
         shapes = parse_shapes(settings.shapes.value_or(std::vector<std::string>()), names)] {
          return make_tensor_preparer(names, shapes, takes_text);
        };
  }
  return make_function_task(std::move(make_preparer),
                            drops_results ? arrow::FieldVector() : columns_->fix_fields());
}

}  // namespace stoker
