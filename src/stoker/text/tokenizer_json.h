#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "stoker/text/tokenizer_spec.h"

namespace stoker::text {

/// Added tokens in the order of the ids that a file gives them.
using NumberedTokens = std::map<int64_t, AddedToken>;

struct SavedTokenizer {
  /// Without its added tokens, because the files beside tokenizer.json have a say in those.
  TokenizerSpec spec;
  NumberedTokens added_tokens;
  /// What its steps imply for the flags of tokenizer_config.json, by their names there.
  std::map<std::string, bool> settings;
  std::string file_name = "tokenizer.json";  ///< The file that implies them.
  /// In any step, its decoder included.
  bool mentions_byte_level = false;
};

/// Throws ModelError, naming the file and any step in it that is not supported.
SavedTokenizer read_tokenizer_json(const std::filesystem::path& file);

/// The added tokens of a tokenizer.json, whatever else it holds. Throws ModelError, naming it.
NumberedTokens read_added_tokens(const std::filesystem::path& file);

/// Reads a token given as its content alone, or as an object with flags.
AddedToken parse_added_token(const nlohmann::json& token, bool special);

/// The id of the token that stands for what `model` cannot spell. Throws ModelError if it has none.
int32_t find_unknown_id(const WordModel& model, std::string_view token);

}  // namespace stoker::text
