#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

namespace text {
struct TokenizerSpec;
}

/// Where a token is in the original text, in code points.
struct TextSpan {
  int32_t begin = 0;
  int32_t end = 0;

  /// Whether transformers' token-classification pipeline joins it to the token before.
  bool continues_word = false;
};

/// One of the two texts of a pair, or a special token around them.
struct PairPart {
  enum class Kind { kFirstText, kSecondText, kToken };

  Kind kind = Kind::kToken;
  int32_t id = 0;    ///< Of the token.
  int32_t type = 0;  ///< The token type of all that it holds.
};

/// How two texts make one sequence: each of them once, and any tokens. Empty if they cannot.
using PairLayout = std::vector<PairPart>;

/// Turns text into token ids on one thread: it owns a word cache of 4 MiB and scratch memory.
class TextEncoder {
 public:
  virtual ~TextEncoder() = default;

  /// Appends the ids of `text`, special tokens included, to `ids`: at most `max_tokens` of them.
  /// Returns whether the text had to be cut. `text` must be valid UTF-8. If `spans` is given, it
  /// gets one entry for each id, {0, 0} for a special token that was added. Throws UsageError if
  /// `max_tokens` leaves no room for the special tokens, and BadText if a regular expression gives
  /// up on the text.
  virtual bool encode(std::string_view text, int max_tokens, std::vector<int32_t>& ids,
                      std::vector<TextSpan>* spans) = 0;
};

/// A model's tokenizer. Immutable, and shared between threads.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// The encoder must not outlive the tokenizer.
  virtual std::unique_ptr<TextEncoder> make_encoder() const = 0;

  /// One more than the largest id.
  virtual int32_t vocabulary_size() const = 0;

  /// How many special tokens `encode` puts before and after a text.
  virtual int leading_special_tokens() const = 0;
  virtual int trailing_special_tokens() const = 0;

  virtual const PairLayout& pair_layout() const = 0;

  /// Whether a text that is too long loses its start, not its end.
  virtual bool truncates_left() const = 0;

  /// Whether their encoders give the same ids and spans for every text.
  virtual bool encodes_like(const Tokenizer& other) const { return this == &other; }

  /// Its steps, if it is from `load_tokenizer`.
  virtual const text::TokenizerSpec* spec() const { return nullptr; }

  /// The files that it was read from.
  virtual const std::vector<std::filesystem::path>& files() const = 0;
};

struct TokenizerOptions {
  /// sentence-transformers' `do_lower_case`: lowercase the text ahead of the tokenizer's own steps.
  bool lowercase = false;
};

/// Reads the tokenizer in a model's folder. Throws ModelError for a damaged file, and names any
/// step that is not supported. Saved truncation and padding lengths are ignored. Adds to
/// `changed_rules` as base/changed_rules.h describes them.
std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder,
                                                const TokenizerOptions& options = {},
                                                std::set<std::string>* changed_rules = nullptr);

}  // namespace stoker
