#pragma once

#include <algorithm>
#include <bit>
#include <bitset>
#include <string_view>

#include "stoker/text/unicode.h"

namespace stoker::text {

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
  enum class Spacing {
    kNone,
    kMetaspace,
    kUnsplitMetaspace,  ///< Metaspace without `split`: a word may hold more spaces.
    kSpelledMetaspace,  ///< No step, but the text may have metaspaces where `ends_word` cuts it.
    kByteLevel,
    kUnsplitBytes,  ///< ByteLevel without `use_regex`.
    kGpt4Bytes,     ///< That, after a Split by the pattern of GPT-4, Llama 3 and Qwen.
  };

  Splitter splitter = Splitter::kNone;
  Spacing spacing = Spacing::kNone;
  /// Whether what the splitter leaves is treated as if it began with a space.
  bool prefix_space = false;
  /// Whether that holds only at the first character of the user's text.
  bool prefix_first_only = false;
  /// For kGpt4Bytes: how many digits a word may have.
  int longest_number = 0;
  /// For unsplit metaspaces: the bytes after which one starts a new word. They are those where the
  /// model ends a token anyway, so this only makes words short enough to cache.
  std::bitset<256> ends_word = {};

  bool operator==(const PreTokenizer&) const = default;

  bool is_byte_level() const { return spacing >= Spacing::kByteLevel; }
  std::string_view marker() const { return is_byte_level() ? " " : kMetaspace; }

  /// How many bytes of a partial text its final words lie within.
  size_t settled_size(std::string_view text) const {
    // A line break further on would take in all the white space before it.
    if (spacing == Spacing::kGpt4Bytes) text = trim_end(text, kSpace);
    return text.size() - std::min(text.size(), kLookahead);
  }

  /// Calls `visit` with each word in turn until it returns false. Returns whether it never did.
  /// Eight bytes past the end of `text` must be readable.
  template <class Visit>
  bool for_each_word(std::string_view text, bool is_first, Visit visit) const {
    const bool prefixed = prefix_space && (is_first || !prefix_first_only);
    for (size_t at = 0; at < text.size();) {
      if (splitter != Splitter::kNone) at = skip_spaces(text, text[at] == ' ' ? at + 1 : at);
      if (at == text.size()) break;
      const std::string_view part = text.substr(0, split_end(text, at));
      // An added space may make a word of its own, which has no body.
      for (bool add_space = prefixed; at < part.size(); add_space = false) {
        const Word word = spaced_word(part, at, add_space);
        if (!visit(word)) return false;
        at = word.end;
      }
    }
    return true;
  }

 private:
  /// No more than this many bytes after a word decide where it ends.
  static constexpr size_t kLookahead = 4;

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
      case Spacing::kGpt4Bytes:
        return {at, at, gpt4_word_end(text, at), false};
      case Spacing::kNone:
        return {at, at, text.size(), false};
      default:
        return unsplit_word(text, at, add_space);
    }
  }

  size_t gpt4_word_end(std::string_view text, size_t at) const;
  Word unsplit_word(std::string_view text, size_t at, bool add_space) const;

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
