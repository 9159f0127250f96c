#pragma once

#include "stoker/text/sentence_piece_file.h"
#include "stoker/text/tokenizer_config.h"
#include "stoker/text/tokenizer_json.h"

// What transformers makes of a SentencePiece `.model`. Errors are ModelErrors.

namespace stoker::text {

/// The vocabulary and the character map, which the class of `config` builds its steps around.
TokenizerSpec convert_for_class(SentencePieceFile file, const TokenizerConfig& config);

/// A BPE tokenizer with the file's own steps, as TokenizersBackend has them. `listed` renames
/// pieces, and `config` gains the special tokens that it does not name.
TokenizerSpec convert_without_class(SentencePieceFile file, TokenizerConfig& config,
                                    NumberedTokens& listed);

/// The special tokens that `file` adds if tokenizer_config.json has no list of its own.
std::vector<AddedToken> implied_special_tokens(const SentencePieceFile& file,
                                               const TokenizerConfig& config);

}  // namespace stoker::text
