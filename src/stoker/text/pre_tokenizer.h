#pragma once

#include <bit>
#include <string_view>

#include "stoker/text/unicode.h"

namespace stoker::text {

/// What stands for a space in SentencePiece's vocabularies.
inline constexpr std::string_view kMetaspace = "\u2581";

/// A stretch of normalized text that is cut into tokens on its own. Positions count bytes.
struct Word {
  size_t begin = 0;
  /// Where its own characters start: past `begin` if the marker replaces one.
  size_t body = 0;
  size_t end = 0;
  /// Whether `PreTokenizer::marker` goes ahead of the body.
  bool marked = false;
};

/// Cuts normalized text into words, in two steps of which either may be absent.
struct PreTokenizer {
  /// Drops white space.
  enum class Splitter {
    kNone,
    kSpaces,   ///< WhitespaceSplit
    kBert,     ///< BertPreTokenizer: each punctuation mark is a word as well.
    kSymbols,  ///< Whitespace: each run of symbols is a word as well.
  };
  /// Keeps a space as the start of the word that follows it.
  enum class Spacing { kNone, kMetaspace, kByteLevel };

  /// A word that ends at least this many bytes before the end of a partial text is final.
  static constexpr size_t kLookahead = 4;

  Splitter splitter = Splitter::kNone;
  Spacing spacing = Spacing::kNone;
  /// Whether what the splitter leaves is treated as if it began with a space.
  bool prefix_space = false;

  bool operator==(const PreTokenizer&) const = default;

  std::string_view marker() const { return spacing == Spacing::kMetaspace ? kMetaspace : " "; }

  /// Calls `visit` with each word in turn until it returns false. Returns whether it never did.
  /// Eight bytes past the end of `text` must be readable.
  template <class Visit>
  bool for_each_word(std::string_view text, Visit visit) const {
    for (size_t at = 0; at < text.size();) {
      if (splitter != Splitter::kNone) at = skip_spaces(text, text[at] == ' ' ? at + 1 : at);
      if (at == text.size()) break;
      const std::string_view part = text.substr(0, split_end(text, at));
      // An added space may make a word of its own, which has no body.
      for (bool add_space = prefix_space; at < part.size(); add_space = false) {
        const Word word = spaced_word(part, at, add_space);
        if (!visit(word)) return false;
        at = word.end;
      }
    }
    return true;
  }

 private:
  /// Skips bytes that, with the bits `folded` set, are ASCII from `low` to `high`. Taking eight at
  /// a time spares most words a mispredicted branch at their end.
  static size_t skip_range(std::string_view text, size_t at, char low, char high, char folded) {
    constexpr uint64_t kEach = kTopBits >> 7;
    for (; at < text.size(); at += 8) {
      const uint64_t eight = load_eight(text.data() + at);
      const uint64_t seven_bits = (eight | folded * kEach) & ~kTopBits;
      const uint64_t below = ~(seven_bits + (0x80 - low) * kEach);
      const uint64_t above = seven_bits + (0x7F - high) * kEach;
      if (const uint64_t outside = (eight | below | above) & kTopBits) {
        return std::min(at + std::countr_zero(outside) / 8, text.size());
      }
    }
    return text.size();
  }

  static size_t skip_ascii_letters(std::string_view text, size_t at) {
    return skip_range(text, at, 'a', 'z', 0x20);
  }

  static size_t skip_visible_ascii(std::string_view text, size_t at) {
    return skip_range(text, at, '!', '~', 0);
  }

  size_t split_end(std::string_view text, size_t at) const {
    switch (splitter) {
      case Splitter::kSpaces:
        return skip_run(text, skip_visible_ascii(text, at), kSpace, 0);
      case Splitter::kBert:
        if (has(next_character(text, at), kPunctuation)) return at;
        return skip_run(text, skip_ascii_letters(text, at), kSpace | kPunctuation, 0);
      case Splitter::kSymbols:
        return skip_alike(text, at, kSpace | kWordPart);
      default:
        return text.size();
    }
  }

  Word spaced_word(std::string_view text, size_t at, bool add_space) const {
    switch (spacing) {
      case Spacing::kMetaspace:
        return metaspace_word(text, at, add_space);
      case Spacing::kByteLevel:
        return byte_level_word(text, at, add_space);
      default:
        return {at, at, text.size(), false};
    }
  }

  /// The end of the run of characters that agree with the one at `at` on the properties in `mask`.
  static size_t skip_alike(std::string_view text, size_t at, Properties mask) {
    const Properties first = properties(next_character(text, at));
    return skip_run(text, at, mask, first & mask);
  }

  /// The size of the space or metaspace at `at`, or 0.
  static size_t metaspace_size(std::string_view text, size_t at) {
    if (text[at] == ' ') return 1;
    const bool found = text[at] == kMetaspace[0] && text.substr(at).starts_with(kMetaspace);
    return found ? kMetaspace.size() : 0;
  }

  static Word metaspace_word(std::string_view text, size_t at, bool add_space) {
    const size_t body = at + metaspace_size(text, at);
    size_t end = skip_visible_ascii(text, body);
    while (end < text.size() && metaspace_size(text, end) == 0) ++end;
    return {at, body, end, add_space || body > at};
  }

  /// The size of the ending, such as 'll, at `at`, or 0.
  static size_t contraction_size(std::string_view text, size_t at) {
    if (text[at] != '\'') return 0;
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.substr(at).starts_with(ending)) return ending.size();
    }
    return 0;
  }

  /// The match at `at` of GPT-2's pattern:
  /// 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
  static Word byte_level_word(std::string_view text, size_t at, bool add_space) {
    const size_t body = text[at] == ' ' ? at + 1 : at;
    const bool spaced = add_space || body > at;
    if (body == text.size()) return {at, body, body, spaced};
    if (const size_t letters = skip_ascii_letters(text, body); letters > body) {
      return {at, body, skip_run(text, letters, kLetter, kLetter), spaced};
    }
    if (const size_t size = spaced ? 0 : contraction_size(text, at)) {
      return {at, at, at + size, false};
    }
    size_t end = skip_alike(text, body, kSpace | kLetter | kNumber);
    if (end < text.size() && has(character_at(text, body), kSpace)) {
      // A run of white space leaves its last character to the next word, unless it has only one.
      const size_t last = character_start(text, end - 1);
      if (spaced || last > body) end = last;
    }
    return {at, body, end, spaced};
  }
};

}  // namespace stoker::text
