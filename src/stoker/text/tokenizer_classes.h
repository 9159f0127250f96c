#pragma once

#include <array>
#include <string_view>

#include "stoker/text/word_models.h"

namespace stoker::text {

/// In the order in which transformers adds them.
inline constexpr std::array kSpecialTokenKeys = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                 "pad_token", "cls_token", "mask_token"};
using SpecialTokens = std::array<const char*, kSpecialTokenKeys.size()>;

enum class ClassSteps {
  kBert,
  kMpnet,
  kRoberta,
  kGpt2,
  kDeberta,
  kDebertaV2,
  kXlmRoberta,
  kCamembert,
  kAlbert,
  kT5,
  kBertweet,
  kLlama,
  kQwen2,
  kGemma,
};

/// A class of transformers that keeps only the vocabulary of tokenizer.json, and builds the steps
/// around it from tokenizer_config.json.
struct TokenizerClass {
  /// The models that have it by default, and its names without "Tokenizer", between spaces.
  std::string_view model_types, names;
  ClassSteps steps;
  WordModel::Kind kind;
  SpecialTokens default_tokens;
  bool gives_types = false;  ///< Whether the model is told the token types of a pair.

  /// Whether the first release took tokenizer.json as it is; see base/changed_rules.h.
  bool changes_rule = false;
};

/// The class called `name` or, if that is empty, the default of `model_type`. Null if stoker does
/// not know its steps.
const TokenizerClass* find_tokenizer_class(std::string_view name, std::string_view model_type);

/// The name of the SentencePiece model that such a class reads, or null if it reads none.
const char* sentence_piece_name(ClassSteps steps);

/// Whether the class called `name` takes all its steps from tokenizer.json.
bool keeps_saved_steps(std::string_view name);

}  // namespace stoker::text
