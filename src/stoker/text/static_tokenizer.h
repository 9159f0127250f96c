#pragma once

// The tokenizer of static embeddings is tokenizer.json as it is, without the special tokens that
// would go around a text.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "stoker/text/tokenizer.h"

namespace stoker {

/// Whose rules a static model follows where the two libraries differ.
enum class StaticRules {
  kSentenceTransformers,
  kModel2Vec,  ///< A text is first cut to the median token's length for each token of the limit.
};

struct StaticTokenizer {
  /// A text without tokens gets the id `vocabulary_size()`, since no sequence may be empty.
  std::shared_ptr<const Tokenizer> tokenizer;
  std::optional<int32_t> unknown_id;
};

/// Throws ModelError, naming the file and any step in it that is not supported.
StaticTokenizer load_static_tokenizer(const std::filesystem::path& file, StaticRules rules);

}  // namespace stoker
