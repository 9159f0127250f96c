#pragma once

#include <filesystem>
#include <vector>

#include "stoker/model/model.h"
#include "stoker/model/model_files.h"

namespace stoker {

/// As base/changed_rules.h describes them.
inline constexpr const char* kOlderOptionsRule =
    "sentence_bert_config.json counts under each of its older names";

/// The Transformer module's sentence_bert_config.json, under any name that it has had; or absent.
JsonValue read_encoder_options(ModelFiles& files, const std::filesystem::path& folder);

/// The chain of modules that sentence-transformers saves in modules.json, in the format of any
/// version up to 6: a Transformer, a Pooling, then any of Dense, Normalize and Dropout. A folder
/// without that file is a Transformer followed by mean pooling. A cross-encoder, for
/// TaskKind::kRerank, is a Transformer alone.
class SentenceModules {
 public:
  /// Throws ModelError, naming any module or option that is not supported.
  SentenceModules(ModelFiles& files, const std::filesystem::path& folder, TaskKind task);

  /// Whether there is a modules.json.
  bool are_listed() const { return !modules_.empty(); }

  /// Throws ModelError if there is none, and sentence-transformers would make other modules than
  /// the usual ones for the encoder with this config.json.
  void check_defaults(const JsonValue& config) const;

  /// Where the encoder's config.json, weights and tokenizer are.
  const std::filesystem::path& encoder_folder() const { return encoder_folder_; }

  /// The file that holds the Transformer module's options, or nothing.
  const std::string& options_file() const { return encoder_options_.origin(); }

  /// Whether text is lowercased ahead of the tokenizer.
  bool lowercases() const { return encoder_options_["do_lower_case"].bool_or(false); }

  /// The length limit that the Transformer module saved; absent if it leaves that to the tokenizer.
  JsonValue max_length() const;

  /// Throws ModelError if queries or documents have a limit of their own that is not this one.
  void check_length_limit(int max_tokens) const;

  /// Gives an encoder the pooling and the steps that follow it.
  EmbeddingConfig add_to(Transformer& transformer, ModelFiles& files) const;

  /// Of a cross-encoder with this config.json and this many outputs.
  RerankerConfig reranker(const JsonValue& config, int outputs) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path encoder_folder_;
  std::vector<JsonValue> modules_;  ///< Empty if there is no modules.json.
  JsonValue model_options_;         ///< config_sentence_transformers.json
  JsonValue encoder_options_;       ///< sentence_bert_config.json
};

}  // namespace stoker
