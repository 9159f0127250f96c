#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/text/unicode.h"
#include "stoker/text/vocabulary.h"

namespace stoker::text {

/// A token that is found in the text as a whole, before the text is cut into words.
struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool single_word = false;  ///< Not found next to a letter or digit.
  bool lstrip = false;       ///< Takes in the white space before it.
  bool rstrip = false;       ///< Takes in the white space after it.
  bool normalized = false;   ///< Looked for after normalization, and normalized itself.
  bool special = false;      ///< Plain text where a prompt's data has it.

  bool operator==(const AddedToken&) const = default;
};

/// Whether the bytes from `begin` to `end` may be the added token `id`. Empty allows them all.
using TokenFilter = std::function<bool(size_t begin, size_t end, int32_t id)>;

/// Finds added tokens: the leftmost first, and of those the longest.
class AddedTokenMatcher {
 public:
  /// Each of `tokens` is found wherever its content occurs.
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  bool empty() const { return tokens_.empty(); }

  /// Goes through `text`, calling `on_token(begin, end, id)` for each token and
  /// `on_text(begin, end, partial)` for each stretch between them, until one returns false. Of a
  /// `partial` text, only what the rest cannot change is visited. Returns whether all of it was.
  template <class OnToken, class OnText>
  bool split(std::string_view text, bool partial, OnToken on_token, OnText on_text,
             const TokenFilter& filter = {}) const {
    const size_t limit = partial ? settled_size(text) : text.size();
    size_t done = 0;
    for (size_t at = 0; const std::optional<Match> match = find(text, at, limit, done, filter);) {
      if (done < match->begin && !on_text(done, match->begin, false)) return false;
      if (partial && match->end == text.size()) return false;
      if (!on_token(match->begin, match->end, match->id)) return false;
      done = match->end;
    }
    // A token further on may take in the white space that a partial text ends with.
    const size_t end =
        partial && strips_left_ ? trim_end(text.substr(0, limit), kSpace).size() : limit;
    return (done >= end || on_text(done, end, partial)) && !partial;
  }

 private:
  struct Match {
    size_t begin;
    size_t end;
    int32_t id;
  };

  /// Matches that start before this position of a partial text are final.
  size_t settled_size(std::string_view text) const;

  /// The next token whose pattern starts in [at, limit), with the white space past `done` that it
  /// takes in. Moves `at` past the pattern.
  std::optional<Match> find(std::string_view text, size_t& at, size_t limit, size_t done,
                            const TokenFilter& filter) const;

  /// The first position in [at, limit) whose byte starts some token, or `limit`.
  size_t find_candidate(std::string_view text, size_t at, size_t limit) const;

  std::vector<AddedToken> tokens_;
  Vocabulary patterns_;  ///< Its ids are indices into `tokens_`.
  std::array<bool, 256> starts_pattern_{};
  bool start_alike_ = true;
  size_t longest_pattern_ = 0;
  bool strips_left_ = false;
};

}  // namespace stoker::text
