#pragma once

#include <filesystem>
#include <string>

#include "stoker/text/word_models.h"

// Reads the bulk of a tokenizer: pieces, scores and merges. Errors are ModelErrors naming the file.

namespace stoker::text {

struct TokenizerFile {
  /// With its kind, vocabulary, scores and merges.
  WordModel model;
  /// The rest of the file, which is small, as JSON.
  std::string settings;
};

TokenizerFile read_tokenizer_file(const std::filesystem::path& tokenizer_json);

/// One piece a line.
WordModel read_word_piece_files(const std::filesystem::path& vocab_txt);

WordModel read_byte_pair_files(const std::filesystem::path& vocab_json,
                               const std::filesystem::path& merges_txt);

/// Whether it holds capitalized words, which lowercased text could never match.
bool is_cased_vocabulary(const std::filesystem::path& vocab_txt);

}  // namespace stoker::text
