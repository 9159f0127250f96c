#include "stoker/model/sentence_modules.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>
#include <fnmatch.h>

#include "stoker/base/error.h"
#include "stoker/model/readers/architecture.h"
#include "stoker/model/task_choice.h"
#include "stoker/model/weights.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// For a reranker with a chat template.
constexpr std::string_view kPromptAdvice =
    "use --task classify on a column that holds the formatted prompt";

std::string class_name(const std::string& dotted) { return dotted.substr(dotted.rfind('.') + 1); }

void check_chain(const JsonValue& list, const std::vector<SentenceModule>& modules) {
  for (size_t index = 0; index < modules.size(); ++index) {
    const std::string& name = modules[index].name;
    const bool fits = index == 0   ? name == "Transformer"
                      : index == 1 ? name == "Pooling"
                                   : name == "Dense" || name == "Normalize" || name == "Dropout";
    if (!fits || !modules[index].is_standard) {
      modules[index].type.refuse(
          "the modules must be Transformer, Pooling, then any of Dense, Normalize and Dropout");
    }
  }
  if (modules.size() < 2) list.fail("must list a Transformer and a Pooling module");
}

bool has_logit_score(const std::vector<SentenceModule>& modules) {
  return modules.size() == 2 && modules.back().name == "LogitScore";
}

void check_cross_encoder_chain(const JsonValue& list, const std::vector<SentenceModule>& modules) {
  if ((modules.size() != 1 && !has_logit_score(modules)) || modules.front().name != "Transformer" ||
      !std::ranges::all_of(modules, &SentenceModule::is_standard)) {
    list.fail("must list a Transformer module alone or with a LogitScore, for --task rerank");
  }
}

void refuse_keys_but(const JsonValue& object, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : object.members()) {
    if (value && std::ranges::find(known, key) == known.end()) value.refuse();
  }
}

/// Refuses the options of a Transformer module that would change its token vectors.
void check_encoder_options(const JsonValue& options, bool reranks, bool scores_logits) {
  refuse_keys_but(options,
                  {"transformer_task", "module_output_name", "modality_config", "processing_kwargs",
                   "config_args", "config_kwargs", "model_args", "model_kwargs", "tokenizer_args",
                   "processor_kwargs", "max_seq_length", "query_length", "document_length",
                   "do_lower_case", "unpad_inputs", "backend"});
  options["transformer_task"].refuse_unless(scores_logits ? "text-generation"
                                            : reranks     ? "sequence-classification"
                                                          : "feature-extraction");
  options["module_output_name"].refuse_unless(scores_logits ? "causal_logits"
                                              : reranks     ? "scores"
                                                            : "token_embeddings");

  const JsonValue modalities = options["modality_config"];
  if (const JsonValue message = modalities["message"]; message && !scores_logits) {
    message.fail(fmt::format(
        "puts each text in the chat template, which is not supported; {}",
        reranks ? kPromptAdvice : "remove it to embed the text as it is, or try --engine torch"));
  }
  refuse_keys_but(modalities, {"text", "message"});
  for (const JsonValue& modality : {modalities["text"], modalities["message"]}) {
    modality["method"].refuse_unless("forward");
    modality["method_output_name"].refuse_unless(reranks ? "logits" : "last_hidden_state");
  }

  refuse_keys_but(options["processing_kwargs"], {"text", "chat_template"});
  if (const JsonValue chat = options["processing_kwargs"]["chat_template"]; chat && !scores_logits)
    chat.refuse();
  refuse_keys_but(options["processing_kwargs"]["chat_template"],
                  {"add_generation_prompt", "enable_thinking"});
  refuse_keys_but(options["processing_kwargs"]["text"], {"max_length", "padding"});
  for (const char* key : {"config_args", "config_kwargs", "model_args", "model_kwargs"}) {
    refuse_keys_but(options[key], {"trust_remote_code", "dtype", "torch_dtype", "use_safetensors",
                                   "attn_implementation", "add_pooling_layer"});
  }
  for (const char* key : {"tokenizer_args", "processor_kwargs"}) {
    refuse_keys_but(options[key], {"trust_remote_code", "use_fast", "model_max_length"});
  }
}

struct PoolingName {
  Pooling mode;
  std::string_view name;  ///< A value of `pooling_mode`.
  std::string_view flag;  ///< The key that older versions set to true instead.
};

/// In the order in which the modes that flags select are concatenated.
constexpr auto kPoolingNames = std::to_array<PoolingName>({
    {Pooling::kCls, "cls", "pooling_mode_cls_token"},
    {Pooling::kMax, "max", "pooling_mode_max_tokens"},
    {Pooling::kMean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::kMeanSqrtLength, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::kWeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::kLast, "lasttoken", "pooling_mode_lasttoken"},
});

std::vector<Pooling> read_pooling(const JsonValue& config) {
  std::vector<Pooling> modes;
  const JsonValue named = config["pooling_mode"];
  if (!named) {
    for (const PoolingName& known : kPoolingNames) {
      if (config[known.flag].bool_or(false)) modes.push_back(known.mode);
    }
    return modes.empty() ? std::vector{Pooling::kMean} : modes;
  }
  for (const JsonValue& name : named.is_string() ? std::vector{named} : named.elements()) {
    const auto* known = std::ranges::find(kPoolingNames, name.as_string(), &PoolingName::name);
    if (known == kPoolingNames.end()) name.refuse();
    modes.push_back(known->mode);
  }
  if (modes.empty() || modes.size() > kPoolingNames.size()) named.fail("must list 1 to 6 modes");
  return modes;
}

/// Refuses a module that works on anything but the pooled vector.
void check_works_on_sentence(const JsonValue& config) {
  config["module_input_name"].refuse_unless("sentence_embedding");
  config["module_output_name"].refuse_unless("sentence_embedding");
}

Activation read_torch_activation(const JsonValue& setting, Activation otherwise) {
  using enum Activation;
  if (!setting) return otherwise;
  static const std::map<std::string_view, Activation> kClasses = {
      {"Identity", kIdentity}, {"Tanh", kTanh}, {"ReLU", kRelu},
      {"GELU", kGelu},         {"SiLU", kSilu}, {"Sigmoid", kSigmoid}};
  const std::string dotted = setting.as_string();
  const auto known = kClasses.find(class_name(dotted));
  if (!dotted.starts_with("torch.nn.") || known == kClasses.end()) setting.refuse();
  return known->second;
}

HeadStep read_dense(ModelFiles& files, const fs::path& folder, int inputs) {
  const JsonValue config = files.json(folder / "config.json");
  check_works_on_sentence(config);
  if (config["use_residual"].is_set()) config["use_residual"].refuse();
  if (config["in_features"].as_size() != inputs) {
    config["in_features"].fail(fmt::format("must be {}, the width of the module before", inputs));
  }
  const int outputs = config["out_features"].as_size();

  HeadStep step;
  step.activation = read_torch_activation(config["activation_function"], Activation::kTanh);
  const Weights weights(files, folder);
  step.linear.weight = weights.matrix("linear.weight", outputs, inputs);
  if (config["bias"].bool_or(true)) step.linear.bias = weights.vector("linear.bias", outputs);
  return step;
}

}  // namespace

JsonValue read_encoder_options(ModelFiles& files, const fs::path& folder) {
  for (const char* name : kEncoderOptionFiles) {
    JsonValue options = files.optional_json(folder / name);
    if (options.is_set()) return options;
  }
  return {};
}

std::vector<SentenceModule> read_modules(const JsonValue& list, const fs::path& folder) {
  std::vector<SentenceModule> modules;
  for (const JsonValue& entry : list.elements()) {
    const std::string type = entry["type"].as_string();
    modules.push_back({entry["type"], class_name(type), type.starts_with("sentence_transformers."),
                       path_within(folder, entry["path"])});
  }
  return modules;
}

PoolingConfig::PoolingConfig(const JsonValue& config)
    : modes(read_pooling(config)), includes_prompt(config["include_prompt"].bool_or(true)) {}

SentenceModules::SentenceModules(ModelFiles& files, const fs::path& folder)
    : folder_(folder),
      list_(files.optional_json(folder / "modules.json")),
      modules_(read_modules(list_, folder)),
      encoder_folder_(modules_.empty() ? folder : modules_.front().folder),
      model_options_(files.optional_json(folder / "config_sentence_transformers.json")),
      encoder_options_(read_encoder_options(files, encoder_folder_)) {}

SentenceModules::SentenceModules(ModelFiles& files, const fs::path& folder, TaskKind task)
    : SentenceModules(files, folder) {
  if (!is_present(folder / "modules.json")) {
    check_embedder();
    check_not_lost();
    return;
  }
  const bool reranks = task == TaskKind::kRerank;
  model_options_["model_type"].refuse_unless(reranks ? "CrossEncoder" : "SentenceTransformer");
  (reranks ? check_cross_encoder_chain : check_chain)(list_, modules_);
  check_encoder_options(encoder_options_, reranks, has_logit_score(modules_));
}

void SentenceModules::check_scoring(bool is_language_model) const {
  if (are_listed() && has_logit_score(modules_) != is_language_model) {
    list_.fail("must have a LogitScore module for a ...ForCausalLM, and for no other model");
  }
}

void SentenceModules::check_embedder() const {
  const JsonValue type = model_options_["model_type"];
  if (type && type.as_string() != "SentenceTransformer" && !is_cross_encoder()) {
    type.refuse("stoker embeds a row as one dense vector, so run this model with stoker.wrap");
  }
  constexpr std::string_view kAdvice =
      "it treats queries and documents differently, so run encode_query or encode_document with "
      "stoker.wrap";
  for (const SentenceModule& module : modules_) {
    if (module.name == "Router" || module.name == "Asym") module.type.refuse(kAdvice);
  }
  if (const JsonValue expansion = encoder_options_["query_expansion"]; expansion.is_set()) {
    expansion.refuse(kAdvice);
  }
}

void SentenceModules::check_not_lost() const {
  if (!modules_.empty()) return;
  std::set<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder_, ignored)) {
    names.insert(entry.path().filename().string());
  }
  for (const char* pattern :
       {"config_sentence_transformers.json", "[0-9]*_*Pooling", "sentence_*_config.json"}) {
    for (const std::string& name : names) {
      if (fnmatch(pattern, name.c_str(), 0) != 0) continue;
      throw ModelError(
          "{} has {} but no modules.json, which says how sentence-transformers computes its "
          "results; "
          "restore that file or, to run the bare transformers model, use a copy without {}",
          folder_.string(), name, name);
    }
  }
}

JsonValue SentenceModules::max_length() const {
  for (const JsonValue& limit : {encoder_options_["processing_kwargs"]["text"]["max_length"],
                                 encoder_options_["tokenizer_args"]["model_max_length"],
                                 encoder_options_["processor_kwargs"]["model_max_length"]}) {
    if (limit) return limit;
  }
  return encoder_options_["max_seq_length"];
}

void SentenceModules::check_length_limit(int max_tokens) const {
  for (const auto& [key, texts] :
       {std::pair{"query_length", "queries"}, {"document_length", "documents"}}) {
    if (const JsonValue length = encoder_options_[key]; length && length.as_size() != max_tokens) {
      length.fail(fmt::format(
          "cuts only some texts at {0} tokens, and stoker cannot tell queries from documents; give "
          "--max-length, which is {0} for {1}",
          length.as_size(), texts));
    }
  }
}

EmbeddingConfig SentenceModules::prompts() const {
  EmbeddingConfig result;
  // sentence-transformers gives every model these two.

  result.prompts = {{"query", ""}, {"document", ""}};
  for (const auto& [name, prompt] : model_options_["prompts"].members()) {
    result.prompts[name] = prompt.string_or("");
  }
  if (const JsonValue name = model_options_["default_prompt_name"]) {
    const auto found = result.prompts.find(name.as_string());
    if (found == result.prompts.end()) name.fail("is not one of the prompts");
    result.default_prompt = found->second;
  }
  return result;
}

std::optional<int> SentenceModules::truncate_dim() const {
  const JsonValue kept = model_options_["truncate_dim"];
  return kept ? std::optional(kept.as_size()) : std::nullopt;
}

void SentenceModules::check_defaults(const JsonValue& config, TaskKind task) const {
  if (are_listed()) return;
  if (is_language_model(config)) {
    config["architectures"].elements().front().refuse(
        "it is pooled by its last token, so try --engine torch");
  }
  const fs::path tokenizer = folder_ / "tokenizer_config.json";
  if (is_present(folder_ / "chat_template.jinja") ||
      (is_present(tokenizer) && JsonValue::read(tokenizer)["chat_template"])) {
    std::string advice;
    if (task == TaskKind::kRerank) {
      advice = fmt::format("; {}", kPromptAdvice);
    } else if (find_architecture(config).is_decoder()) {
      advice = "; --task embed would leave it out";
    }
    throw ModelError(
        "{}: the tokenizer's chat_template, which sentence-transformers would put each text in, is "
        "not supported{}",
        folder_.string(), advice);
  }
}

EmbeddingConfig SentenceModules::add_to(Transformer& transformer, const JsonValue& config,
                                        ModelFiles& files) const {
  EmbeddingConfig result = prompts();
  const bool reads_last = is_language_model(config) && config["is_causal"].bool_or(true);
  transformer.pooling = {reads_last ? Pooling::kLast : Pooling::kMean};
  for (const auto& [type, name, is_standard, folder] : modules_) {
    if (name == "Pooling") {
      const PoolingConfig pooling(files.json(folder / "config.json"));
      transformer.pooling = pooling.modes;
      result.pools_prompt = pooling.includes_prompt;
    } else if (name == "Dense") {
      transformer.head.push_back(read_dense(files, folder, transformer.output_width()));
    } else if (name == "Normalize") {
      check_works_on_sentence(files.optional_json(folder / "config.json"));
      transformer.head.emplace_back();
    }
  }

  result.width = transformer.output_width();
  result.normalizes = !transformer.head.empty() && transformer.head.back().normalizes();
  result.width = std::min(result.width, truncate_dim().value_or(result.width));
  return result;
}

EmbeddingConfig SentenceModules::for_static_embedding(ModelFiles& files) const {
  model_options_["model_type"].refuse_unless("SentenceTransformer");
  EmbeddingConfig result = prompts();
  for (size_t index = 1; index < modules_.size(); ++index) {
    const auto& [type, name, is_standard, folder] = modules_[index];
    if (name != "Normalize" || !is_standard) {
      type.refuse("only Normalize may follow a StaticEmbedding; try --engine torch");
    }
    check_works_on_sentence(files.optional_json(folder / "config.json"));
    result.normalizes = true;
  }
  return result;
}

RerankerConfig SentenceModules::reranker(const JsonValue& config, int outputs) const {
  // Each place is that of a later version, and overrules the one before.
  Activation activation = outputs == 1 ? Activation::kSigmoid : Activation::kIdentity;
  for (const JsonValue& saved :
       {config["sbert_ce_default_activation_function"],
        config["sentence_transformers"]["activation_fn"], model_options_["activation_fn"]}) {
    activation = read_torch_activation(saved, activation);
    if (activation != Activation::kSigmoid && activation != Activation::kIdentity &&
        activation != Activation::kTanh) {
      saved.refuse("--task rerank applies Identity, Sigmoid or Tanh");
    }
  }
  return {.prompt = prompts().default_prompt, .activation = activation};
}

}  // namespace stoker
