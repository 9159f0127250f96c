#include "stoker/model/model.h"

#include <optional>

#include "stoker/base/error.h"
#include "stoker/model/classifier.h"
#include "stoker/model/encoder.h"
#include "stoker/model/picture_model.h"
#include "stoker/model/sentence_modules.h"
#include "stoker/model/task_choice.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// The limit that the reference would apply, but never more than the position table can serve.
void choose_length_limit(Model& model, std::optional<int> asked, const JsonValue& saved) {
  const int most = model.network.max_tokens();
  const int least =
      model.tokenizer->leading_special_tokens() + model.tokenizer->trailing_special_tokens() + 1;
  if (most < least) throw ModelError("max_position_embeddings leaves no room for text");

  if (asked) {
    if (*asked < least || *asked > most) {
      throw UsageError("--max-length must be from {} to {} for this model, not {}", least, most,
                       *asked);
    }
    model.max_tokens = *asked;
    model.max_tokens_source = "--max-length";
  } else if (saved && saved.as_number() <= most) {  // transformers saves "no limit" as 1e30.
    if (saved.as_number() < least) saved.fail("leaves no room for text; set --max-length");
    model.max_tokens = static_cast<int>(saved.as_number());
    model.max_tokens_source = fs::path(saved.origin()).filename().string();
  } else {
    model.max_tokens = most;
    model.max_tokens_source = "config.json";
  }
}

JsonValue tokenizer_length_limit(ModelFiles& files, const fs::path& folder) {
  const JsonValue config = files.optional_json(folder / "tokenizer_config.json");
  return config["model_max_length"] ? config["model_max_length"] : config["max_len"];
}

void add_tokenizer(Model& model, ModelFiles& files, const fs::path& folder, bool lowercase) {
  model.tokenizer = load_tokenizer(folder, {.lowercase = lowercase});
  for (const fs::path& file : model.tokenizer->files()) files.record(file);
  const int embedded = model.network.embeddings.words.rows;
  if (model.tokenizer->vocabulary_size() > embedded) {
    throw ModelError("{}: the tokenizer has {} tokens, but the model has embeddings for only {}",
                     folder.string(), model.tokenizer->vocabulary_size(), embedded);
  }
}

}  // namespace

std::shared_ptr<const Model> load_model(const fs::path& folder, const Settings& settings) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw ModelError("{} is not a folder; a model is the folder that holds its config.json",
                     folder.string());
  }
  if (is_present(folder / "adapter_config.json")) {
    throw ModelError(
        "{}: a PEFT adapter (adapter_config.json) is not supported; merge it into its "
        "base model and save that",
        folder.string());
  }

  if (holds_picture_model(folder)) return load_picture_model(folder, settings);

  ModelFiles files;
  auto model = std::make_shared<Model>();
  model->task = choose_task(files, folder, settings);
  std::optional<SentenceModules> modules;
  if (model->task == TaskKind::kEmbed || model->task == TaskKind::kRerank) {
    modules.emplace(files, folder, model->task);
  }
  const fs::path& encoder_folder = modules ? modules->encoder_folder() : folder;

  const JsonValue config = files.json(encoder_folder / "config.json");
  const Architecture& architecture = find_architecture(config);
  const Weights weights(files, encoder_folder, std::string(architecture.prefix));
  model->architecture = architecture.model_type;
  model->network = read_encoder(architecture, config, weights);
  if (model->task == TaskKind::kEmbed) {
    model->embedding = modules->add_to(model->network, files);
  } else if (model->task == TaskKind::kNer) {
    model->classifier = add_token_classifier(model->network, architecture, config, weights);
  } else {
    model->classifier = add_classifier(model->network, architecture, config, weights);
  }

  model->output_width = model->network.output_width();
  if (model->task == TaskKind::kRerank)
    model->reranker = modules->reranker(config, model->output_width);

  add_tokenizer(*model, files, encoder_folder, modules && modules->lowercases());
  JsonValue saved_limit = modules ? modules->max_length() : JsonValue();
  if (!saved_limit) saved_limit = tokenizer_length_limit(files, encoder_folder);
  choose_length_limit(*model, settings.max_length, saved_limit);

  model->files = files.paths();
  model->network.storage = model->weight_files = files.weight_files();
  return model;
}

}  // namespace stoker
