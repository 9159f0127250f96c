#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "stoker/text/added_tokens.h"
#include "stoker/text/tokenizer_classes.h"

namespace stoker::text {

/// The settings of tokenizer_config.json, with the defaults of a class. Reading one of the wrong
/// type throws, as `naming_file` expects.
struct TokenizerConfig {
  nlohmann::json fields = nlohmann::json::object();
  /// Null if no class builds the steps.
  const TokenizerClass* tokenizer_class = nullptr;

  /// A flag that is null is false.
  bool flag(const char* key, bool fallback) const;

  /// The token for a key such as "unk_token". Its content is empty if there is none.
  AddedToken special_token(const std::string& key) const;

  /// In the order in which transformers adds them.
  std::vector<AddedToken> special_tokens() const;
};

}  // namespace stoker::text
