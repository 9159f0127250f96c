#include "stoker/model/language_model.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/error.h"
#include "stoker/model/chat_template.h"
#include "stoker/text/tokenizer_spec.h"

namespace stoker {
namespace {

/// Where a model that is tied was saved with a head all the same, transformers reads that.
Tensor read_lm_head(const Transformer& transformer, const Checkpoint& checkpoint) {
  const auto& [architecture, config, weights] = checkpoint;
  if (!transformer.attention().mask.causal) {
    config[config["is_causal"] ? "is_causal" : "use_bidirectional_attention"].fail(
        "gives the model two-way attention, so it cannot score an answer");
  }
  const Tensor& words = transformer.embeddings.words;
  const bool is_tied =
      config["tie_word_embeddings"].bool_or(architecture.family == Family::kGemma3);
  if (is_tied && !weights.has("lm_head.weight")) return words;
  return weights.matrix("lm_head.weight", words.rows, words.columns);
}

/// The ids of yes and, if the score depends on it, of no.
std::vector<int> find_yes_and_no(const Model& model, ModelFiles& files,
                                 const SentenceModules& modules) {
  const int highest = model.transformer.embeddings.words.rows - 1;
  std::vector<int> ids;
  if (modules.are_listed()) {
    const JsonValue config = files.json(modules.modules().back().folder / "config.json");
    config["module_input_name"].refuse_unless("causal_logits");
    ids.push_back(static_cast<int>(config["true_token_id"].as_integer(0, highest)));
    if (const JsonValue id = config["false_token_id"]) {
      ids.push_back(static_cast<int>(id.as_integer(0, highest)));
    }
    return ids;
  }
  for (const char* word : {"yes", "no"}) {
    const std::optional<int32_t> id = model.tokenizer->spec()->find_id(word);
    if (!id || *id > highest) {
      throw ModelError("{}: the tokenizer has no token '{}', which --task rerank reads",
                       modules.encoder_folder().string(), word);
    }
    ids.push_back(*id);
  }
  return ids;
}

/// As sentence-transformers gives a pair to the template.
Conversation pair_by_roles(const JsonValue& options, const std::string& source) {
  const JsonValue arguments = options["processing_kwargs"]["chat_template"];
  Conversation pair{.messages = {{"query", Conversation::placeholder(RerankerConfig::kQuery)},
                                 {"document", Conversation::placeholder(RerankerConfig::kPassage)}},
                    .contents = 2,
                    .add_generation_prompt = arguments["add_generation_prompt"].bool_or(false),
                    .enable_thinking = std::nullopt};
  if (const JsonValue thinks = arguments["enable_thinking"])
    pair.enable_thinking = thinks.as_bool();
  for (const char* sign : {"content[0]", ".type", "'type'", "\"type\"", "message.content["}) {
    pair.is_structured = pair.is_structured || source.find(sign) != std::string::npos;
  }
  if (const JsonValue format = options["modality_config"]["message"]["format"]) {
    pair.is_structured = format.as_string() == "structured";
  }
  return pair;
}

/// A template for chats drops a role that it does not know, or prints it as it would any other.
bool is_made_for_pairs(const ChatTemplate& chat, Conversation pair) {
  for (const auto& [role, placeholder] : pair.messages) {
    if (!chat.shows(pair, placeholder)) return false;
  }
  pair.messages.push_back({"stoker_role", "text"});
  return !chat.shows(pair, pair.messages.back().role);
}

/// The conversation in the model card of Qwen3-Reranker.
Conversation pair_as_question(std::string_view instruction, int contents) {
  return {
      .messages = {{"system",
                    "Judge whether the Document meets the requirements based on the Query and "
                    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\"."},
                   {"user", fmt::format("<Instruct>: {}\n<Query>: {}\n<Document>: {}", instruction,
                                        Conversation::placeholder(RerankerConfig::kQuery),
                                        Conversation::placeholder(RerankerConfig::kPassage))}},
      .contents = contents};
}

void add_pair_formats(Model& model, const ChatTemplate& chat, const SentenceModules& modules) {
  const std::string instruction = Conversation::placeholder(RerankerConfig::kInstruction);
  Conversation pair = pair_by_roles(modules.encoder_options(), chat.source());
  if (!modules.are_listed() && !is_made_for_pairs(chat, pair)) {
    model.chat = chat.format(pair_as_question(
        "Given a web search query, retrieve relevant passages that answer the query", 2));
    model.reranker.instructed = chat.format(pair_as_question(instruction, 3));
    return;
  }
  model.chat = chat.format(pair);
  pair.messages.insert(pair.messages.begin(), {"system", instruction});
  pair.contents = 3;
  if (chat.shows(pair, instruction)) model.reranker.instructed = chat.format(pair);
}

}  // namespace

void add_label_scoring(Model& model, const Checkpoint& checkpoint, ModelFiles& files,
                       const std::filesystem::path& folder, const RenderTemplate& render) {
  model.transformer.pooling = {Pooling::kLast};
  model.transformer.lm_head.weight = read_lm_head(model.transformer, checkpoint);
  const auto chat =
      ChatTemplate::read(files, folder, model.tokenizer->spec()->named_tokens, render);
  model.chat =
      chat ? chat->format({.messages = {{"user", Conversation::placeholder(0)}}}) : ChatFormat();
}

void add_yes_no_reranking(Model& model, const Checkpoint& checkpoint, ModelFiles& files,
                          const SentenceModules& modules, const RenderTemplate& render) {
  Transformer& transformer = model.transformer;
  const Tensor head = read_lm_head(transformer, checkpoint);
  const std::vector<int> ids = find_yes_and_no(model, files, modules);
  std::vector<float> yes(head.columns);
  std::vector<float> no(head.columns);
  head.read_rows(ids.front(), 1, yes.data());
  if (ids.size() > 1) head.read_rows(ids.back(), 1, no.data());
  std::ranges::transform(yes, no, yes.begin(), std::minus());
  transformer.pooling = {Pooling::kLast};
  transformer.head = {{.linear = {transformer.keep(std::move(yes), 1), {}}}};

  model.reranker = modules.reranker(checkpoint.config, /*outputs=*/1);
  model.reranker.saved_prompts = modules.prompts().prompts;
  // Without this modality, sentence-transformers gives the model a plain pair.
  if (modules.are_listed() && !modules.encoder_options()["modality_config"]["message"]) return;
  const auto chat = ChatTemplate::read(files, modules.encoder_folder(),
                                       model.tokenizer->spec()->named_tokens, render);
  if (!chat) {
    throw ModelError("{} has no chat template, which --task rerank would put each pair in",
                     modules.encoder_folder().string());
  }
  add_pair_formats(model, *chat, modules);
}

}  // namespace stoker
