#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "stoker/text/word_models.h"

namespace stoker::text {

/// Reads fastBPE's vocabulary and merges as BERTweet's class in transformers does. Each line of
/// either ends with a count. `first_pieces` take the first ids. Throws ModelError, naming the file.
WordModel read_fast_bpe_files(std::span<const std::string> first_pieces,
                              const std::filesystem::path& vocab_txt,
                              const std::filesystem::path& bpe_codes);

}  // namespace stoker::text
