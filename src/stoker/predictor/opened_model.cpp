#include "stoker/predictor/opened_model.h"

#include <algorithm>
#include <utility>

#include "stoker/model/foreign_heads.h"
#include "stoker/options/named_models.h"
#include "stoker/predictor/external_model.h"
#include "stoker/predictor/image_input.h"
#include "stoker/task/make_task.h"
#include "stoker/task/windows.h"

namespace stoker {
namespace {

bool model_is_folder(const ModelOptions& options) {
  std::error_code ignored;
  return std::filesystem::is_directory(options.model, ignored);
}

ModelSource source_of(const ModelOptions& options, const std::filesystem::path& folder,
                      const Hooks& hooks) {
  if (const auto told = hooks.sources.find(options.name); told != hooks.sources.end())
    return told->second;
  if (names_function(options)) return {options.model, options.version.value_or("")};
  if (model_is_folder(options) || names_onnx_file(options)) return {options.model};
  // The Hub's cache names a snapshot's folder after its commit.
  return {options.model, folder.filename()};
}

/// For the options that depend on who runs the model, which is known without reading it.
void restrict_to_kind(ModelOptions& options) {
  const auto only_for = [&](bool apply, std::string_view purpose,
                            std::initializer_list<FlagUse> flags) {
    restrict_flags(options, apply, purpose, flags);
  };
  const bool is_function = names_function(options);
  const bool is_users = is_function || names_onnx_file(options);
  const auto is_arrow = [&] { return options.batch_format == BatchFormat::kArrow; };
  only_for(!is_users, "a transformers model, on the Hub or in a folder",
           {{"--engine torch", options.engine == Engine::kTorch},
            {"--revision", options.revision.has_value()}});
  only_for(!model_is_folder(options),
           fmt::format("a model on the Hub, but {} is a folder", options.model),
           {{"--revision", options.revision.has_value()}});
  only_for(options.engine == Engine::kTorch, "--engine torch",
           {{"--trust-remote-code", options.trust_remote_code}});
  only_for(is_users, "a --model that is an ONNX file or package.module:factory",
           {{"--tokenizer", options.tokenizer.has_value()},
            {"--columns", options.columns.has_value()},
            {"--shapes", options.shapes.has_value()},
            {"--returns", options.returns.has_value()}});
  only_for(is_external(options), "--engine torch, an ONNX file or package.module:factory",
           {{"--image-processor", options.image_processor.has_value()}});
  only_for(is_function, "a --model that is package.module:factory",
           {{"--prepare", options.prepare.has_value()}, {"--batch-format arrow", is_arrow()}});
  only_for(!is_function, "a transformers model or an ONNX file; a function's results are its own",
           {{"--task", options.task != TaskKind::kAuto}});
  only_for(!options.image_processor, "a model without --image-processor",
           {{"--tokenizer", options.tokenizer.has_value()}});
  only_for(!options.tokenizer && !options.image_processor,
           "a model without --tokenizer or --image-processor",
           {{"--prepare", options.prepare.has_value()},
            {"--batch-format", options.batch_format != BatchFormat::kAuto}});
  only_for(!is_arrow() && !options.prepare, "tensors, not for Arrow batches or --prepare",
           {{"--shapes", options.shapes.has_value()},
            {"--batch-format tensors", options.batch_format == BatchFormat::kTensors}});
  only_for(!is_external(options), "stoker's own engine",
           {{"--trivial", options.trivial},
            {"--precision int16", options.precision == Precision::kInt16},
            {"--precision int8", options.precision == Precision::kInt8}});
  only_for(!is_users, "a transformers model, unless it is given to one model",
           {{"--precision",
             options.precision != Precision::kAuto && options.inherited.contains("precision")}});
  only_for(options.precision == Precision::kInt8, "--precision int8",
           {{"--min-agreement", options.min_agreement.has_value()}});
}

}  // namespace

void check_model_options(const ModelOptions& options, const Hooks& hooks) {
  if (is_external(options)) {
    if (hooks.load_function) return;
    throw ModelError("--model {} needs Python; use the stoker command of the Python package",
                     options.model);
  }
  if (model_is_folder(options) || hooks.resolve_model) return;
  throw ModelError(
      "--model {} is not a folder; only the stoker command of the Python package downloads models",
      options.model);
}

std::filesystem::path find_model_folder(const ModelOptions& options, const Hooks& hooks) {
  return model_is_folder(options) ? std::filesystem::path(options.model)
                                  : hooks.resolve_model(options);
}

OpenedModel::OpenedModel(const ModelOptions& options, const RuntimeOptions& runtime,
                         const Hooks& hooks)
    : options_(options), instruction_set_(runtime.instruction_set) {
  naming_model(options.name, [&] {
    check_model_options(options, hooks);
    if (is_external(options)) external_ = std::make_shared<ExternalModel>(options, runtime, hooks);
    folder_ = external_ ? external_->folder() : find_model_folder(options, hooks);
    if (options.engine == Engine::kTorch) refuse_foreign_head(folder_, options.task);
    model_ = external_ ? external_->model() : load_model(folder_, options, hooks.render_template);
  });
  source_ = source_of(options, folder_, hooks);
  version_ = ModelVersion(*model_);
  throw_if_thread_cancelled();
}

bool OpenedModel::needs_sample() const { return external_ && !external_->knows_results(); }

ModelSettings OpenedModel::resolve(ModelOptions options) const {
  ModelSettings settings{.task = model_->task, .max_length_source = model_->max_tokens_source};
  if (model_->tokenizer) settings.max_length = model_->max_tokens;
  settings.window_overlap =
      naming_model(options.name, [&] { return choose_window_overlap(*model_, options); });
  if (model_->image) settings.max_pixels = options.max_pixels.value_or(kDefaultMaxPixels);
  // A user's function may be random, or have effects.
  settings.reuse = options.reuse.value_or(!names_function(options));
  settings.source = source_;
  settings.options = std::move(options);
  return settings;
}

std::shared_ptr<const Task> OpenedModel::make_task(const ModelSettings& own, const Settings& run,
                                                   bool drops_results) const {
  return naming_model(options_.name, [&] {
    auto task = external_ ? external_->make_task(own, blames_rows(run.max_errors), drops_results)
                          : stoker::make_task(model_, own.options);
    return reading_images(std::move(task), *model_, own.options, instruction_set_,
                          run.lists_images);
  });
}

std::vector<ModelOptions> applicable_options(const PredictorOptions& job,
                                             const OpenedModels& opened) {
  std::vector<ModelOptions> models = models_of(job);
  for (size_t index = 0; index < models.size(); ++index) {
    ModelOptions& options = models[index];
    naming_model(options.name, [&] {
      restrict_to_kind(options);
      if (index >= opened.size() || !opened[index]) return;
      if (opened[index]->external()) opened[index]->external()->restrict(options);
      restrict_to_model(opened[index]->model(), options);
    });
  }
  require_defaults_used(models);
  if (job.instruction_set != InstructionSet::kAuto && std::ranges::all_of(models, is_external)) {
    throw UsageError("--instruction-set is for stoker's own engine");
  }
  return models;
}

}  // namespace stoker
