#include "stoker/model/model.h"

#include <algorithm>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/model/foreign_heads.h"
#include "stoker/model/language_model.h"
#include "stoker/model/readers/checkpoint.h"
#include "stoker/model/readers/classifier.h"
#include "stoker/model/readers/nomic_bert.h"
#include "stoker/model/sentence_modules.h"
#include "stoker/model/static_model.h"
#include "stoker/model/tags.h"
#include "stoker/model/task_choice.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// A decoder may have 131,072 positions, and the RoPE tables and every lane's buffers grow with the
/// limit. So it is no higher than this, unless the user or sentence-transformers' module asks.
constexpr int kUsualDecoderTokens = 8192;

int longest_for_decoder(std::optional<int> asked, const JsonValue& saved) {
  const double wanted = asked ? *asked : saved ? saved.as_number() : 0;
  return static_cast<int>(std::clamp<double>(wanted, kUsualDecoderTokens, kNoWindow));
}

/// The limit that the reference would apply, but never more than the position table can serve.
/// `positions` is the most that may be asked for, which a decoder's tables need not reach.
void choose_length_limit(Model& model, std::optional<int> asked, const JsonValue& saved,
                         int positions) {
  const int most = model.transformer.max_tokens();
  const int least =
      model.tokenizer->leading_special_tokens() + model.tokenizer->trailing_special_tokens() + 1;
  if (most < least) throw ModelError("max_position_embeddings leaves no room for text");

  if (asked) {
    if (*asked < least || *asked > most) {
      throw UsageError("--max-length must be from {} to {} for this model, not {}", least,
                       positions, *asked);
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
  model.tokenizer = load_tokenizer(folder, {.lowercase = lowercase}, &model.changed_rules);
  for (const fs::path& file : model.tokenizer->files()) files.record(file);
  const int embedded = model.transformer.embeddings.words.rows;
  // Gemma's text models are published with a tokenizer whose last token stands for an image.
  const int spare = model.architecture == "gemma3_text" ? 1 : 0;
  if (model.tokenizer->vocabulary_size() > embedded + spare) {
    throw ModelError("{}: the tokenizer has {} tokens, but the model has embeddings for only {}",
                     folder.string(), model.tokenizer->vocabulary_size(), embedded);
  }
}

/// A model without a position table can read past max_position_embeddings, and the reference lets
/// it. stoker's tables end there.
void refuse_limit_past_positions(const Transformer& transformer, const JsonValue& saved) {
  constexpr double kNoLimit = 1e9;  // transformers saves 1e30.
  if (!saved || transformer.embeddings.positions) return;
  if (saved.as_number() > transformer.max_tokens() && saved.as_number() < kNoLimit) {
    saved.fail(fmt::format(
        "is past max_position_embeddings; give --max-length {} or less, or try --engine torch",
        transformer.max_tokens()));
  }
}

void refuse_adapter(const fs::path& folder) {
  if (!is_present(folder / "adapter_config.json")) return;
  throw ModelError(
      "{}: a PEFT adapter (adapter_config.json) is not supported; merge it into its base model and "
      "save that",
      folder.string());
}

void note_changed_rules(Model& model, const JsonValue& config,
                        const std::optional<SentenceModules>& modules) {
  if (model.task == TaskKind::kNer) note_tagging_rule(model.classifier.labels, model.changed_rules);
  if (model.architecture == "modernbert" && overrules_local_attention(config)) {
    model.changed_rules.insert("ModernBERT's sliding_window overrules local_attention");
  }
  const fs::path stem = modules ? fs::path(modules->encoder_options().origin()).stem() : "";
  if (stem == "sentence_albert_config" || stem == "sentence_xlnet_config") {
    model.changed_rules.insert(kOlderOptionsRule);
  }
}

bool holds_image_model(const fs::path& folder) {
  return !is_present(folder / "modules.json") &&
         find_architecture(JsonValue::read(folder / "config.json")).takes_images;
}

/// An embedding is the last state of the CLS token.
std::shared_ptr<const Model> load_image_model(const fs::path& folder, const ModelOptions& options) {
  ModelFiles files;
  const JsonValue config = files.json(folder / "config.json");
  const Architecture& architecture = find_architecture(config);

  auto model = std::make_shared<Model>();
  model->architecture = architecture.model_type;
  model->task = choose_image_task(config, options.task);
  model->image = read_image_processor(files, folder);
  const Weights weights(files, folder, architecture);
  weights.refuse_wrappers_head(options.task, model->task);
  const Checkpoint checkpoint{architecture, config, weights};
  Transformer& transformer = model->transformer;
  transformer = read_transformer(checkpoint, /*longest=*/0, model->image->format);
  if (model->task == TaskKind::kClassify) {
    model->classifier = add_classifier(transformer, checkpoint);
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

}  // namespace

std::shared_ptr<const Model> load_model(const fs::path& folder, const ModelOptions& options,
                                        const RenderTemplate& render) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw ModelError("{} is not a folder; a model is the folder that holds its config.json",
                     folder.string());
  }
  refuse_adapter(folder);
  refuse_foreign_head(folder, options.task);
  if (holds_static_model(folder)) return load_static_model(folder, options);
  if (holds_image_model(folder)) return load_image_model(folder, options);

  ModelFiles files;
  auto model = std::make_shared<Model>();
  model->task = choose_task(files, folder, options);
  std::optional<SentenceModules> modules;
  if (model->task == TaskKind::kEmbed || model->task == TaskKind::kRerank) {
    modules.emplace(files, folder, model->task);
  }
  const fs::path& encoder_folder = modules ? modules->encoder_folder() : folder;
  refuse_adapter(encoder_folder);

  const JsonValue config = files.json(encoder_folder / "config.json");
  const Architecture& architecture = find_architecture(config);
  const Weights weights(files, encoder_folder, architecture);
  weights.refuse_wrappers_head(options.task, model->task);
  const Checkpoint checkpoint{architecture, config, weights};
  // A decoder that is asked to embed gets the text as it is, without its chat template.
  const bool takes_plain_text = architecture.is_decoder() && options.task == TaskKind::kEmbed;
  const bool as_causal_lm = model->task != TaskKind::kEmbed && is_causal_lm(config);
  if (modules && !takes_plain_text && !as_causal_lm) modules->check_defaults(config, model->task);
  if (model->task == TaskKind::kRerank) modules->check_scoring(as_causal_lm);
  if (options.task == TaskKind::kAuto && modules && !modules->are_listed()) {
    refuse_unstated_head(config, weights);
  }
  model->architecture = architecture.model_type;
  JsonValue saved_limit = modules ? modules->max_length() : JsonValue();
  model->transformer =
      read_transformer(checkpoint, longest_for_decoder(options.max_length, saved_limit));
  if (model->task == TaskKind::kEmbed) {
    model->embedding = modules->add_to(model->transformer, config, files);
  } else if (model->task == TaskKind::kNer) {
    model->classifier = add_token_classifier(model->transformer, checkpoint);
  } else if (!as_causal_lm) {
    model->classifier = add_classifier(model->transformer, checkpoint);
    model->closing_padding_id = read_closing_padding_id(checkpoint);
    if (modules) model->reranker = modules->reranker(config, model->transformer.output_width());
  }

  add_tokenizer(*model, files, encoder_folder, modules && modules->lowercases());
  if (as_causal_lm && modules) add_yes_no_reranking(*model, checkpoint, files, *modules, render);
  if (as_causal_lm && !modules) add_label_scoring(*model, checkpoint, files, folder, render);
  model->output_width = model->transformer.output_width();
  // sentence-transformers lowers the tokenizer's limit to max_position_embeddings by itself.
  const bool is_lowered = modules && !saved_limit;
  if (!saved_limit) saved_limit = tokenizer_length_limit(files, encoder_folder);
  if (architecture.family == Family::kNomicBert) {
    saved_limit = lower_nomic_limit(config, saved_limit, is_lowered);
  }
  const int positions = architecture.is_decoder() ? config["max_position_embeddings"].as_size()
                                                  : model->transformer.max_tokens();
  choose_length_limit(*model, options.max_length, saved_limit, positions);
  if (!options.max_length) {
    if (model->max_tokens_source == "config.json" && model->max_tokens < positions) {
      model->max_tokens_source = "the default for a decoder";
    } else if (!is_lowered) {
      refuse_limit_past_positions(model->transformer, saved_limit);
    }
    if (modules) modules->check_length_limit(model->max_tokens);
  }
  note_changed_rules(*model, config, modules);

  model->files = files.paths();
  model->transformer.storage = model->weight_files = files.weight_files();
  return model;
}

}  // namespace stoker
