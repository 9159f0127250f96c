#include "stoker/text/tokenizer_config.h"

#include <algorithm>

#include "stoker/text/tokenizer_json.h"

namespace stoker::text {

using nlohmann::json;

bool TokenizerConfig::flag(const char* key, bool fallback) const {
  if (!fields.contains(key)) return fallback;
  return !fields[key].is_null() && fields[key].get<bool>();
}

AddedToken TokenizerConfig::special_token(const std::string& key) const {
  AddedToken plain;
  if (fields.contains(key)) {
    const json& token = fields[key];
    if (token.is_object()) return parse_added_token(token, true);
    if (!token.is_null()) plain.content = token.get<std::string>();
  } else if (tokenizer_class) {
    const auto index = std::ranges::find(kSpecialTokenKeys, key) - kSpecialTokenKeys.begin();
    plain.content = tokenizer_class->default_tokens.at(index);
  }
  plain.lstrip = key == "mask_token" && tokenizer_class &&
                 (tokenizer_class->steps == ClassSteps::kMpnet ||
                  tokenizer_class->steps == ClassSteps::kCamembert);
  return plain;
}

std::vector<AddedToken> TokenizerConfig::special_tokens() const {
  std::vector<AddedToken> tokens;
  tokens.reserve(kSpecialTokenKeys.size());
  for (const char* key : kSpecialTokenKeys) tokens.push_back(special_token(key));
  for (const auto& [key, value] : fields.items()) {
    if (key.ends_with("_token") && value.is_string()) tokens.push_back(special_token(key));
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    if (!fields.contains(key) || fields[key].empty()) continue;
    for (const json& token : fields[key]) tokens.push_back(parse_added_token(token, true));
    break;
  }
  return tokens;
}

}  // namespace stoker::text
