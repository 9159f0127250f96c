#include "stoker/model/image_model.h"

#include "stoker/base/error.h"
#include "stoker/model/readers/classifier.h"
#include "stoker/model/readers/read_transformer.h"
#include "stoker/model/task_choice.h"

namespace stoker {
namespace {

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

}  // namespace

bool holds_image_model(const std::filesystem::path& folder) {
  return !is_present(folder / "modules.json") &&
         find_architecture(JsonValue::read(folder / "config.json")).takes_images;
}

std::shared_ptr<const Model> load_image_model(const std::filesystem::path& folder,
                                              const ModelOptions& options) {
  ModelFiles files;
  const JsonValue config = files.json(folder / "config.json");
  const Architecture& architecture = find_architecture(config);

  auto model = std::make_shared<Model>();
  model->architecture = architecture.model_type;
  model->task = choose_image_task(config, options.task);
  model->image = read_image_processor(files, folder);
  const Weights weights(files, folder, std::string(architecture.prefix));
  Transformer& transformer = model->transformer;
  transformer = read_transformer(architecture, config, weights, model->image->format);
  if (model->task == TaskKind::kClassify) {
    model->classifier = add_classifier(transformer, architecture, config, weights);
  } else {
    if (options.task == TaskKind::kAuto) refuse_unstated_head(config, weights);
    transformer.pooling = {Pooling::kCls};
    model->embedding.width = transformer.output_width();
  }

  model->output_width = transformer.output_width();
  model->max_tokens = transformer.max_tokens();
  model->files = files.paths();
  transformer.storage = model->weight_files = files.weight_files();
  return model;
}

}  // namespace stoker
