#pragma once

// The one reader of what sentence-transformers saves beside a model, for every engine.

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/model/model.h"
#include "stoker/model/model_files.h"

namespace stoker {

/// As base/changed_rules.h describes them.
inline constexpr const char* kOlderOptionsRule =
    "sentence_bert_config.json counts under each of its older names";

/// Early versions named the Transformer module's options file after the architecture. They are
/// tried in this order.
inline constexpr std::array kEncoderOptionFiles = {
    "sentence_bert_config.json",       "sentence_roberta_config.json",
    "sentence_distilbert_config.json", "sentence_camembert_config.json",
    "sentence_albert_config.json",     "sentence_xlm-roberta_config.json",
    "sentence_xlnet_config.json"};

/// The first of those that is not empty; or absent.
JsonValue read_encoder_options(ModelFiles& files, const std::filesystem::path& folder);

/// An entry of modules.json.
struct SentenceModule {
  JsonValue type;    ///< Its class's dotted name.
  std::string name;  ///< The last part of that, since inner packages change between versions.
  bool is_standard = false;  ///< Whether the class is one of sentence-transformers' own.
  std::filesystem::path folder;
};

/// The entries of `list`, the modules.json of `folder`. Reads no other file.
std::vector<SentenceModule> read_modules(const JsonValue& list,
                                         const std::filesystem::path& folder);

/// A Pooling module's config.json.
struct PoolingConfig {
  explicit PoolingConfig(const JsonValue& config);

  std::vector<Pooling> modes;
  bool includes_prompt;
};

/// The chain of modules in modules.json and their options, in the format of any version up to 6. A
/// folder without that file is a Transformer followed by mean pooling or, for a causal
/// `...ForCausalLM`, by its last token.
class SentenceModules {
 public:
  /// For another engine, which may run any module. Throws ModelError only for a damaged file.
  SentenceModules(ModelFiles& files, const std::filesystem::path& folder);

  /// For the native engine, which runs a Transformer, a Pooling, then any of Dense, Normalize and
  /// Dropout or, for TaskKind::kRerank, a Transformer and perhaps a LogitScore. Throws ModelError,
  /// naming any other module or any option that it does not support.
  SentenceModules(ModelFiles& files, const std::filesystem::path& folder, TaskKind task);

  /// Whether there is a modules.json.
  bool are_listed() const { return static_cast<bool>(list_); }
  const std::vector<SentenceModule>& modules() const { return modules_; }
  bool is_cross_encoder() const {
    return model_options_["model_type"].string_or("") == "CrossEncoder";
  }

  /// Throws ModelError unless the model gives one dense vector for a text, whether that is a query
  /// or a document.
  void check_embedder() const;

  /// Throws ModelError if there is no modules.json, but other files show that there was one.
  void check_not_lost() const;

  /// Throws ModelError if there is no modules.json, and sentence-transformers would make other
  /// modules than the usual ones for the encoder with this config.json.
  void check_defaults(const JsonValue& config, TaskKind task) const;

  /// For TaskKind::kRerank. Throws ModelError unless the modules, if they are listed, end with a
  /// LogitScore exactly if the model is a language model.
  void check_scoring(bool is_language_model) const;

  /// Where the encoder's config.json, weights and tokenizer are.
  const std::filesystem::path& encoder_folder() const { return encoder_folder_; }

  /// The Transformer module's options; may be absent.
  const JsonValue& encoder_options() const { return encoder_options_; }

  /// Whether text is lowercased ahead of the tokenizer.
  bool lowercases() const { return encoder_options_["do_lower_case"].bool_or(false); }

  /// The length limit that the Transformer module saved; absent if it leaves that to the tokenizer.
  JsonValue max_length() const;

  /// Throws ModelError if queries or documents have a limit of their own that is not this one.
  void check_length_limit(int max_tokens) const;

  /// The prompts alone; `add_to` fills in the rest.
  EmbeddingConfig prompts() const;

  /// How many of a vector's values are kept, if not all.
  std::optional<int> truncate_dim() const;

  /// Gives the transformer with this config.json the pooling and the steps that follow it.
  EmbeddingConfig add_to(Transformer& transformer, const JsonValue& config,
                         ModelFiles& files) const;

  /// For a chain that begins with a StaticEmbedding: all but the width. Throws ModelError for any
  /// later module but Normalize.
  EmbeddingConfig for_static_embedding(ModelFiles& files) const;

  /// Of a cross-encoder with this config.json and this many outputs.
  RerankerConfig reranker(const JsonValue& config, int outputs) const;

 private:
  std::filesystem::path folder_;

  JsonValue list_;  ///< modules.json
  std::vector<SentenceModule> modules_;
  std::filesystem::path encoder_folder_;
  JsonValue model_options_;    ///< config_sentence_transformers.json
  JsonValue encoder_options_;  ///< sentence_bert_config.json
};

}  // namespace stoker
